"""A rule for each word, sentence, line, bullet or paragraph."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Unpack

from dabexp import spans
from dabexp.arguments import checked
from dabexp.constraints.base import Constraint, with_kind
from dabexp.constraints.matcher import WHOLE_TEXT, Backtrack, Matcher, Term
from dabexp.constraints.protocols import Measurement
from dabexp.constraints.rule import holds, matcher_of, statement_of
from dabexp.constraints.settings import Settings
from dabexp.constraints.unit_rule import UnitRule
from dabexp.engine import Chain, Engine
from dabexp.errors import require, require_choice
from dabexp.words import NEEDS_SPACE

_CLOSERS = {"lines": "\n", "bullets": "\n", "paragraphs": "\n\n"}


@dataclass
class Each(UnitRule):
    kind: str = "each"
    unit: str = "sentence"
    rule: Any = None  # for every unit
    rules: list[Any] = field(default_factory=list)  # or for the first, the second and so on. None takes any

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("unit", self.unit, [unit.removesuffix("s") for unit in spans.UNITS])
        require(self.nested(), f"each {self.unit} needs a rule, or a list with one.")

    def nested(self) -> Sequence[Constraint]:
        return [rule for rule in (self.rule, *self.rules) if rule is not None]

    def build(self, engine: Engine, keywords: Sequence[str]) -> Constraint:
        rule, *rules = (nested and nested.build(engine, keywords) for nested in (self.rule, *self.rules))
        return replace(self, rule=rule, rules=rules)

    def _failing(self, chain: Chain, text: str) -> list[int]:
        """The numbers, from 1, of the units that break their rule or are missing."""
        found = spans.contents(f"{self.unit}s", text, self.language_for(chain))
        return [
            index + 1
            for index, rule in enumerate(self.rules or [self.rule] * len(found))
            if rule is not None and not (index < len(found) and holds(rule, chain, found[index]))
        ]

    def holds(self, chain: Chain, text: str) -> bool:
        return not self._failing(chain, text)

    def start(self, chain: Chain) -> Matcher:
        listed = [Matcher() if rule is None else matcher_of(rule, chain) for rule in self.rules]
        while listed and self.rules[len(listed) - 1] is None:
            listed.pop()
        other = Matcher() if self.rule is None else matcher_of(self.rule, chain)
        starts = _Starts(f"{self.unit}s", self.language_for(chain), listed, other)
        return _InUnit(starts, 0, "", None, starts.of_unit(0))

    def statement(self, prompt: str, keywords: Sequence[str]) -> str:
        unit = "bullet point" if self.unit == "bullet" else self.unit
        places = [f"{unit} {number}" for number in range(1, len(self.rules) + 1)] or [f"each {unit}"]
        said = [rule and statement_of(rule, keywords) for rule in self.rules or [self.rule]]
        return " ".join(
            f"For {place}: {words[0].lower()}{words[1:]}" for place, words in zip(places, said, strict=True) if words
        )

    def measure(self, chain: Chain, text: str) -> Measurement:
        failing = self._failing(chain, text.removeprefix(" "))
        summary = f"missed in {self.unit} {', '.join(map(str, failing))}" if failing else f"kept in each {self.unit}"
        return Measurement(failing, [], summary)


@checked
def each(
    unit: Literal["word", "sentence", "line", "bullet", "paragraph"],
    rule: Constraint | Sequence[Constraint | None],
    language: str | None = None,
    **settings: Unpack[Settings],
) -> Each:
    """Texts in which each unit keeps the rule. A list gives the first, the second and so on their own, or None.

    `language` is that of the sentences, such as "de", and by default the prompt's.
    """
    if isinstance(rule, Constraint):
        return Each(unit=unit, language=language, rule=with_kind(rule), **settings)
    rules = [None if entry is None else with_kind(entry) for entry in rule]
    return Each(unit=unit, language=language, rules=rules, **settings)


def _unmet_in_unit(matcher: Matcher) -> tuple[Term, ...]:
    """A unit's ending is a term like any other, as the text goes on after it."""
    has_ending = not matcher.is_accepting and matcher.completion
    return (*matcher.unmet, (matcher.completion,)) if has_ending else matcher.unmet


@dataclass(frozen=True)
class _Starts:
    """The matcher that each unit starts with."""

    unit: str
    language: str
    listed: Sequence[Matcher]
    other: Matcher

    def of_unit(self, index: int) -> Matcher:
        return self.listed[index] if index < len(self.listed) else self.other


@dataclass(frozen=True)
class _InUnit(Matcher):
    starts: _Starts
    index: int  # of the unit that the last span holds, or of the next one
    span: str
    content: str | None  # of the span. None while it is no unit
    inner: Matcher  # it has read `content`

    def advance(self, text: str) -> "_InUnit | None":
        *finished, last = spans.split(self.starts.unit, self.span + text, self.starts.language)
        current: _InUnit | None = self
        for span in finished:
            current = current and current._grown_to(span)
            if current is None or not current._may_close:
                return None
            index = current.index + (current.content is not None)
            current = _InUnit(self.starts, index, "", None, self.starts.of_unit(index))
        current = current and current._grown_to(last)
        return None if current is None or (not current._may_close and current._is_closed) else current

    def _grown_to(self, span: str) -> "_InUnit | None":
        """The same unit, once its span is this."""
        content, read = spans.content(self.starts.unit, span), self.content or ""
        inner: Matcher | None = self.inner
        if not (content or "").startswith(read):  # a boundary moved, so the unit is read again
            inner, read = self.starts.of_unit(self.index), ""
        if inner and content and content != read:
            inner = inner.advance(content[len(read) :])
        opens_sentence = content is None and self.starts.unit == "sentences" and span.strip()
        if inner is None or (opens_sentence and not inner.advance(span.strip())):
            return None
        return _InUnit(self.starts, self.index, span, content, inner)

    @property
    def _may_close(self) -> bool:
        return self.content is None or self.inner.is_accepting

    @cached_property
    def _is_closed(self) -> bool:
        return self.content is not None and spans.is_closed(self.starts.unit, self.span, self.starts.language)

    @property
    def _units_missing(self) -> int:
        return max(len(self.starts.listed) - self.index - (self.content is not None), 0)

    @property
    def is_accepting(self) -> bool:
        return not self._units_missing and self._may_close

    @cached_property
    def unmet(self) -> tuple[Term, ...]:
        is_asked = self.content is not None or self.index < len(self.starts.listed)
        later = (term for matcher in self.starts.listed[self.index + 1 :] for term in _unmet_in_unit(matcher))
        return (*(_unmet_in_unit(self.inner) if is_asked else ()), *later, *((),) * self._units_missing)

    @property
    def suggestions(self) -> tuple[str, ...]:
        following = self.starts.of_unit(self.index + 1).suggestions if self.content is not None else ()
        closer = _CLOSERS.get(self.starts.unit, "") if self.content else ""
        return tuple(filter(None, dict.fromkeys([*self.inner.suggestions, *map(self._set_off, following), closer])))

    def _set_off(self, opening: str) -> str:
        """The next unit's opening, with the space that keeps it out of this unit. Empty if a space is not enough."""
        text = f" {opening}" if self.span[-1:].strip() and NEEDS_SPACE.match(opening) else opening
        return text if (after := self.advance(text)) and after.index > self.index else ""

    def backtrack(self, refused: str) -> Backtrack:
        if not refused and self._units_missing:
            return WHOLE_TEXT
        span, read = spans.split(self.starts.unit, self.span + refused, self.starts.language)[0], self.content or ""
        grown = self._grown_to(span)
        if refused and grown and grown._may_close:  # the fault lies in the next unit, which has only just begun
            return Backtrack()
        if self.starts.unit == "words":  # a word is not mended. Another takes its place
            return Backtrack(len(self.span))
        added = "" if grown else (spans.content(self.starts.unit, span) or "")[len(read) :]
        return self.inner.backtrack(added).within(len(self.span))

    @property
    def scorers(self) -> tuple[Any, ...]:
        return (self.starts.of_unit(self.index + 1) if self._is_closed else self.inner).scorers
