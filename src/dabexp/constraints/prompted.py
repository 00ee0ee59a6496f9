"""Each prompt's own rules as one constraint, so that prompts with different rules share a batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from dabexp.checkpoints import digest
from dabexp.constraints.base import Constraint
from dabexp.constraints.matcher import Matcher
from dabexp.constraints.rule import Rule, holds, matcher_of
from dabexp.engine import Chain, Drafts, Engine
from dabexp.engine.vocabulary import Vocabulary
from dabexp.fingerprint import LEFT_OUT, plain


@dataclass
class PromptRules(Rule):
    kind: str = "rules"
    by_key: dict[str, Any] = field(default_factory=dict)  # constraints, by `Chain.rules`

    def stands_for(self) -> dict[str, Any]:
        # "own" is what stored runs' ids call it.
        return {"by_key": LEFT_OUT, "own": digest(plain(list(self.by_key.values())))}

    def nested(self) -> Sequence[Constraint]:
        return list(self.by_key.values())

    def check(self, vocabulary: Vocabulary, length: int, keywords: Sequence[str]) -> None:
        for leaf in (leaf for rules in self.nested() for leaf in rules.leaves()):
            leaf.check(vocabulary, length, ())

    def build(self, engine: Engine, keywords: Sequence[str]) -> Constraint:
        return replace(self, by_key={key: rules.build(engine, ()) for key, rules in self.by_key.items()})

    def adapt(self, other: Constraint) -> Constraint:
        """`other` is for all prompts, so it is adapted if the rules of any prompt ask for that."""
        adapted = (leaf.adapt(other) for rules in self.nested() for leaf in rules.leaves())
        return next((changed for changed in adapted if changed is not other), other)

    def with_leaves(self, change: Callable[[Constraint], Constraint]) -> Constraint:
        return replace(self, by_key={key: rules.with_leaves(change) for key, rules in self.by_key.items()})

    def leaves_for(self, chain: Chain) -> list[Constraint]:
        return self.by_key[chain.rules].leaves_for(chain) if chain.rules else []

    def missed(self, chain: Chain, text: str) -> list[str]:
        """The kind of each rule that the text breaks."""
        leaves = self.by_key[chain.rules].leaves() if chain.rules else []
        return [leaf.kind for leaf in leaves if not holds(leaf, chain, text)]

    def holds(self, chain: Chain, text: str) -> bool:
        return not self.missed(chain, text)

    def start(self, chain: Chain) -> Matcher:
        return matcher_of(self.by_key[chain.rules], chain) if chain.rules else Matcher()

    def score(self, drafts: Drafts) -> Tensor:
        """1 for a text that keeps them all, and less the more it breaks."""
        pairs = zip(drafts.chains, drafts.texts, strict=True)
        misses = [len(self.missed(chain, text.removeprefix(" "))) for chain, text in pairs]
        return 1 / (1 + torch.tensor(misses, device=drafts.tokens.device))


@dataclass
class PromptConstraints(PromptRules):
    """Those of `Model.batch`. Each judges its texts as it would alone, and so may read their prompts."""

    def satisfied(self, drafts: Drafts) -> Tensor:
        return torch.cat([constraint.satisfied(draft) for constraint, draft in self._by_row(drafts)])

    def achieved(self, drafts: Drafts) -> Tensor:
        return torch.cat([constraint.achieved(draft) for constraint, draft in self._by_row(drafts)])

    def score(self, drafts: Drafts) -> Tensor:
        return torch.cat([constraint.score(draft).float() for constraint, draft in self._by_row(drafts)])

    def _by_row(self, drafts: Drafts) -> list[tuple[Constraint, Drafts]]:
        return [(self.by_key[chain.rules], drafts.row(row)) for row, chain in enumerate(drafts.chains)]
