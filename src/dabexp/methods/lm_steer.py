"""LM-Steer (Han et al., 2024): sampling through a learned linear change of the output embeddings."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from dabexp.constraints import Constraint
from dabexp.constraints.specs import ClassifierSpec, ConstraintSpec
from dabexp.engine import Chains, Engine
from dabexp.engine.loading import load_config
from dabexp.engine.vocabulary import Vocabulary
from dabexp.errors import UnsupportedError, require, require_range
from dabexp.methods.base import Method, Samples
from dabexp.methods.sampling import check_sampling, sampler
from dabexp.methods.steers import Steers, SteerSource, stored_steer


@dataclass(kw_only=True)
class LMSteer(Method):
    value: float = 5.0  # of the attribute; training saw 1
    domain: float = 1.0  # of the steer that imitates the training texts, whatever their label
    label: str | None = None  # the steer's label to move toward
    steer: str | None = None  # a folder; without one, the runner sets `source` from `recipe`
    recipe: dict[str, Any] | None = None
    temperature: float = 1.0
    top_k: int | None = 50
    top_p: float = 0.9

    supports: ClassVar[tuple[str, ...]] = ("classifier",)
    why_not: ClassVar[str] = "A steer is trained beforehand for one attribute, and cannot ask for given words."

    def __post_init__(self) -> None:
        require_range("method.value", self.value, 0)
        check_sampling(self.temperature, self.top_k, self.top_p)
        self.source: SteerSource

    def generate(self, engine: Engine, constraint: Constraint, chains: Chains) -> Samples:
        draw = sampler(chains, 0, self.temperature, self.top_k, self.top_p)
        return Samples.of(engine.decode(chains, draw, self._steered, penalised=False), constraint)

    def check(self, vocabulary: Vocabulary, constraint: ConstraintSpec) -> None:
        if self.steer is not None:
            width = load_config(vocabulary.checkpoint).get_text_config().hidden_size
            self.source = stored_steer(self.steer, vocabulary.checkpoint, width)
        labels = [label.casefold() for label in self.source.labels]
        require(
            str(self.label).casefold() in labels,
            f"method.label={self.label} is not a label of the steer {self.source.name}. Give {' or '.join(labels)}.",
        )
        avoid = isinstance(constraint, ClassifierSpec) and constraint.avoid
        self._sign = 1 if labels.index(str(self.label).casefold()) != avoid else -1

    def prepare(self, engine: Engine, constraint: ConstraintSpec) -> None:
        if not engine.cached:
            raise UnsupportedError(
                f"method=lm_steer needs a plain attention model, which {engine.lm.checkpoint.name} is not."
            )
        steers = Steers.load(self.source.folder(engine.device), engine.device)
        self._steered = partial(steers, attribute=self._sign * self.value, domain=self.domain)

    def identity(self) -> dict[str, Any]:
        steer = {"source": self.source.name, "revision": self.source.revision}
        return super().identity() | {"steer": steer, "recipe": None}
