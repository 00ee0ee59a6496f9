"""The interface of a method."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from dabexp.checkpoints import Checkpoint
from dabexp.constraints import Constraint
from dabexp.constraints.specs import ConstraintSpec
from dabexp.engine import Chains, Drafts, Engine
from dabexp.engine.vocabulary import Vocabulary


@dataclass(frozen=True)
class Step:
    rows: Tensor  # [active], the chains that took it
    tokens: Tensor  # [active, length]
    scores: Tensor  # [active]
    bias: Tensor | None  # [active, length]


class Samples:
    """What a method returns: each chain's best text so far, and the steps that led to it."""

    def __init__(self, chains: Chains, length: int) -> None:
        self.tokens = torch.zeros(len(chains), length, dtype=torch.long, device=chains.device)
        self.scores = torch.full((len(chains),), -torch.inf, device=chains.device)
        self.steps = torch.zeros(len(chains), dtype=torch.long, device=chains.device)
        self.history: list[Step] = []
        self.counts: dict[str, int] = {}  # a method's own tallies; run.json holds their sums

    @classmethod
    def of(cls, drafts: Drafts, constraint: Constraint) -> "Samples":
        """For a method that writes each text once."""
        samples = cls(drafts.chains, drafts.tokens.shape[1])
        samples.offer(drafts.tokens, constraint.score(drafts))
        return samples

    def offer(
        self,
        tokens: Tensor,
        scores: Tensor,
        rows: Tensor | None = None,
        bias: Tensor | None = None,
        keep: Tensor | None = None,
    ) -> None:
        """Records a step of `rows` (default: all). A text is kept where it is strictly better, or where `keep` says."""
        rows = torch.arange(len(tokens), device=tokens.device) if rows is None else rows
        keep = scores > self.scores[rows] if keep is None else keep
        self.tokens[rows] = torch.where(keep[:, None], tokens, self.tokens[rows])
        self.scores[rows] = torch.where(keep, scores, self.scores[rows])
        self.steps[rows] += 1
        self.history.append(Step(rows, tokens, scores, bias))


@dataclass(kw_only=True)
class Method(ABC):
    name: str = "method"
    logit_scale: str = "centred"

    version: ClassVar[int] = 1  # part of a run's id: raise it when equal settings give other text
    supports: ClassVar[tuple[str, ...]] = ("classifier", "keywords", "combined")
    why_not: ClassVar[str] = ""  # said of a constraint outside `supports`

    @abstractmethod
    def generate(self, engine: Engine, constraint: Constraint, chains: Chains) -> Samples:
        """One sample for each chain. Take all noise from `chains`, and the batch will change nothing."""

    def model_input(self, prompt: str, keywords: Sequence[str]) -> str:
        """What the language model reads in the prompt's place."""
        return prompt

    def check(self, vocabulary: Vocabulary, constraint: ConstraintSpec) -> None:  # noqa: B027
        """Raises UnsupportedError for a pair that it cannot serve. No weights have loaded yet."""

    def prepare(self, engine: Engine, constraint: ConstraintSpec) -> None:  # noqa: B027
        """Work done once for a run, before its clock starts."""

    def identity(self) -> dict[str, Any]:
        """The settings that decide the text."""
        return asdict(self)

    def checkpoints(self) -> list[Checkpoint]:
        """Further models that it loads, for `dabexp fetch`."""
        return []

    def notes(self) -> list[str]:
        """Footnotes to its row in a table."""
        return []

    def passes(self) -> tuple[float, float]:
        """At most how often a token goes through the model and the classifier, either way. For `dry_run`."""
        return 1, 1

    def bytes_per_token(self, engine: Engine) -> int:
        """Memory for one token of one chain, beyond the cache. It decides `batch_size=auto`."""
        return 0
