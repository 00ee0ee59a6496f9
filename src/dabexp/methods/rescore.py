"""FUDGE (Yang and Klein, 2021), RAD (Deng and Raffel, 2023) and ARGS (Khanov et al., 2024).

Each draws among the model's top tokens, from the logit plus `weight` times a link of the text's score with that token.
As in RAD, the temperature divides that sum.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import torch
import yaml
from torch import Tensor

from dabexp.checkpoints import Checkpoint, locate
from dabexp.constraints import Constraint
from dabexp.constraints.classifier import Classification
from dabexp.engine import Chains, Drafts, Engine, NextLogits
from dabexp.engine.vocabulary import Vocabulary
from dabexp.errors import UserError, require_choice, require_range
from dabexp.methods import Listing, Method, Samples
from dabexp.methods.common.samplers import check_sampling, likeliest

CEILINGS = {"log_sigmoid": 0.0, "sigmoid": 1.0, "identity": torch.inf}  # the most that each link can give


@dataclass(kw_only=True)
class Rescore(Method):
    weight: float = 10.0
    link: str = "sigmoid"  # RAD; log_sigmoid is FUDGE, and identity is ARGS
    top_k: int = 20
    temperature: float = 1.0
    min_p: float | None = None  # no token is drawn under this share of the probability of the likeliest
    guide: str | None = None  # a classifier of unfinished texts, asked in place of the constraint's: same labels

    version: ClassVar[int] = 2
    mixes_keywords: ClassVar[bool] = True
    listing: ClassVar[Listing] = Listing(
        "Rescoring",
        42,
        "#882255",
        marker="<",
        about="FUDGE, RAD or ARGS: it scores the text with each likely next token, and draws by logit plus score.",
    )

    def __post_init__(self) -> None:
        check_sampling(self.temperature, self.top_k, 1.0, self.min_p)
        require_range("method.weight", self.weight, 0)
        require_choice("method.link", self.link, CEILINGS)
        self._notes: list[str] = []
        self._guide: Constraint | None = None

    def generate(self, engine: Engine, constraint: Constraint, chains: Chains) -> Samples:
        written = torch.zeros(len(chains), 0, dtype=torch.long, device=engine.device)

        def choose(position: int, logits: NextLogits) -> Tensor:
            nonlocal written
            values, ids = likeliest(logits, self.top_k, self.min_p, self.temperature)
            noisy = values + chains.gumbel(ids, "sample", 0, position)
            noisy, order = noisy.masked_fill(engine.ends(written).any(1, keepdim=True), -torch.inf).sort(
                1, descending=True
            )
            tokens = self._winners(self._guide or constraint, Drafts(chains, written), noisy, ids.gather(1, order))
            written = torch.cat([written, tokens[:, None]], dim=1)
            return tokens

        return Samples.of(engine.decode(chains, choose), constraint)

    def _winners(self, constraint: Constraint, drafts: Drafts, noisy: Tensor, ids: Tensor) -> Tensor:
        """The token with the highest total in each row. `noisy` [rows, k] is the noisy logits of `ids`, highest first.

        Candidates are scored in blocks that double. One that would lose even with the link's ceiling is not scored.
        """
        totals = torch.full_like(noisy, -torch.inf)
        weight = self.weight / self.temperature
        start = 0
        while weight and start < ids.shape[1]:
            end = 2 * start + 1
            upper_bounds = noisy[:, start:end] + weight * CEILINGS[self.link]
            rows, ranks = (upper_bounds > totals.amax(1, keepdim=True)).nonzero().T
            if not len(rows):
                break
            ranks = ranks + start
            links = self._linked(constraint, drafts.select(rows).extended(ids[rows, ranks, None]))
            totals[rows, ranks] = noisy[rows, ranks] + weight * links.nan_to_num(-1e9)
            start = end
        return ids.gather(1, totals.argmax(1, keepdim=True))[:, 0]

    def _linked(self, constraint: Constraint, drafts: Drafts) -> Tensor:  # -> [rows]
        if self.link == "identity":
            return constraint.score(drafts)
        attainment = constraint.attainment(drafts)
        return attainment if self.link == "sigmoid" else attainment.clamp_min(1e-12).log()

    def check(self, vocabulary: Vocabulary, constraint: Constraint) -> None:
        scorer = self._scorer(constraint)
        whose = f"its own classifier, {self.guide}," if self.guide else "its classifier"
        self._notes = [
            f"{whose} was trained on {texts}."
            for checkpoint in scorer.checkpoints()
            for texts in _trained_on(checkpoint)
        ]

    def prepare(self, engine: Engine, constraint: Constraint) -> None:
        self._guide = self._scorer(constraint).build(engine, ()) if self.guide else None

    def _scorer(self, constraint: Constraint) -> Constraint:
        if not self.guide:
            return constraint
        if not isinstance(constraint, Classification):
            raise UserError(f"method.guide stands in for one classifier, and the constraint is {constraint.kind}.")
        guide = replace(constraint, name=self.guide)
        try:
            guide.readout  # noqa: B018
        except UserError as error:
            raise UserError(f"method.guide={self.guide} cannot stand in for the constraint. {error}") from None
        return guide

    def checkpoints(self) -> list[Checkpoint]:
        return [locate(self.guide)] if self.guide else []

    def stands_for(self) -> dict[str, Any]:
        return {"guide": locate(self.guide)} if self.guide else {}

    def notes(self) -> list[str]:
        return self._notes

    def passes(self) -> tuple[float, float]:
        return 1, 10 * self.top_k  # a token is read again with each later one: ten times, at 20 tokens


def _trained_on(checkpoint: Checkpoint) -> list[str]:
    """FUDGE and RAD train their classifiers on unfinished texts. An adapter's recipe tells whether it was."""
    path = Path(checkpoint.source, "recipe.yaml")
    if not (checkpoint.local and path.exists()):
        return []
    cut = yaml.safe_load(path.read_bytes())["recipe"]["data"].get("cut")
    return ["texts cut at random" if cut else "whole texts"]
