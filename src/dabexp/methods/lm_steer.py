"""LM-Steer (Han et al., 2024): sampling through a learned linear change of the output embeddings."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from dabexp.constraints import Constraint
from dabexp.engine import Chains, Engine
from dabexp.errors import require_range
from dabexp.methods import Listing, Samples
from dabexp.methods.common.samplers import sampler
from dabexp.methods.common.steers import SteeredMethod, Steers


@dataclass(kw_only=True)
class LMSteer(SteeredMethod):
    value: float = 5.0  # of the attribute; training saw 1
    domain: float = 1.0  # of the steer that imitates the training texts, whatever their label

    listing: ClassVar[Listing] = Listing(
        title="LM-Steer",
        order=50,
        colour="#009e73",
        marker="D",
        about="It samples once, with a learned map that shifts the model's last hidden state to the target.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("method.value", self.value, 0)

    def generate(self, engine: Engine, constraint: Constraint, chains: Chains) -> Samples:
        draw = sampler(chains, 0, self.temperature, self.top_k, self.top_p, self.min_p)
        return Samples.of(engine.decode(chains, draw, self._steered, penalised=False), constraint)

    def prepare(self, engine: Engine, constraint: Constraint) -> None:
        super().prepare(engine, constraint)
        steers = Steers.load(self.source.folder(engine.device), engine.device)
        sign = 1 if self._label != self._avoid else -1
        self._steered = partial(steers, attribute=sign * self.value, domain=self.domain)
