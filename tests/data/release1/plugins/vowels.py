from dataclasses import dataclass
from typing import ClassVar

import torch

from dabexp.constraints import Constraint
from dabexp.constraints.specs import ConstraintSpec
from dabexp.methods import Method, Samples
from dabexp.methods.biased_decoding import decode_with_bias


class Vowels(Constraint):
    def __init__(self, engine, letter):
        self.counts = torch.tensor([float(piece.count(letter)) for piece in engine.vocabulary.pieces])

    def score(self, drafts):
        return self.counts[drafts.tokens].sum(1)

    def satisfied(self, drafts):
        return super().attainment(drafts) > 0.999

    def gradient(self, drafts, candidates, step):
        return self.counts[candidates.ids]


@dataclass
class VowelSpec(ConstraintSpec):
    source: str = "e"

    def build(self, engine, keywords):
        return Vowels(engine, self.source)

    def identity(self):
        return super().identity() | {"edition": 1}


@dataclass(kw_only=True)
class TwoSteps(Method):
    supports: ClassVar[tuple[str, ...]] = (*Method.supports[:1], "custom")
    why_not: ClassVar[str] = "It knows no words."

    def generate(self, engine, constraint, chains):
        assert constraint.leaning is None or not constraint.hard
        drafts, candidates = decode_with_bias(engine, chains, None, [], 9, constraint.anchors)
        bias = constraint.arrange(drafts, chains.draw(constraint.gradient(drafts, candidates, 0), candidates.ids))
        samples = Samples.of(decode_with_bias(engine, chains, bias, [2.0] * engine.length, 9)[0], constraint)
        samples.counts["spellings"] = len(constraint.spellings)
        return samples
