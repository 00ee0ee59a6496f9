"""`Constraint`, and several of them at once."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, ClassVar, cast

import torch
from torch import Tensor

from dabexp.checkpoints import Checkpoint
from dabexp.constraints.protocols import (
    Anchors,
    Candidates,
    Capability,
    Gradient,
    Leaning,
    Measurement,
    PrefixCheck,
    RequiredWords,
    capabilities,
)
from dabexp.engine import Chain, Drafts, Engine
from dabexp.engine.classifier import Reader
from dabexp.engine.vocabulary import Vocabulary
from dabexp.errors import require, require_positive
from dabexp.fingerprint import LEFT_OUT, Fingerprinted
from dabexp.presets import Facts, shipped


class Constraint(Leaning, RequiredWords, PrefixCheck, Anchors, ABC):
    """Give `score` and `satisfied`. protocols.py has what it may add, for the methods that need more.

    As a dataclass, its fields are its settings. It is checked and identified by them before any weights load.
    """

    kind: str = ""  # names it in messages, and picks the methods' presets
    weight: float = 1.0  # within a combination
    hard = False  # whether a text that is not satisfied has failed, whatever else it scores

    def __post_init__(self) -> None:
        if self.kind:
            require_positive(f"{self.kind}: weight", self.weight)

    @abstractmethod
    def score(self, drafts: Drafts) -> Tensor:  # -> [rows]
        """Ranks texts: deterministic, and higher is better."""

    @abstractmethod
    def satisfied(self, drafts: Drafts) -> Tensor:  # -> [rows], bool
        """Whether a chain may stop."""

    def achieved(self, drafts: Drafts) -> Tensor:  # -> [rows], bool
        """Whether a finished text meets it. It differs from `satisfied` where a chain never stops early."""
        return self.satisfied(drafts)

    def attainment(self, drafts: Drafts) -> Tensor:  # -> [rows]
        """The score between 0 and 1, the scale on which constraints are added up."""
        return self.score(drafts).sigmoid()

    def check(self, vocabulary: Vocabulary, length: int, keywords: Sequence[str]) -> None:
        """Raises UserError if no text of `length` tokens can meet it. `keywords` are the task's."""

    def build(self, engine: Engine, keywords: Sequence[str]) -> "Constraint":
        """What a method is given. One that needs the model returns a copy, so that it never keeps a model alive."""
        return self

    def capabilities(self) -> frozenset[Capability] | None:
        """None if only what it builds can tell."""
        return capabilities(self)

    def asks_for(self, keywords: Sequence[str]) -> Sequence[str]:
        """The words that it wants written, given the task's."""
        return ()

    def statement(self, prompt: str, keywords: Sequence[str]) -> str:
        """The rule in words, as a sentence for a chat model. Empty if it has none, or if `prompt` says it already."""
        return ""

    def measure(self, chain: Chain, text: str) -> Measurement | None:
        """What it finds in a finished text. `text` lacks the one space that sets it off from its prompt."""
        return None

    def measure_draft(self, draft: Drafts) -> Measurement | None:
        """`measure`, for a batch of one text. A constraint that reads tokens overrides this instead."""
        (chain,) = draft.chains
        return self.measure(chain, draft.texts[0].removeprefix(" "))

    def parse(self, chain: Chain, text: str) -> Any:
        """The value that a text which keeps it stands for. None if it gives texts no such meaning."""
        return None

    def shown_tools(self) -> list[dict[str, Any]]:
        """The definitions that the chat template shows the model."""
        return []

    def adapt(self, other: "Constraint") -> "Constraint":
        """Another part of the same combination, as it must be beside this one. Both are built."""
        return other

    def with_leaves(self, change: Callable[["Constraint"], "Constraint"]) -> "Constraint":
        """With `change` made to each of its parts."""
        return change(self)

    def preset_facts(self) -> Facts | None:
        """What picks the presets that it brings to a Python call. A plain rule brings none."""
        if self.kind in shipped("constraint"):
            return (
                Facts(task=self.kind, constraint=self.kind)
                if self.kind in shipped("task")
                else Facts(constraint=self.kind)
            )
        return None if self.hard else Facts(constraint=self.kind)

    def with_presets(self, method: str | None = None, **situation: Any) -> "Constraint":
        """With a default for each setting that its maker was not given. `situation` has fields of `Facts`."""
        return self

    def readers(self) -> list[Reader]:
        """One for each model that reads the text."""
        return []

    def checkpoints(self) -> list[Checkpoint]:
        return [reader.checkpoint for leaf in self.leaves() for reader in leaf.readers()]

    def leaves(self) -> list["Constraint"]:
        return [self]

    def leaves_for(self, chain: Chain) -> list["Constraint"]:
        """The parts that hold for this chain. They differ from `leaves` where each prompt has rules of its own."""
        return [self]

    def __and__(self, other: "Constraint") -> "Combination":
        """Both at once."""
        return Combination.of([*with_kind(self).leaves(), *with_kind(other).leaves()])


@dataclass
class Combination(Fingerprinted, Constraint):
    kind: str = "combined"
    weight: float = 1.0
    parts: dict[str, Any] = field(default_factory=dict)  # constraints, by name

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.parts, "constraint.parts is empty.")

    @classmethod
    def of(cls, parts: Sequence[Constraint]) -> "Combination":
        return cls(parts={f"{part.kind}{number}": part for number, part in enumerate(parts, start=1)})

    def stands_for(self) -> dict[str, Any]:
        return {"weight": None} if self.weight == 1 else {}

    def leaves(self) -> list[Constraint]:
        return [leaf for part in self.parts.values() for leaf in part.leaves()]

    def leaves_for(self, chain: Chain) -> list[Constraint]:
        return [leaf for part in self.parts.values() for leaf in part.leaves_for(chain)]

    def without(self, is_unwanted: Callable[[Constraint], bool]) -> Constraint:
        """The other parts, as if those had never been added."""
        kept = {name: part for name, part in self.parts.items() if not is_unwanted(part)}
        if len(kept) == len(self.parts):
            return self
        if len(kept) < 2:
            return next(iter(kept.values()), Unconstrained())
        shares = [(share, part) for share, part in self.shares if not is_unwanted(part)]
        rest, total = Combination(self.kind, self.weight, kept), sum(share for share, _ in shares)
        rest.shares, rest.checks_prefixes = [(share / total, part) for share, part in shares], self.checks_prefixes
        return rest

    def build(self, engine: Engine, keywords: Sequence[str]) -> Constraint:
        parts = {name: part.build(engine, keywords) for name, part in self.parts.items()}
        for name, built in list(parts.items()):
            parts |= {other: part.with_leaves(built.adapt) for other, part in parts.items() if other != name}
        return self._with_parts(parts)

    def adapt(self, other: Constraint) -> Constraint:
        return reduce(lambda adapted, part: part.adapt(adapted), self.parts.values(), other)

    def with_leaves(self, change: Callable[[Constraint], Constraint]) -> Constraint:
        return self._with_parts({name: part.with_leaves(change) for name, part in self.parts.items()})

    def _with_parts(self, parts: dict[str, Constraint]) -> "Combination":
        """Each keeps the share of the part whose place it takes."""
        changed = copy.copy(self)
        changed.parts = parts
        changed.shares = list(zip((share for share, _ in self.shares), parts.values(), strict=True))
        changed.checks_prefixes = any(part.checks_prefixes for part in parts.values())
        return changed

    @cached_property
    def shares(self) -> list[tuple[float, Constraint]]:
        total = sum(part.weight for part in self.parts.values())
        return [(part.weight / total, part) for part in self.parts.values()]

    @property
    def hard(self) -> bool:  # type: ignore[override]
        return any(part.hard for _, part in self.shares)

    def attainment(self, drafts: Drafts) -> Tensor:
        return torch.stack([share * part.attainment(drafts) for share, part in self.shares]).sum(0)

    def score(self, drafts: Drafts) -> Tensor:
        """The weighted mean of the parts, plus 1 for a text that meets every hard one."""
        attainment = self.attainment(drafts)
        met = [part.satisfied(drafts) for _, part in self.shares if part.hard]
        return attainment + (torch.stack(met).all(0) if met else 0)

    def satisfied(self, drafts: Drafts) -> Tensor:
        return torch.stack([part.satisfied(drafts) for _, part in self.shares]).all(0)

    def achieved(self, drafts: Drafts) -> Tensor:
        return torch.stack([part.achieved(drafts) for _, part in self.shares]).all(0)

    def gradient(self, drafts: Drafts, candidates: Candidates, step: int) -> Tensor:
        """Each part's has unit deviation within a chain, whatever the scale of its score."""
        terms = []
        for share, part in self.shares:
            gradient = cast(Gradient, part).gradient(drafts, candidates, step)
            gradient = gradient / gradient.flatten(1).std(1).clamp_min(1e-12)[:, None, None]
            if part.hard:  # once met, all that is left of its gradient is noise, scaled up
                gradient = gradient * ~part.satisfied(drafts)[:, None, None]
            terms.append(share * gradient)
        return torch.stack(terms).sum(0)

    @cached_property
    def leaning(self) -> Tensor | None:
        known = [share * part.leaning for share, part in self.shares if part.leaning is not None]
        if not known:
            return None
        total = torch.stack(known).sum(0)
        return total / total.std().clamp_min(1e-12)

    def rules_out(self, drafts: Drafts) -> Tensor:
        return torch.stack([part.rules_out(drafts) for _, part in self.shares]).any(0)

    def required_words(self, chain: Chain) -> list[tuple[str, ...]]:
        return [group for _, part in self.shares for group in part.required_words(chain)]

    @property
    def anchors(self) -> list[int]:
        return [token for _, part in self.shares for token in part.anchors]

    def wanted(self, drafts: Drafts) -> Tensor:
        return torch.cat([part.wanted(drafts) for _, part in self.shares], dim=-1)

    def arrange(self, drafts: Drafts, bias: Tensor) -> Tensor:
        for _, part in self.shares:
            bias = part.arrange(drafts, bias)
        return bias


@dataclass
class Unconstrained(Fingerprinted, Constraint):
    """What a method is given where there is no constraint. Every text meets it."""

    kind: str = "none"

    hard = True

    def satisfied(self, drafts: Drafts) -> Tensor:
        return torch.ones_like(drafts.tokens[:, 0], dtype=torch.bool)

    def score(self, drafts: Drafts) -> Tensor:
        return self.satisfied(drafts).float()

    def leaves_for(self, chain: Chain) -> list[Constraint]:
        return []


@dataclass
class ConstraintSpec(Fingerprinted, Constraint):
    """Settings that score nothing themselves: `build` returns a constraint of another class."""

    kind: str = "custom"
    weight: float = 1.0

    builds: ClassVar[type[Constraint] | None] = None  # stated, a method that does not fit is refused before loading

    @abstractmethod
    def build(self, engine: Engine, keywords: Sequence[str]) -> Constraint: ...

    def score(self, drafts: Drafts) -> Tensor:
        raise TypeError(f"Build {type(self).__name__} first.")

    satisfied = score

    def capabilities(self) -> frozenset[Capability] | None:
        return None if self.builds is None else capabilities(self.builds)


@dataclass
class Ready(ConstraintSpec):
    """Gives a kind and a weight to a constraint that has none. Its own attributes may then mean what they like."""

    constraint: Any = None

    def stands_for(self) -> dict[str, Any]:
        return {"constraint": LEFT_OUT, "own": self.constraint}  # as stored runs' ids call it

    def build(self, engine: Engine, keywords: Sequence[str]) -> Constraint:
        return self.constraint

    def capabilities(self) -> frozenset[Capability]:
        return capabilities(self.constraint)

    def statement(self, prompt: str, keywords: Sequence[str]) -> str:
        return self.constraint.statement(prompt, keywords)

    def preset_facts(self) -> Facts | None:
        return None if self.constraint.hard else Facts(constraint=self.kind)


def with_kind(constraint: object) -> Constraint:
    require(
        isinstance(constraint, Constraint),
        f"{constraint!r:.60} is no constraint. Make one with dabexp.constraints: classifier, keywords or function.",
    )
    given = cast(Constraint, constraint)
    return given if given.kind else Ready(type(given).__name__, constraint=given)
