"""JSON's escapes, and which strings a schema allows."""

import json
import math
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import regex
from llguidance import LLMatcher

from dabexp.constraints.llguidance_matcher import GrammarMatcher
from dabexp.constraints.patterns import compiled, matched, outline
from dabexp.constraints.schema import MAX_SHORTEST, finds
from dabexp.errors import UserError

_HEX = "[0-9a-fA-F]"
# Half of a surrogate pair is no character, so it is no escape here.
ESCAPE = regex.compile(
    rf'\\(?:["\\/bfnrt]|u(?:[0-9a-cefA-CEF]{_HEX}|[dD][0-7]){_HEX}{{2}}'
    rf"|u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}})"
)
_CHARACTER = regex.compile(rf"{ESCAPE.pattern}|.", regex.DOTALL)

# llguidance's own dates allow the year 0, leap seconds, and a 29th in every February.
_DAY = (
    "(([1-9][0-9]{3}|0[1-9][0-9]{2})-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    "|([0-9]{2}(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)-02-29)"
)
_MINUTE, _SECOND = "([01][0-9]|2[0-3]):[0-5][0-9]", r"(:[0-5][0-9](\.[0-9]{1,9})?)"
_OFFSET = f"([Zz]|[+-]{_MINUTE})"
_FORMAT_PATTERNS = {
    "date": _DAY,
    "time": f"{_MINUTE}{_SECOND}{_OFFSET}",
    "date-time": f"{_DAY}[Tt]{_MINUTE}{_SECOND}{_OFFSET}",
    **{f"uuid{n}": f"{_HEX}{{8}}-{_HEX}{{4}}-{n}{_HEX}{{3}}-[89abAB]{_HEX}{{3}}-{_HEX}{{12}}" for n in range(1, 9)},
    "uri-reference": r"[A-Za-z0-9._~:/?#@!$&'()*+,;=%\[\]-]*",
    # json_types.py gives these to Python's types, which need no offset and no seconds.
    "iso-time": f"{_MINUTE}{_SECOND}?{_OFFSET}?",
    "iso-date-time": f"{_DAY}([Tt ]{_MINUTE}{_SECOND}?{_OFFSET}?)?",
    "local-date-time": f"{_DAY}([Tt ]{_MINUTE}{_SECOND}?)?",
    "offset-date-time": f"{_DAY}[Tt ]{_MINUTE}{_SECOND}?{_OFFSET}",
}
# The formats that llguidance knows. Each has a pattern of short examples, by which a string can be finished.
_FORMAT_EXAMPLES = {
    "duration": "P1D|P1M|PT1H|PT1S",
    "email": r"a@a\.aa",
    "uri": "a:a",
    "hostname": "a",
    "ipv4": r"1\.1\.1\.1",
    "ipv6": "::1",
    "uuid": "0{8}-0{4}-0{4}-0{4}-0{12}",
}


def escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def unescaped(text: str) -> str:
    """With each escape as its character. All else stays, so it takes any part of a document."""
    return ESCAPE.sub(lambda found: json.loads(f'"{found[0]}"'), text)


def spelt_length(text: str, characters: int) -> int:
    """The length that its last so many characters have in `text`, where each may be an escape."""
    return sum(map(len, _CHARACTER.findall(text)[::-1][:characters]))


def may_start_match(pattern: str, text: str) -> bool:
    return matched(partial(compiled(pattern).search, partial=True), text)


@dataclass(frozen=True)
class Strings:
    """Those of a list, or those with a length, patterns and formats. An unknown format is only an annotation."""

    options: list[str] | None = None  # sorted
    min_length: int = 0
    max_length: float = math.inf
    patterns: tuple[str, ...] = ()
    formats: tuple[str, ...] = ()  # of those that llguidance knows

    @classmethod
    def of(cls, schemas: Sequence[dict[str, Any]]) -> "Strings":
        formats = [schema["format"] for schema in schemas if "format" in schema]
        patterns = [schema["pattern"] for schema in schemas if "pattern" in schema]
        return cls(
            None,
            int(max((schema.get("minLength", 0) for schema in schemas), default=0)),
            min((schema.get("maxLength", math.inf) for schema in schemas), default=math.inf),
            (*patterns, *(f"^{_FORMAT_PATTERNS[name]}$" for name in formats if name in _FORMAT_PATTERNS)),
            tuple(name for name in formats if name in _FORMAT_EXAMPLES),
        )

    @property
    def is_free(self) -> bool:
        return self.options is None and not self.patterns and not self.formats

    @cached_property
    def grammar(self) -> GrammarMatcher | None:
        """After the opening quote. None if no grammar is needed, or if there can be none, as for a look-ahead."""
        if self.options is not None or self.is_free:
            return None
        parts: list[Any] = [{"pattern": _for_any_script(pattern)} for pattern in self.patterns]
        parts += [{"format": name} for name in self.formats]
        parts += [{"maxLength": int(self.max_length)}] if self.max_length < math.inf else []
        return _grammar(json.dumps({"type": "string", "minLength": self.min_length, "allOf": parts}))

    def options_from(self, begun: str) -> list[str]:
        options = self.options or []
        return options[bisect_left(options, begun) : bisect_left(options, begun + "\U0010ffff")]

    def may_start(self, begun: str) -> bool:
        """For strings with no grammar."""
        if self.options is not None:
            return bool(self.options_from(begun))
        return len(begun) <= self.max_length and all(may_start_match(pattern, begun) for pattern in self.patterns)

    def has(self, text: str) -> bool:
        """For strings with no grammar."""
        if self.options is not None:
            return self.options_from(text)[:1] == [text]
        fits = self.min_length <= len(text) <= self.max_length
        return fits and all(finds(pattern, text) for pattern in self.patterns)

    def ending(self, begun: str, grammar: GrammarMatcher | None) -> str | None:
        """A short rest, escaped, without its closing quote. `grammar` has read `begun`."""
        if self.options is not None:
            option = min(self.options_from(begun), key=len, default=None)
            return None if option is None else escaped(option[len(begun) :])
        if grammar:
            return self._ending_by(grammar)
        if self.min_length > self.max_length:
            return None
        padded = [rest.ljust(self.min_length - len(begun), "a") for rest in self._rests]
        # A pattern with no grammar may still have a match that is not found here, so it is not given up.
        return escaped(next((rest for rest in padded if self.has(begun + rest)), padded[0]))

    def _ending_by(self, grammar: GrammarMatcher | None) -> str | None:
        text = ""
        while grammar and len(text) < MAX_SHORTEST:
            for rest in map(escaped, self._rests):
                if grammar.ends_with(f'{rest}"'):
                    return text + rest
            if not (character := grammar.characters[:1]):
                break
            text, grammar = text + character, grammar.advance(character)
        return None

    @cached_property
    def _rests(self) -> list[str]:
        """From each place in its patterns, the shortest way to their end. The shortest come first."""
        patterns = [*self.patterns, *(_FORMAT_EXAMPLES[name] for name in self.formats)]
        rests = {"", *(rest for pattern in patterns for rest in outline(pattern).rests)}
        return sorted(rests, key=lambda rest: (len(rest), rest))


@lru_cache(1024)
def _grammar(schema: str) -> GrammarMatcher | None:
    with suppress(UserError):
        return GrammarMatcher.of("A pattern of the schema", LLMatcher.grammar_from_json_schema(schema)).advance('"')
    return None


def _for_any_script(pattern: str) -> str:
    r"""To llguidance a schema's \w is ASCII. To pydantic and to jsonschema it also takes "é"."""
    return regex.sub(r"\\.", lambda found: r"[\p{L}\p{N}_]" if found[0] == r"\w" else found[0], pattern)
