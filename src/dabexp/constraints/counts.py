"""How many characters, words, sentences, lines, bullets or paragraphs a text has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Unpack

import regex

from dabexp import spans
from dabexp.arguments import checked
from dabexp.constraints.matcher import WHOLE_TEXT, Backtrack, Matcher, Term
from dabexp.constraints.protocols import Measurement
from dabexp.constraints.settings import Settings
from dabexp.constraints.unit_rule import UnitRule
from dabexp.engine import Chain
from dabexp.engine.vocabulary import Vocabulary
from dabexp.errors import require, require_choice, require_range

_BREAKS = {"lines": "\n", "paragraphs": "\n\n"}
_NUMBERED = regex.compile(r"\s*\d")
# Text that lies further than this from a maximum is never taken back for it, so a long reply can stream.
# Each is about two paragraphs.
_REACH = {"characters": 600, "words": 100, "sentences": 6, "lines": 8, "bullets": 8, "paragraphs": 3}


def require_bounds(name: str, least: int, most: int | None) -> None:
    require_range(f"{name}: min", least, 0)
    require(most is None or least <= most, f"{name}: min={least} is over max={most}.")


def bounds_in_words(least: int, most: int | None) -> str:
    if most is None:
        return f"at least {least}"
    return f"exactly {least}" if least == most else f"{least} to {most}" if least else f"at most {most}"


@dataclass
class Count(UnitRule):
    kind: str = "count"
    unit: str = "words"
    min: int = 0
    max: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("unit", self.unit, ["characters", *spans.UNITS])
        require_bounds(f"count of {self.unit}", self.min, self.max)

    def check(self, vocabulary: Vocabulary, length: int, keywords: Sequence[str]) -> None:
        most = length * (max(map(len, vocabulary.pieces)) if self.unit == "characters" else 1)
        require(self.min <= most, f"{self.min} {self.unit} do not fit in {length} tokens. Raise that limit.")

    def _count(self, chain: Chain, text: str) -> int:
        if self.unit == "characters":
            return len(text)
        return sum(map(bool, spans.contents(self.unit, text, self.language_for(chain))))

    def holds(self, chain: Chain, text: str) -> bool:
        return self.min <= self._count(chain, text) <= (math.inf if self.max is None else self.max)

    def start(self, chain: Chain) -> Matcher:
        return _Counted(self, self.language_for(chain), 0, "", None)

    def statement(self, prompt: str, keywords: Sequence[str]) -> str:
        if self.max is None and not self.min:
            return ""
        if self.unit == "words" and self.max is not None and 0 < self.min < self.max:
            # A small model hits a range about three times as often when it is given the middle.
            return f"Write about {(self.min + self.max) // 2} words."
        unit = "bullet points" if self.unit == "bullets" else self.unit
        unit = unit.removesuffix("s") if (self.max or self.min) == 1 else unit
        return f"Write {bounds_in_words(self.min, self.max)} {unit}."

    def measure(self, chain: Chain, text: str) -> Measurement:
        found = self._count(chain, text.removeprefix(" "))
        unit = self.unit.removesuffix("s") if found == 1 else self.unit
        return Measurement(found, (self.min, self.max), f"{found} {unit}, of {bounds_in_words(self.min, self.max)}")


@checked
def count(
    unit: Literal["characters", "words", "sentences", "lines", "bullets", "paragraphs"],
    min: int = 0,
    max: int | None = None,
    language: str | None = None,
    **settings: Unpack[Settings],
) -> Count:
    """Texts with so many of a unit. `language` is that of the sentences, such as "de", and by default the prompt's."""
    return Count(unit=unit, min=min, max=max, language=language, **settings)


@dataclass(frozen=True)
class _Counted(Matcher):
    rule: Count
    language: str
    before: int  # the units before the last span
    span: str  # the last one, which may still grow
    content: str | None  # of that span. None while it is no unit

    def advance(self, text: str) -> Matcher | None:
        rule, unit = self.rule, self.rule.unit
        if unit == "characters":
            counted = _Counted(rule, self.language, self.before + len(text), "", None)
        else:
            *finished, last = spans.split(unit, self.span + text, self.language)
            before = self.before + sum(bool(spans.content(unit, span)) for span in finished)
            counted = _Counted(rule, self.language, before, last, spans.content(unit, last))
        return None if counted._is_over or counted._numbers_its_list else counted

    @property
    def _begun(self) -> int:
        return self.before + (self.content is not None)

    @property
    def _is_over(self) -> bool:
        return self.rule.max is not None and self._begun > self.rule.max

    @property
    def _numbers_its_list(self) -> bool:
        """If that were allowed, the bullets would follow a whole numbered list."""
        return self.rule.unit == "bullets" and self.rule.min > 0 and bool(_NUMBERED.match(self.span))

    @cached_property
    def _is_closed(self) -> bool:
        return self.content is not None and spans.is_closed(self.rule.unit, self.span, self.language)

    @property
    def is_accepting(self) -> bool:
        return self.before + bool(self.content) >= self.rule.min and self.content != ""

    @property
    def unmet(self) -> tuple[Term, ...]:
        missing, unit = self.rule.min - self._begun, self.rule.unit
        if unit == "bullets":
            lead = "\n" if self.span.strip() and not self.span.endswith("\n") else ""
            return ((f"{lead}-", f"{lead}*"),) * missing
        if unit in _BREAKS:
            # The next unit needs no break if it is the first, or if its break is written.
            has_break = missing > 0 and (self.content is None or self._is_closed)
            line_break = _BREAKS[unit].removesuffix("\n" * self.span.endswith("\n"))
            return ((),) * has_break + ((line_break,),) * (missing - has_break)
        return ((),) * missing

    @property
    def suggestions(self) -> tuple[str, ...]:
        return ("-",) if self.rule.unit == "bullets" and not self.span.split("\n")[-1].strip() else ()

    def backtrack(self, refused: str) -> Backtrack:
        rule = self.rule
        if refused and rule.unit == "bullets" and _NUMBERED.match(spans.split(rule.unit, self.span + refused)[-1]):
            return Backtrack()
        is_near_max = rule.max is not None and rule.max - self._begun <= _REACH[rule.unit]
        return WHOLE_TEXT if is_near_max or not self.is_accepting else Backtrack()
