"""The interface of a method: what it is given, what it returns, and how it is shown."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

import torch
from torch import Tensor

from dabexp.checkpoints import Checkpoint
from dabexp.constraints import Capability, Constraint
from dabexp.constraints.occurrences import Forbidden
from dabexp.constraints.protocols import capabilities
from dabexp.engine import Chains, Drafts, Engine
from dabexp.engine.probes import passes_gradients
from dabexp.engine.vocabulary import Vocabulary
from dabexp.engine.weights import is_recurrent
from dabexp.errors import UnsupportedError, require_choice
from dabexp.fingerprint import Fingerprinted


@dataclass(frozen=True)
class Listing:
    title: str | None = None  # its proper name
    order: int = 1000  # its place among a table's rows
    colour: str | None = None
    is_reference: bool = False  # whether the other rows are compared with it, unless the user says otherwise
    tallies: dict[str, str] = field(default_factory=dict)  # a note for an entry of `Samples.counts`, per sample
    about: str = ""  # what it does, in one plain sentence
    marker: str | None = None  # in plots, as Matplotlib names it


@dataclass(frozen=True)
class Step:
    rows: Tensor  # [active], the chains that took it
    tokens: Tensor  # [active, length]
    scores: Tensor  # [active]
    bias: Tensor | None  # [active, length]
    numbers: Tensor  # [active], which step of its chain it is, from 1


class Samples:
    """Each chain's best text so far, and the steps that led to it."""

    def __init__(self, chains: Chains, length: int) -> None:
        self.tokens = torch.zeros(len(chains), length, dtype=torch.long, device=chains.device)
        self.scores = torch.full((len(chains),), -torch.inf, device=chains.device)
        self.steps = torch.zeros(len(chains), dtype=torch.long, device=chains.device)
        self.history: list[Step] = []
        self.counts: dict[str, int] = {}  # a method's tallies; run.json holds their sums
        # For each chain: the spans of characters in `Drafts.texts` where a rule overrode the model.
        self.forced: list[list[tuple[int, int]]] = [[] for _ in chains]
        # For each chain: whether the limit on tokens shaped its text, even though that ends in an end token.
        self.truncated: list[bool] = [False] * len(chains)
        # For each chain: the tokens drawn in all, kept or dropped. If it is None, they are counted from `history`.
        self.drawn: list[int] | None = None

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
        number: int | None = None,
    ) -> None:
        """Records a step of `rows` (default: all). A text is kept where it `improves`, or where `keep` says.

        `number` is that of the step, for a method that does not offer every one.
        """
        rows = torch.arange(len(tokens), device=tokens.device) if rows is None else rows
        scores = scores.float()
        keep = self.improves(scores, rows) if keep is None else keep
        self.tokens[rows] = torch.where(keep[:, None], tokens, self.tokens[rows])
        self.scores[rows] = torch.where(keep, scores, self.scores[rows])
        self.steps[rows] += 1 if number is None else number - self.steps[rows]
        self.history.append(Step(rows, tokens, scores, bias, self.steps[rows]))

    def improves(self, scores: Tensor, rows: Tensor) -> Tensor:  # [active] each -> the same, bool
        """Whether each score is strictly better than its chain's best. A first one is, and NaN is worse than any."""
        best = self.scores[rows]
        return (scores > best) | (best.isnan() & ~scores.isnan()) | (self.steps[rows] == 0)


# (the model, the recipe, its training and held-out examples, the folder to fill, the device, the seed) -> scores
Fit = Callable[[Checkpoint, Any, Any, Path, torch.device, int], dict[str, float]]


@dataclass(frozen=True)
class Trained:
    """What is known of it before it is loaded, or even trained."""

    name: str
    revision: str
    labels: list[str]
    folder: Callable[[torch.device], Path]  # trains it first, if need be

    @property
    def checkpoint(self) -> Checkpoint:
        """For `Method.stands_for`."""
        return Checkpoint(self.name, "", self.revision, local=True)


class Trainer(Protocol):
    def __call__(self, recipe: Mapping[str, Any], model: Checkpoint, fit: Fit | None = None) -> Trained:
        """`recipe` is as for `dabexp train`. `fit` takes the place of the trainer of its `kind`."""


@dataclass(kw_only=True)
class Method(Fingerprinted, ABC):
    name: str = "method"
    logit_scale: str = "centred"

    version: ClassVar[int] = 1  # part of a run's id: raise it when equal settings give other text
    listing: ClassVar[Listing] = Listing()  # a subclass does not inherit it
    needs: ClassVar[tuple[str, ...]] = ()  # each part of the constraint must have one of these: see `Capability`
    # Of the model. `logits` are those of rows that fork, which any back end gives. The rest need `engine.lm`.
    uses: ClassVar[Literal["logits", "embeddings", "states", "gradients"]] = "logits"
    combines: ClassVar[bool] = True  # whether it serves several constraints at once
    obeys_banned_words: ClassVar[bool] = True  # it does if its text comes from `Engine.decode`
    # Whether it keeps each chain's rules itself, banned words too, by `Constraint.leaves_for`. If not, the engine
    # keeps out the constraint's banned words, and the method is given the other parts.
    keeps_rules: ClassVar[bool] = False
    samples_as_model: ClassVar[bool] = False  # whether a chat model's generation_config sets its default sampling
    # When the model reads the shipped cue, and a chat model the rules in words, although no cue is stated.
    cued: ClassVar[Literal["never", "in_chat", "always"]] = "never"
    mixes_keywords: ClassVar[bool] = False  # whether a batch's prompts may differ in them: it reads no anchors
    tempers_text: ClassVar[bool] = True  # whether its `temperature`, if it has one, is that of the next token
    why_not: ClassVar[str] = ""  # said of a constraint that does not fit

    @abstractmethod
    def generate(self, engine: Engine, constraint: Constraint, chains: Chains) -> Samples:
        """One sample for each chain. Take all noise from `chains`, and the batch will change nothing."""

    def objection(self, constraint: Constraint, built: Constraint | None = None) -> str | None:
        """Why it cannot serve this one. A constraint that does not state what it builds passes until it is `built`."""
        leaves, parts, needed = constraint.leaves(), built.leaves() if built else [], self.needed()
        for name in needed:
            require_choice(f"{self.called}: needs", name, Capability)
        if leaves != [constraint] and not self.combines:
            return self.why_not or "It serves one constraint at a time."
        for number, leaf in enumerate(leaves if needed else []):
            if self.keeps_rules and isinstance(leaf, Forbidden) and len(leaves) > 1:
                continue  # its matcher keeps the ban, which asks nothing else of the method
            has = capabilities(parts[number] if len(parts) == len(leaves) else built) if built else leaf.capabilities()
            if has is not None and has.isdisjoint(needed) and not (leaf.kind == "classifier" and "label" in needed):
                wanted = " or ".join(name.replace("_", " ") for name in needed)
                return f"It needs the constraint's {wanted}, which {leaf.kind} lacks. {self.why_not}".strip()
        return None

    def stream(self, engine: Engine, constraint: Constraint, chains: Chains) -> Generator[list[str], None, Samples]:
        """As `generate`. On the way it may yield each chain's text so far, if it will never take that back."""
        yield from ()
        return self.generate(engine, constraint, chains)

    @property
    def called(self) -> str:
        """In messages: as it was chosen, by name or by class."""
        return type(self).__name__ if self.name == Method.name else f"method={self.name}"

    def needed(self) -> tuple[str, ...]:
        """`needs`, for a method whose settings decide it."""
        return self.needs

    def model_input(self, prompt: str, keywords: Sequence[str]) -> str:
        """What the language model reads in the prompt's place."""
        return prompt

    def order(self, trainer: Trainer, model: Checkpoint) -> None:
        """Asks for what must be trained for this model. The trainer does it when it is first used, and caches it."""

    def check(self, vocabulary: Vocabulary, constraint: Constraint) -> None:
        """Raises UnsupportedError for a model that it cannot serve. No weights have loaded yet."""
        if self.uses in ("states", "gradients") and is_recurrent(vocabulary.checkpoint):
            name = vocabulary.checkpoint.name
            raise UnsupportedError(f"{self.called} needs attention layers only, and {name} has others.")

    def prepare(self, engine: Engine, constraint: Constraint) -> None:
        """Work done once for a run, before its clock starts."""
        if self.uses in ("states", "gradients") and not engine.cached:
            raise UnsupportedError(
                f"{self.called} needs logits that follow from cached keys and values and a linear head. "
                f"Those of {engine.vocabulary.checkpoint.name} do not."
            )
        if self.uses == "gradients" and not passes_gradients(engine.lm):
            raise UnsupportedError(f"{self.called} needs gradients, which the layers of this model do not pass back.")

    def checkpoints(self) -> list[Checkpoint]:
        """Further models that it loads, for `dabexp fetch`."""
        return []

    def notes(self) -> list[str]:
        """Footnotes to its row in a table."""
        return []

    def passes(self) -> tuple[float, float]:
        """At most how often a token goes through the model and the classifier, either way. For `dry_run`."""
        return 1, 1

    def rows_per_chain(self, keywords: int) -> int:
        """At most how many texts it writes side by side for one sample. It decides `batch_size=auto`."""
        return 1

    def bytes_per_token(self, engine: Engine) -> int:
        """Memory for one token of one chain, beyond the cache. It decides `batch_size=auto`."""
        return 0
