"""What a constraint can offer beyond `score` and `satisfied`. It has a protocol by defining that one's members."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor

from dabexp.engine import Chain, Drafts


class Capability(StrEnum):
    """A protocol, as a method's `needs` names it."""

    GRADIENT = "gradient"
    SURROGATE = "surrogate"
    EMBEDDING_GRADIENT = "embedding_gradient"
    LEANING = "leaning"
    ANCHORS = "anchors"
    SPELLINGS = "spellings"
    REQUIRED_WORDS = "required_words"
    LABEL = "label"  # it asks for a class, which something can be trained for beforehand


@dataclass(frozen=True)
class Candidates:
    """The tokens that may be proposed at each position."""

    ids: Tensor  # [rows, length, k]; a constraint's anchors come last
    log_probabilities: Tensor | None = None  # the same shape, under the biased scores; only with anchors


@dataclass(frozen=True)
class Measurement:
    """What a rule found in a text, beside what it asks for."""

    value: Any  # such as 157
    target: Any  # such as (0, 160)
    summary: str  # such as "157 characters, of at most 160"


@runtime_checkable
class Gradient(Protocol):
    def gradient(self, drafts: Drafts, candidates: Candidates, step: int) -> Tensor:  # -> [rows, length, k]
        """The slope of the score in each candidate's one-hot entry."""


@runtime_checkable
class Surrogate(Protocol):
    def surrogate(self, drafts: Drafts, logits: Tensor, step: int) -> Tensor:  # [rows, length, vocabulary] -> [rows]
        """Higher is better, and differentiable in the logits from which `drafts` were chosen."""


@runtime_checkable
class EmbeddingGradient(Protocol):
    def embedding_gradient(self, drafts: Drafts) -> Tensor:  # -> [rows, length, width]
        """The slope of the score in each token's row of the constraint's own `table` [vocabulary, width]."""


@runtime_checkable
class Range(Protocol):
    between: Sequence[float] | None  # the probabilities that it aims at, if it does not ask for the most

    def overshoots(self, drafts: Drafts) -> Tensor:  # -> [rows], bool
        """Whether less would be better."""


# These have an empty answer, which every constraint inherits. So a method can use whatever is there.


class Leaning:
    @property
    def leaning(self) -> Tensor | None:  # [vocabulary]
        """What each token does for the score in any text, in standard deviations."""
        return None


class RequiredWords:
    def required_words(self, chain: Chain) -> list[tuple[str, ...]]:
        """Groups of words or phrases. The chain's text must hold one of each group."""
        return []


class PrefixCheck:
    checks_prefixes: bool = False  # whether `rules_out` has anything to say

    def rules_out(self, drafts: Drafts) -> Tensor:  # -> [rows], bool
        """Whether each unfinished text has failed, however it goes on."""
        return torch.zeros_like(drafts.tokens[:, 0], dtype=torch.bool)


class Anchors:
    """How the paper's methods place words."""

    spellings: Sequence[list[int]] = ()  # the tokens of each word that it asks for

    @property
    def anchors(self) -> list[int]:
        """Tokens that are always candidates."""
        return []

    def wanted(self, drafts: Drafts) -> Tensor:  # -> [rows, length, anchors], bool
        """Where an anchor could still gain something."""
        return drafts.tokens.new_ones(*drafts.tokens.shape, len(self.anchors)).bool()

    def arrange(self, drafts: Drafts, bias: Tensor) -> Tensor:  # [rows, length] -> the same
        """Puts in what independent draws cannot, such as the order of a phrase."""
        return bias


def capabilities(constraint: object) -> frozenset[Capability]:
    """Of a constraint, or of its class. An inherited empty answer counts for none, and nor does a setting `label`."""
    owners = constraint.__mro__ if isinstance(constraint, type) else (constraint, *type(constraint).__mro__)
    members = {name for owner in owners if owner.__module__ != __name__ for name in vars(owner)}
    return frozenset(capability for capability in Capability if capability in members) - {Capability.LABEL}
