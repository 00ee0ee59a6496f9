r"""Beside JSON, a rule on words reads each string as its reader will: "Room:\nterrible" holds "terrible"."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dabexp.constraints.base import Constraint
from dabexp.constraints.json_strings import ESCAPE, escaped, spelt_length, unescaped
from dabexp.constraints.keywords import Keywords
from dabexp.constraints.matcher import Backtrack, Matcher, Term
from dabexp.constraints.occurrences import Forbidden, Occurs
from dabexp.constraints.protocols import Measurement
from dabexp.constraints.rule import Rule, drafts_of, holds, matcher_of
from dabexp.engine import Chain


def reading_strings(constraint: Constraint) -> Constraint:
    """The same constraint, if it is not about words."""
    is_on_words = isinstance(constraint, Forbidden | Keywords | Occurs)
    return Unescaped(constraint.kind, constraint.weight, constraint) if is_on_words else constraint


@dataclass
class Unescaped(Rule):
    rule: Any = None

    def nested(self) -> Sequence[Constraint]:
        return [self.rule]

    def holds(self, chain: Chain, text: str) -> bool:
        return holds(self.rule, chain, unescaped(text))

    def start(self, chain: Chain) -> Matcher:
        return _Unescaping(matcher_of(self.rule, chain))

    def measure(self, chain: Chain, text: str) -> Measurement | None:
        return self.rule.measure_draft(drafts_of(chain, unescaped(text)))


@dataclass(frozen=True)
class _Unescaping(Matcher):
    inner: Matcher
    text: str = ""  # what it has read of the document, with its escapes
    escape: str = ""  # an unfinished one after that

    def _split(self, text: str) -> tuple[str, str]:
        """What can be decoded of the unfinished escape and `text`, and the escape that is then unfinished."""
        unread = self.escape + text
        escape = next((found[0] for found in ESCAPE.finditer(unread, partial=True) if found.partial), "")
        return unread.removesuffix(escape), escape

    def advance(self, text: str) -> Matcher | None:
        whole, escape = self._split(text)
        inner = self.inner.advance(unescaped(whole)) if whole else self.inner
        return None if inner is None else _Unescaping(inner, self.text + whole, escape)

    @property
    def is_accepting(self) -> bool:
        return self.inner.is_accepting

    @property
    def unmet(self) -> tuple[Term, ...]:
        return tuple(tuple(map(escaped, forms)) for forms in self.inner.unmet)

    def backtrack(self, refused: str) -> Backtrack:
        found = self.inner.backtrack(unescaped(self._split(refused)[0]))
        return found._replace(characters=spelt_length(self.text, found.characters) + len(self.escape))
