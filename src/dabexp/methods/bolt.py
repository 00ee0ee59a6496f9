"""BOLT (Liu, Khalifa and Wang, 2023): biases on the logits, tuned by gradient through a greedy rollout."""

from dataclasses import dataclass
from typing import Any, ClassVar, cast

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, softplus

from dabexp.constraints import Capability, Constraint
from dabexp.constraints.protocols import Surrogate
from dabexp.engine import Chains, Drafts, Engine
from dabexp.engine.language_model import LanguageModel
from dabexp.engine.logits import penalise_
from dabexp.errors import require_choice, require_positive, require_range
from dabexp.methods import Listing, Samples
from dabexp.methods.common.relaxed import PAPER_BATCH, RelaxedMethod

STEP_NOISE_MEAN, STEP_NOISE_STD = 0.01, 0.01  # of the noise that the released code adds to the biases at each step


@dataclass(kw_only=True)
class BOLT(RelaxedMethod):
    steps: int = 8
    rate: float = 0.025
    initial_noise: float = 0.5
    gains: str = "learned"  # shared by a prompt's samples; or fixed and `increasing`
    loss: str = "cross_entropy"  # of the surrogate as a logit; or `linear`
    constraint_weight: float = 1.0
    fluency_weight: float = 0.1
    clear_gradients: bool = False  # the released code lets them add up
    stop_loss: float | None = None

    listing: ClassVar[Listing] = Listing(
        title="BOLT",
        order=80,
        colour="#d55e00",
        marker="P",
        about="It tunes a bias on each position's logits by gradient descent, decoding again at each step.",
    )
    needs: ClassVar = (Capability.SURROGATE,)
    vocabulary_rows: ClassVar[int] = 9

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive("method.rate", self.rate)
        require_choice("method.gains", self.gains, ["learned", "increasing"])
        require_choice("method.loss", self.loss, ["cross_entropy", "linear"])
        for key in ("initial_noise", "constraint_weight", "fluency_weight"):
            require_range(f"method.{key}", getattr(self, key), 0)

    @torch.enable_grad()
    def generate(self, engine: Engine, constraint: Constraint, chains: Chains) -> Samples:
        samples, device = Samples(chains, engine.length), engine.device
        unit = torch.tensor([chain.unit for chain in chains]).unique(return_inverse=True)[1].to(device)  # [rows]
        shape, learned = (engine.length, engine.lm.table.shape[1]), self.gains == "learned"
        biases = (self.initial_noise * chains.normal(shape, "bolt")).requires_grad_()  # [rows, length, width]
        gains = self._first_gains(engine.length).to(device).repeat(int(unit.max()) + 1, 1)  # [units, length]
        optimiser = LegacyAdamW([biases, gains.requires_grad_()] if learned else [biases], self.rate)
        rows, done = torch.arange(len(chains), device=device), torch.zeros_like(unit, dtype=torch.bool)
        for step in engine.steps(self.steps):
            last = step + 1 == self.steps
            with torch.set_grad_enabled(not last):
                drafts, scores, fluency = rollout(engine, chains.select(rows), (gains[unit, :, None] * biases)[rows])
            if not last:
                surrogate = cast(Surrogate, constraint).surrogate(drafts, scores, step)
                energy = self.constraint_weight * self._loss(surrogate)
                ((energy + self.fluency_weight * fluency).sum() / PAPER_BATCH).backward()
            samples.offer(drafts.tokens, constraint.score(drafts), rows)
            done[rows] |= constraint.satisfied(drafts)
            if self.stop_loss is not None:
                done |= self._loss(samples.scores) < self.stop_loss
            # Chains that share gains stop together.
            rows = (torch.isin(unit, unit[~done]) if learned else ~done).nonzero()[:, 0]
            if last or not len(rows):
                break
            optimiser.step(self.clear_gradients)
            biases.data += STEP_NOISE_MEAN + STEP_NOISE_STD * chains.normal(shape, "bolt", step)
        return samples

    def _first_gains(self, length: int) -> Tensor:  # -> [length]
        return torch.ones(length) if self.gains == "learned" else torch.arange(length) / length

    def _loss(self, score: Tensor) -> Tensor:
        return softplus(-score) if self.loss == "cross_entropy" else -score


def rollout(engine: Engine, chains: Chains, biases: Tensor) -> tuple[Drafts, Tensor, Tensor]:
    """The texts, their biased scores [rows, length, vocabulary], and the fluency loss [rows].

    The released code rereads the text for its fluency. That would give the same values and gradients as this.
    """
    decoder, seen = engine.embedding_decoder(chains), engine.prompt_tokens(chains)
    hidden, all_scores, losses = decoder.first, [], []
    for position, shift in enumerate(engine.lm.similarities(biases).unbind(1)):
        logits = engine.logits(hidden)
        with torch.no_grad():  # the penalty and the bans change the scores, and pass no gradient
            allowed = engine.ban_(penalise_(logits.clone(), seen, engine.decoding.repetition_penalty), position)
            rules = engine.follow_text_(allowed, seen, position) - logits
        scores = logits + rules + shift
        tokens = scores.argmax(-1)
        seen = torch.cat([seen, tokens[:, None]], dim=1)
        all_scores.append(scores)
        losses.append(cross_entropy(logits, tokens, reduction="none"))
        if position + 1 < engine.length:
            hidden = decoder.feed(_StraightThrough.apply(scores.softmax(-1), tokens, engine.lm)[:, None])[:, 0]
    loss = torch.stack(losses, 1).sum(1)
    targets = torch.tensor([len(chain.context) + engine.length - 1 for chain in chains], device=engine.device)
    drafts = Drafts(chains, seen[:, -engine.length :], -loss.detach() / engine.length)
    return drafts, torch.stack(all_scores, 1), loss / targets


class _StraightThrough(torch.autograd.Function):
    """A token's embedding, with the gradient of the mean embedding under `probabilities`."""

    @staticmethod
    def forward(ctx: Any, probabilities: Tensor, tokens: Tensor, lm: LanguageModel) -> Tensor:
        ctx.lm = lm
        return lm.table[tokens]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return ctx.lm.similarities(gradients[0]), None, None  # a softmax ignores the mean that this leaves out


class LegacyAdamW:
    """As transformers once had it: epsilon goes in before the bias correction, and decay comes after the step."""

    def __init__(self, parameters: list[Tensor], rate: float) -> None:
        self.rate, self.count = rate, 0
        self.states = [(value, torch.zeros_like(value), torch.zeros_like(value)) for value in parameters]

    @torch.no_grad()
    def step(self, clear: bool) -> None:
        self.count += 1
        size = self.rate * (1 - 0.999**self.count) ** 0.5 / (1 - 0.9**self.count)
        for value, mean, square in self.states:
            assert value.grad is not None
            mean.lerp_(value.grad, 0.1)
            square.lerp_(value.grad.square(), 0.001)
            value.addcdiv_(mean, square.sqrt() + 1e-6, value=-size).mul_(1 - 0.01 * self.rate)
            if clear:
                value.grad = None
