"""The matchers of a text that has not begun: its constraint's, and those that the decoding settings add."""

from dataclasses import dataclass
from functools import reduce

from dabexp import spans
from dabexp.constraints.base import Constraint
from dabexp.constraints.matcher import WHOLE_TEXT, AllOf, Backtrack, Matcher
from dabexp.constraints.occurrences import Forbidden
from dabexp.constraints.rule import Rule, matchers_of
from dabexp.constraints.unit_rule import text_language
from dabexp.engine import Chain, Engine


def first_matcher(engine: Engine, constraint: Constraint, chain: Chain) -> AllOf:
    """One matcher for each rule. It is fed a continuation as `Drafts.texts` spells it."""
    matchers: list[Matcher] = []
    for part in [*constraint.leaves_for(chain), *engine_bans(engine, constraint, chain)]:
        matchers += [part.start_continuation(chain)] if isinstance(part, Rule) else matchers_of(part, chain)
    if engine.sentences:
        matchers.append(_OneSentence(text_language(constraint, chain), ""))
    return AllOf(matchers)


def engine_bans(engine: Engine, constraint: Constraint, chain: Chain) -> list[Constraint]:
    """The engine's banned words, if it has any, as the rule that `forbid` would be beside this constraint."""
    if not engine.bans.words:
        return []
    ban: Constraint = Forbidden(words=engine.bans.words)
    return [reduce(lambda adapted, part: part.adapt(adapted), constraint.leaves_for(chain), ban)]


@dataclass(frozen=True)
class _OneSentence(Matcher):
    """For `stop="sentence"`."""

    language: str
    text: str

    def advance(self, text: str) -> Matcher | None:
        longer = self.text + text
        is_too_long = len(spans.contents("sentences", longer, self.language)) > 1
        return None if is_too_long else _OneSentence(self.language, longer)

    @property
    def is_accepting(self) -> bool:
        return spans.ends_sentence(self.text, self.language)

    def backtrack(self, refused: str) -> Backtrack:
        return WHOLE_TEXT

    @property
    def completion(self) -> str:
        return "" if self.is_accepting else "."
