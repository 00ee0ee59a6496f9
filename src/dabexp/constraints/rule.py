"""A rule is a constraint that a text keeps or breaks. A plain check says which, and a matcher guides the search."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor

from dabexp.constraints.base import Constraint
from dabexp.constraints.matcher import AfterSpace, AllOf, Matcher, PrefixChecked, Scored
from dabexp.constraints.matches import words_wanted
from dabexp.engine import Chain, Chains, Drafts
from dabexp.engine.classifier import Reader
from dabexp.fingerprint import Fingerprinted


@dataclass
class Rule(Fingerprinted, Constraint):
    """It sees a text without the one space that sets it off from its prompt."""

    kind: str = "rule"
    weight: float = 1.0

    hard = True

    @abstractmethod
    def holds(self, chain: Chain, text: str) -> bool:
        """The plain check of a finished text."""

    @abstractmethod
    def start(self, chain: Chain) -> Matcher:
        """The matcher of a text that has not begun."""

    def start_continuation(self, chain: Chain) -> Matcher:
        """The same, for a text that still has its leading space."""
        return AfterSpace(self.start(chain))

    def nested(self) -> Sequence[Constraint]:
        """The constraints that it puts on parts of the text."""
        return ()

    @property
    def is_streamable(self) -> bool:
        """False if a finished text may be written again, as when a classifier on one of its parts rejects it."""
        parts = (leaf for part in self.nested() for leaf in part.leaves())
        return all(leaf.is_streamable if isinstance(leaf, Rule) else leaf.hard for leaf in parts)

    def readers(self) -> list[Reader]:
        return [reader for part in self.nested() for leaf in part.leaves() for reader in leaf.readers()]

    def satisfied(self, drafts: Drafts) -> Tensor:
        pairs = zip(drafts.chains, drafts.texts, strict=True)
        kept = [self.holds(chain, text.removeprefix(" ")) for chain, text in pairs]
        return torch.tensor(kept, device=drafts.tokens.device)

    def score(self, drafts: Drafts) -> Tensor:
        return self.satisfied(drafts).float()

    def attainment(self, drafts: Drafts) -> Tensor:
        return self.score(drafts)


@runtime_checkable
class HasMatcher(Protocol):
    def start(self, chain: Chain) -> Matcher:
        """The matcher of a text that has not begun."""


def drafts_of(chain: Chain, text: str) -> Drafts:
    """A text as a method would hand it over."""
    assert chain.vocabulary
    tokens = chain.vocabulary.spelling(text) or chain.vocabulary.end_tokens[:1]
    return Drafts(Chains([chain], torch.device("cpu")), torch.tensor([tokens]))


def holds(constraint: Constraint, chain: Chain, text: str) -> bool:
    """The verdict on a part of a text, such as a sentence or a field, which follows no prompt."""
    alone = replace(chain, prompt="", history=())
    return all(
        leaf.holds(alone, text) if isinstance(leaf, Rule) else bool(leaf.achieved(drafts_of(alone, text)))
        for leaf in constraint.leaves()
    )


def matcher_of(constraint: Constraint, chain: Chain) -> Matcher:
    """For such a part of a text."""
    alone = replace(chain, prompt="", history=())
    matchers = [matcher for leaf in constraint.leaves() for matcher in matchers_of(leaf, alone)]
    return matchers[0] if len(matchers) == 1 else AllOf(matchers)


def matchers_of(part: Constraint, chain: Chain) -> list[Matcher]:
    """From whichever protocols it has."""
    if isinstance(part, HasMatcher):
        return [part.start(chain)]
    words = part.required_words(chain)
    matchers = [words_wanted(words, chain.prompt) if words else Scored(part)]
    if part.checks_prefixes:
        matchers.append(PrefixChecked(lambda text: not part.rules_out(drafts_of(chain, text))))
    return matchers


def statement_of(constraint: Constraint, keywords: Sequence[str]) -> str:
    """What a rule on a part of the text says, for the rule that holds it to quote."""
    return " ".join(filter(None, (leaf.statement("", keywords) for leaf in constraint.leaves())))


def quoted_list(texts: Iterable[str], conjunction: str) -> str:
    """For statements: "a", "b" or "c"."""
    *others, last = (f'"{text}"' for text in texts)
    return f"{', '.join(others)} {conjunction} {last}" if others else last
