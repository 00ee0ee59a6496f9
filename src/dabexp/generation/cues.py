"""A cue is what the model reads with the prompt, and is no part of the text: a tone, and the rules in words."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dabexp.constraints.language import foreign_language
from dabexp.errors import require
from dabexp.methods import Method
from dabexp.presets import Setting

AUTO = "auto"
RULES = "{rules}"  # in a caller's line, it stands for the rules in words
KEEP_LANGUAGE = "Answer in the language of the request above."


@dataclass(frozen=True)
class Cue:
    lines: tuple[str, ...] = ()  # a prompt's samples take them in turn
    is_shipped: bool = False  # whether the lines are this package's, and so in English
    adds_rules: bool = False  # whether the rules in words follow the request

    def lines_for(self, prompt: str) -> tuple[str, ...]:
        """At least one, which may be empty. A shipped line would turn a reply in another language into English."""
        if not self.lines or (self.is_shipped and foreign_language(prompt)):
            return ("",)
        return self.lines

    @property
    def tells_rules(self) -> bool:
        return self.adds_rules or any(RULES in line for line in self.lines)

    def applied(self, line: str, statements: str, prompt: str, keywords: Sequence[str]) -> str:
        """The prompt, as the model reads it. It stands in place of `{prompt}`, or else after the line."""
        values = {"{prompt}": prompt, "{keywords}": ", ".join(keywords), RULES: statements}
        layout = line if "{prompt}" in line else f"{line}\n\n{{prompt}}" if line else "{prompt}"
        request = re.sub(r"\{(prompt|keywords|rules)\}", lambda name: values[name[0]], layout)
        return with_statements(request, statements) if self.adds_rules and statements else request


def with_statements(request: str, statements: str) -> str:
    """A user's request, followed by the rules in words."""
    if foreign_language(request):
        statements = f"{statements} {KEEP_LANGUAGE}"
    return f"{request}\n\n{statements}".lstrip("\n")


def choose_cue(stated: Any, presets: Mapping[str, Setting], method: Method, chat: bool, name: str) -> Cue:
    """`stated` is a line, several, None, True for the shipped cue, or AUTO to leave that to the method.

    `name` is what the caller calls this setting.
    """
    shipped = tuple(presets["cues"].value)
    if stated is True:
        require(shipped or chat, f"No cue is shipped for this constraint. Give {name} a line of your own.")
        return Cue(shipped, is_shipped=True, adds_rules=chat)
    if stated == AUTO:
        if method.cued == "never" or (method.cued == "in_chat" and not chat):
            return Cue()
        return Cue(shipped if presets["cue_by_default"].value else (), is_shipped=True, adds_rules=chat)
    if stated is None or stated is False:
        return Cue()
    lines = stated if isinstance(stated, list) else [stated]
    require(all(isinstance(line, str) for line in lines), f"{name} must be a line, a list of lines, true or none.")
    return Cue(tuple(lines) if any(lines) else ())
