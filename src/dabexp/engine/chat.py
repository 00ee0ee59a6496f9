"""A conversation, laid out by a tokenizer's chat template."""

import datetime
import difflib
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import jinja2
import jinja2.meta

from dabexp.engine.control_tokens import ControlTokens, Span
from dabexp.engine.tool_calls import CallFormat, call_format, plain_call
from dabexp.errors import UserError, require
from dabexp.tasks import Turns, as_messages

Message = dict[str, Any]

ROLES = ("system", "developer", "user", "assistant", "tool")
FIXED_DATE = "2025-01-01"
THINK_OPEN, THINK_CLOSE = "<think>", "</think>"
RESPONSE_OPEN, RESPONSE_CLOSE = "<response>", "</response>"  # Granite 3.3 wraps the reply that follows a thought

_THINKING_OPTIONS = ("enable_thinking", "thinking")
_TOOL_OPTIONS = ("tools", "available_tools", "xml_tools", "python_tools")
_TOOL_CALL_TOKEN = re.compile(r"tool.?call|tool.sep|python_tag|^\[ARGS\]$|^</?code>$", re.IGNORECASE)
_TOOL_CALL_FIELDS = ("tool_calls", "function_call")
_NOT_OPTIONS = {"messages", "add_generation_prompt", "raise_exception", "strftime_now"}  # transformers supplies these

# A placeholder is this and a number. Digits come through a template's filters, such as tojson and upper, unchanged.
_PLACEHOLDER_PREFIX = "80417729365108842697"
_PLACEHOLDER = re.compile(rf"{_PLACEHOLDER_PREFIX}(\d{{6}})")

_DATE_PARTS = [f"%{letter}" for letter in "aAbBdHIjmMpSyY"]
# transformers passes no functions to a template, so its clock is replaced by a macro of the same name.
_FIXED_CLOCK = (
    "{%- macro strftime_now(format) -%}{%- set date = namespace(text=format.replace('%-', '%')) -%}"
    "{%- for part, value in date_parts.items() -%}{%- set date.text = date.text.replace(part, value) -%}{%- endfor -%}"
    "{{ date.text }}{%- endmacro %}"
)


@dataclass(frozen=True)
class Rendered:
    text: str
    ids: list[int]
    spans: list[Span]  # each token's characters


@dataclass
class Template:
    tokenizer: Any
    name: str
    date: str = FIXED_DATE  # what a template that prints today's date is told
    options: Mapping[str, Any] = field(default_factory=dict)
    prompts_bring_tools: bool = False  # whether `render` will be given some

    def __post_init__(self) -> None:
        try:
            self._today = datetime.datetime.fromisoformat(self.date)
        except ValueError:
            raise UserError(f"The date {self.date} must be one such as {FIXED_DATE}.") from None
        self.controls = ControlTokens(self.tokenizer)
        self._require_known_options()

    @property
    def source(self) -> str:
        """The template's Jinja text, or nothing if the tokenizer has none."""
        chosen = self.options.get("chat_template")
        if not chosen and not self.tokenizer.chat_template:
            return ""
        return self.tokenizer.get_chat_template(chosen, self.options.get("tools"))

    @property
    def prints_date(self) -> bool:
        return "strftime_now" in str(self.tokenizer.chat_template)

    def knows(self, role: str) -> bool:
        """Most templates print any role, so a misspelt one would pass."""
        return role in ROLES or any(f"{quote}{role}{quote}" in str(self.tokenizer.chat_template) for quote in "'\"")

    # What the model may write.

    @property
    def thinking_on(self) -> bool:
        """Whether an option asks for a thought. Some templates ask for one always."""
        return any(self.options.get(option) for option in _THINKING_OPTIONS)

    @property
    def tools_on(self) -> bool:
        """Whether the model is shown tools: those of a prompt, or of an option such as `{"tools": [...]}`."""
        return self.prompts_bring_tools or any(self.options.get(option) for option in _TOOL_OPTIONS)

    @cached_property
    def call_format(self) -> CallFormat | None:
        return call_format(self.source)

    def required_call_format(self) -> CallFormat:
        if self.call_format is None:
            raise UserError(
                f"The chat template of {self.name} has no tool calls, or none in a known format. Take a model that "
                "writes JSON after <tool_call>, such as ibm-granite/granite-4.0-350m, or ask for the call with json."
            )
        return self.call_format

    @property
    def call_tags(self) -> dict[str, int]:
        """The control tokens that a reply may hold as tags of a call, by their text."""
        known = self.call_format if self.tools_on else None
        tags = (known.opening, known.closing) if known else ()
        return {tag: self.controls.ids[tag] for tag in tags if tag in self.controls.ids}

    @property
    def barred_tokens(self) -> set[int]:
        """The control tokens that a reply cannot hold: all, but for those of a tool call while tools are on.

        The tags of a thought are always among them, as a thought is written before the reply starts.
        """
        tools_on = self.tools_on
        return {token for text, token in self.controls.ids.items() if not (tools_on and _TOOL_CALL_TOKEN.search(text))}

    @property
    def stops(self) -> tuple[str, ...]:
        """The tag that ends a reply, if the template asks the model for one."""
        return (RESPONSE_CLOSE,) if self.thinking_on and RESPONSE_CLOSE in self.source else ()

    def without_partial_stop(self, reply: str) -> str:
        """A reply that is cut off inside its closing tag loses the start of that tag."""
        starts = (stop[:length] for stop in self.stops for length in range(len(stop), 1, -1))
        return reply.removesuffix(next((start for start in starts if reply.endswith(start)), ""))

    # What the model reads.

    def render(
        self, turns: Turns, reply_follows: bool, left_open: bool = False, tools: Sequence[Mapping[str, Any]] = ()
    ) -> Rendered:
        """Only the template writes control tokens: '<|im_end|>' in a message is ten characters of text.

        The template sees a placeholder for each such tag, so that it cannot act on one either.
        """
        placeholders = _Placeholders(self.controls.pattern)
        messages = [self._with_calls(message, placeholders) for message in as_messages(turns)]
        options = {
            name: value if name == "chat_template" or name.endswith("_token") else placeholders.hide(value)
            for name, value in {**self.options, **({"tools": tools} if tools else {})}.items()
        }
        options |= {"add_generation_prompt": reply_follows, "continue_final_message": left_open}
        text, typed = placeholders.restore(self._apply(messages, options))
        self._require_all_shown(turns, messages, options)
        tokens = self._encode(text, typed)
        return Rendered(text, [token for token, _ in tokens], [span for _, span in tokens])

    def _with_calls(self, message: Message, placeholders: "_Placeholders") -> Message:
        """Hidden by `placeholders`. A template that drops `tool_calls` gets them as the text that the model wrote."""
        if "tool_calls" not in message:
            return placeholders.hide(message)
        try:
            calls = list(map(plain_call, message["tool_calls"]))
        except (TypeError, ValueError) as error:
            raise UserError(f"A message's tool_calls must be a list of calls: {error}.") from None
        if "tool_calls" in self.source or self.call_format is None:
            pairs = zip(message["tool_calls"], calls, strict=True)
            listed = [stated | ({"function": call} if "function" in stated else call) for stated, call in pairs]
            return placeholders.hide(message | {"tool_calls": listed})
        hidden = placeholders.hide({key: value for key, value in message.items() if key != "tool_calls"})
        parts = hidden["content"], self.call_format.write(placeholders.hide(calls))
        return hidden | {"content": "\n".join(filter(None, parts))}

    def _apply(self, messages: list[Message], options: dict[str, Any]) -> str:
        if self.prints_date:
            date_parts = {part: self._today.strftime(part) for part in _DATE_PARTS}
            options = options | {"chat_template": _FIXED_CLOCK + self.source, "date_parts": date_parts}
        try:
            return self.tokenizer.apply_chat_template(messages, tokenize=False, **options)
        except jinja2.TemplateError as error:
            raise UserError(f"The chat template of {self.name} refuses the prompt: {error}") from None

    def _encode(self, text: str, typed: Sequence[Span]) -> list[tuple[int, Span]]:
        """`typed` are the places where a message spells a control token."""
        encoded = self.tokenizer(
            text, add_special_tokens=False, split_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        tokens = list(zip(encoded.input_ids, encoded.offset_mapping, strict=True))
        if not typed:
            return tokens
        # Keep the template's control tokens, and encode what lies between them as text.
        controls = set(self.controls.ids.values())
        result: list[tuple[int, Span]] = []
        done = 0
        for token, (start, end) in tokens:
            if token in controls and not any(left < end and start < right for left, right in typed):
                result += [*self._encode_as_text(text, done, start), (token, (start, end))]
                done = end
        return result + self._encode_as_text(text, done, len(text))

    def _encode_as_text(self, text: str, start: int, end: int) -> list[tuple[int, Span]]:
        tokens = self.controls.encode_as_text(text[start:end])
        return [(token, (start + left, start + right)) for token, (left, right) in tokens]

    # A template ignores in silence what it does not expect.

    def _require_known_options(self) -> None:
        for option in sorted(self.options.keys() - {"chat_template"}):
            known = _options_of(self.source)
            if option not in known:
                close = difflib.get_close_matches(option, known, n=1)
                hint = f"Did you mean {close[0]}?" if close else "Leave it out."
                raise UserError(f"The chat template of {self.name} never reads the option {option}. {hint}")

    def _require_all_shown(self, turns: Turns, messages: list[Message], options: dict[str, Any]) -> None:
        """Renders the conversation with a number after each message, and looks for the numbers."""
        numbered = [
            message | {"content": message["content"] + _placeholder(number)} for number, message in enumerate(messages)
        ]
        shown = {int(number) for number in _PLACEHOLDER.findall(self._apply(numbered, options))}
        for number, (message, (role, content, *_)) in enumerate(zip(messages, turns, strict=True)):
            calls = [name for name in _TOOL_CALL_FIELDS if name in message]
            for name in calls:
                require(
                    name in self.source,
                    f"The chat template of {self.name} drops the {name} of a message. Put the call in its content.",
                )
            if content.strip() and not calls and number not in shown:
                raise UserError(
                    f"The chat template of {self.name} drops the {role} message {textwrap.shorten(content, 50)!r}. "
                    "Put its text in a user message, or in one system message at the start."
                )


class _Placeholders:
    """Stands numbers in for the control tokens that a caller typed, while a template runs."""

    _FIRST = 500_000  # lower numbers are those of messages, in `Template._require_all_shown`

    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(f"{_PLACEHOLDER_PREFIX}|{pattern}")
        self._hidden: list[str] = []

    def hide(self, value: Any) -> Any:
        """A copy of a text, or of lists and dicts of texts."""
        if isinstance(value, str):
            return self._pattern.sub(self._stand_in, value)
        if isinstance(value, Mapping):
            return {self.hide(key): self.hide(item) for key, item in value.items()}
        if isinstance(value, Sequence):
            return [self.hide(item) for item in value]
        return value

    def _stand_in(self, match: re.Match[str]) -> str:
        if match[0] not in self._hidden:
            self._hidden.append(match[0])
        return _placeholder(self._FIRST + self._hidden.index(match[0]))

    def restore(self, rendered: str) -> tuple[str, list[Span]]:
        """The text with all that was hidden put back, and where that now stands."""
        text, *rest = _PLACEHOLDER.split(rendered)
        spans = []
        for number, following in zip(rest[::2], rest[1::2], strict=True):
            hidden = self._hidden[int(number) - self._FIRST]
            spans.append((len(text), len(text) + len(hidden)))
            text += hidden + following
        return text, spans


def _placeholder(number: int) -> str:
    return f"{_PLACEHOLDER_PREFIX}{number:06}"


def default_options(tokenizer: Any) -> dict[str, Any]:
    """Thinking is off where a template can turn it off."""
    if "enable_thinking" not in str(tokenizer.chat_template):
        return {}
    return {"enable_thinking": False} if "enable_thinking" in _options_of(tokenizer.get_chat_template()) else {}


@lru_cache(16)
def _options_of(source: str) -> frozenset[str]:
    """The variables that a template reads from its caller."""
    plain_jinja = re.sub(r"\{%[-+]?\s*(end)?generation\s*[-+]?%\}", "", source)  # a tag that transformers adds
    tree = jinja2.Environment(extensions=["jinja2.ext.loopcontrols"]).parse(plain_jinja)
    return frozenset(jinja2.meta.find_undeclared_variables(tree) - _NOT_OPTIONS)
