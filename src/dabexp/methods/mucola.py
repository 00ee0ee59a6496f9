"""MuCoLA (Kumar, Paria and Tsvetkov, 2022): projected Langevin steps on embeddings, with Lagrange multipliers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

import torch
from torch import Tensor

from dabexp.checkpoints import Checkpoint, locate
from dabexp.constraints import Capability, Constraint
from dabexp.constraints.classifier import Classification
from dabexp.constraints.protocols import EmbeddingGradient
from dabexp.engine import Chains, Drafts, Engine, NextLogits
from dabexp.engine.borrowed import kept_with_argument
from dabexp.engine.shared_embeddings import embeddings_owner, stored_map
from dabexp.engine.vocabulary import Vocabulary
from dabexp.engine.weights import load_config
from dabexp.errors import UnsupportedError, require, require_positive, require_range
from dabexp.methods import Listing, Samples
from dabexp.methods.common.distances import distances_of
from dabexp.methods.common.relaxed import RelaxedMethod, negative_log_likelihood
from dabexp.methods.common.samplers import check_sampling, sampler

# The numbers of the released code.
DAMPING = 0.1  # how much of a violation is added to its multiplier
MULTIPLIER_PERIOD = 50  # steps between two updates of the multipliers, while a text keeps changing
KEYWORD_WARM_UP = 50  # steps before the keywords take effect
RATE_GROWTH = 0.01  # for each step that leaves a text unchanged, once one has been kept
KEEP_AFTER, STOP_AFTER, GIVE_UP_AFTER = 5, 41, 141  # steps for which a text has not changed


@dataclass(kw_only=True)
class MuCoLA(RelaxedMethod):
    steps: int = 300
    threshold: float = 2.0  # the classifier's margin to reach
    rate: float = 0.25
    max_rate: float = 0.45
    noise: float = 0.5  # falls to a tenth over 50 steps
    top_p: float = 0.96  # of the starting sample
    leading_space: bool = False  # the released code puts one before the prompt
    repair_steps: int | None = None  # further steps for a text that has its keywords; as released, it stops at once
    classifier: str | None = None  # trained on the model's embeddings, as in the paper; it gives the gradient

    listing: ClassVar[Listing] = Listing(
        title="MuCoLA",
        order=60,
        colour="#cc79a7",
        marker="^",
        tallies={"returned_start": "{:.0%} of its chains returned the sample that they started from."},
        about="It moves a whole text's embeddings along a noisy gradient, and snaps them to the nearest tokens.",
    )
    needs: ClassVar = (Capability.EMBEDDING_GRADIENT, Capability.SPELLINGS)
    obeys_banned_words: ClassVar[bool] = False
    vocabulary_rows: ClassVar[int] = 6

    def __post_init__(self) -> None:
        super().__post_init__()
        check_sampling(1.0, None, self.top_p)
        require_positive("method.rate", self.rate)
        require_range("method.max_rate", self.max_rate, self.rate)
        require_range("method.noise", self.noise, 0)
        require_range("method.repair_steps", self.repair_steps or 0, 0)

    @torch.enable_grad()
    def generate(self, engine: Engine, constraint: Constraint, chains: Chains) -> Samples:
        start = self.start(engine, chains)
        guide = self.guide(constraint).build(engine, ()) if self.classifier else constraint
        samples, tokens = Samples.of(start, constraint), start.tokens.clone()
        met = constraint.satisfied(start) if constraint.spellings else samples.scores >= self.threshold
        rows = (~met).nonzero()[:, 0]
        rate = torch.full_like(samples.scores, self.rate)
        unchanged = torch.zeros_like(samples.steps)  # for how many steps each text has stood
        changed = torch.ones_like(met)  # by the last step
        stored = torch.zeros_like(met)  # whether a text has been kept in place of the starting sample
        fluency = engine.lm.table[tokens]  # [rows, length, width], the gradient of the negative log-likelihood
        multipliers = fluency.new_zeros(len(chains), len(constraint.spellings) + 1)
        repair = Repair(samples.scores, self.repair_steps) if self.repair_steps and constraint.spellings else None
        for step in engine.steps(self.steps if len(rows) else 0):
            drafts, stalled = Drafts(chains.select(rows), tokens[rows]), ~changed[rows]
            if len(moved := rows[~stalled]):  # it depends on the tokens alone
                fluency[moved] = fluency_gradient(engine, Drafts(chains.select(moved), tokens[moved]))
            gradient, excess = self._constraint_gradient(engine, guide, drafts, multipliers[rows], step)
            tokens[rows] = self._move(engine, drafts, fluency[rows] + gradient, rate[rows], step)

            changed[rows] = (tokens[rows] != drafts.tokens).any(1)
            unchanged[rows] = torch.where(stalled, unchanged[rows] + 1, 1)
            multipliers[rows] = updated_multipliers(multipliers[rows], excess, stalled, step)
            rate[rows] = (rate[rows] + RATE_GROWTH * (stalled & stored[rows])).clamp_max(self.max_rate)

            satisfied = constraint.satisfied(drafts)
            keep = (
                satisfied
                if constraint.spellings
                else satisfied | ((excess[:, 0] <= 0) & (unchanged[rows] == KEEP_AFTER))
            )
            if repair:
                keep, satisfied = repair.judge(engine, drafts, rows, satisfied)
            samples.offer(drafts.tokens, constraint.score(drafts), rows, keep=keep)
            stored[rows[keep]], rate[rows[keep]] = True, self.rate
            rows = rows[~satisfied & (unchanged[rows] < torch.where(stored[rows], STOP_AFTER, GIVE_UP_AFTER))]
            if not len(rows):
                break
        samples.counts["returned_start"] = int((samples.tokens == start.tokens).all(1).sum())
        return samples

    def guide(self, constraint: Constraint) -> Classification:
        """The constraint, with the method's own classifier in place of its model."""
        if not isinstance(constraint, Classification):
            raise UnsupportedError(f"method.classifier serves constraint=classifier, and not {constraint.kind}.")
        return replace(constraint, name=self.classifier)

    def start(self, engine: Engine, chains: Chains) -> Drafts:
        """A nucleus sample. It may not end early, so that every chain has the same length."""
        draw = sampler(chains, 0, 1.0, None, self.top_p)

        def choose(position: int, logits: NextLogits) -> Tensor:
            logits.values[:, engine.vocabulary.end_tokens] = -torch.inf
            return draw(position, logits)

        return engine.decode(chains, choose, penalised=False, banned=False)

    def _constraint_gradient(
        self, engine: Engine, constraint: Constraint, drafts: Drafts, multipliers: Tensor, step: int
    ) -> tuple[Tensor, Tensor]:
        """The gradient [rows, length, width] of the Lagrangian's constraint terms, and the violations themselves."""
        embeddings = engine.lm.table[drafts.tokens].requires_grad_()
        violations = self.violations(engine, constraint, drafts, embeddings, step)
        excess = violations.detach()
        return torch.autograd.grad((damped(multipliers, excess) * violations).sum(), embeddings)[0], excess

    def violations(
        self, engine: Engine, constraint: Constraint, drafts: Drafts, embeddings: Tensor, step: int
    ) -> Tensor:
        """How far each constraint is above its threshold [rows, constraints], differentiably in the embeddings."""
        if not constraint.spellings:
            gradient = cast(EmbeddingGradient, constraint).embedding_gradient(drafts)
            slopes = gradient @ (learned_map if self.classifier else embedding_map)(constraint, engine).T
            margin = constraint.score(drafts) + (slopes * (embeddings - embeddings.detach())).sum((1, 2))
            return (self.threshold - margin)[:, None]
        if not self.repair_steps:
            words = keyword_violations(engine, drafts.chains, embeddings, constraint.spellings, step)
            return torch.stack([*words, repetition(embeddings) + 1], dim=1)
        # Skip the released warm-up, which only degrades the starting sample.
        words = keyword_violations(engine, drafts.chains, embeddings, constraint.spellings, step + KEYWORD_WARM_UP + 1)
        violations = torch.stack(words, dim=1)
        if getattr(constraint, "require", "all") == "any":  # as released, it pulls in all of them
            violations = violations * (violations == violations.amin(1, keepdim=True))
        return torch.cat([violations, repetition(embeddings)[:, None] + 1], dim=1)

    @torch.no_grad()
    def _move(self, engine: Engine, drafts: Drafts, gradient: Tensor, rate: Tensor, step: int) -> Tensor:
        """One Langevin step on the embeddings, and then the nearest tokens [rows, length]."""
        size, rate = self.noise * max(0.1, 0.1 ** (step / 49)), rate[:, None, None]
        noise = (2 * rate).sqrt() * size * drafts.chains.normal(gradient.shape[1:], "mucola", step)
        moved = engine.lm.table[drafts.tokens] - rate * gradient + noise
        return engine.real_(distances_of(engine.lm).closeness(moved)).argmax(-1)

    def check(self, vocabulary: Vocabulary, constraint: Constraint) -> None:
        super().check(vocabulary, constraint)
        if not getattr(load_config(vocabulary.checkpoint), "tie_word_embeddings", False):
            raise UnsupportedError(f"{self.called} needs tied embeddings, which {vocabulary.checkpoint.name} lacks.")
        if self.classifier:
            guide, model = self.guide(constraint), vocabulary.checkpoint
            owner = embeddings_owner(guide.checkpoint)
            require(
                owner and is_same_model(owner, model),
                f"method.classifier={guide.checkpoint.name} was not trained on the embeddings of {model.name}. "
                "Train one with `dabexp train recipe.embeddings=MODEL`, or set method.classifier=null.",
            )
            guide.readout  # noqa: B018 - it reports a label that the classifier lacks

    def checkpoints(self) -> list[Checkpoint]:
        return [locate(self.classifier)] if self.classifier else []

    def stands_for(self) -> dict[str, Any]:
        return {"classifier": locate(self.classifier) if self.classifier else None}

    def notes(self) -> list[str]:
        return [
            f"follows the gradient of {checkpoint.name}, trained on the model's embeddings as in its paper."
            for checkpoint in self.checkpoints()
        ]

    def model_input(self, prompt: str, keywords: Sequence[str]) -> str:
        return " " * self.leading_space + prompt


class Repair:
    """Lets a chain go on after it has its keywords, and keeps the likeliest text that holds them."""

    def __init__(self, like: Tensor, steps: int) -> None:  # like: [chains]
        self.losses, self.steps_left = torch.full_like(like, torch.inf), torch.full_like(like, steps + 1)

    @torch.no_grad()
    def judge(self, engine: Engine, drafts: Drafts, rows: Tensor, satisfied: Tensor) -> tuple[Tensor, Tensor]:
        """Whether to keep each text, and whether its chain is done."""
        losses = torch.full_like(self.losses[rows], torch.inf)
        if satisfied.any():
            with_keywords = drafts.select(satisfied)
            losses[satisfied] = negative_log_likelihood(engine, with_keywords, engine.lm.table[with_keywords.tokens])
        keep = losses < self.losses[rows]
        self.losses[rows] = self.losses[rows].minimum(losses)
        self.steps_left[rows] -= self.losses[rows].isfinite().float()
        return keep, self.steps_left[rows] == 0


def fluency_gradient(engine: Engine, drafts: Drafts) -> Tensor:  # -> [rows, length, width]
    embeddings = engine.lm.table[drafts.tokens].requires_grad_()
    return torch.autograd.grad(negative_log_likelihood(engine, drafts, embeddings).sum(), embeddings)[0]


def damped(multipliers: Tensor, excess: Tensor) -> Tensor:
    slack = (excess <= 0) & (multipliers <= -DAMPING * excess)
    return torch.where(slack, multipliers, multipliers + DAMPING * excess)


def updated_multipliers(multipliers: Tensor, excess: Tensor, stalled: Tensor, step: int) -> Tensor:
    when_moving = ((excess > 0) & (multipliers < 1e-6)) | (step % MULTIPLIER_PERIOD == 0)
    applies = torch.where(stalled[:, None], excess > 0, when_moving)
    return torch.where(applies, (multipliers + excess).clamp_min(0), multipliers)


def keyword_violations(
    engine: Engine, chains: Chains, embeddings: Tensor, spellings: Sequence[list[int]], step: int
) -> list[Tensor]:  # one [rows] for each keyword
    """How far each keyword is from the place where it fits best, which Gumbel noise helps to pick."""
    closeness = distances_of(engine.lm).closeness
    nearness, violations = closeness(embeddings).log_softmax(-1), []
    for number, spelling in enumerate(spellings):
        starts = embeddings.shape[1] - len(spelling) + 1
        fit = torch.stack([nearness[:, at : at + starts, token] for at, token in enumerate(spelling)]).mean(0)
        places = torch.arange(starts, device=fit.device).expand_as(fit)
        soft = (fit / 2 + chains.gumbel(places, "mucola", step, number)).softmax(1)
        chosen = (places == soft.argmax(1, keepdim=True)) + (soft - soft.detach())
        perfect = closeness(engine.lm.table[spelling]).log_softmax(-1)[:, spelling].diagonal().mean()
        violations.append(-(chosen * fit).sum(1) - (100 if step <= KEYWORD_WARM_UP else 0.1 - perfect))
    return violations


def repetition(embeddings: Tensor) -> Tensor:  # [rows, length, width] -> [rows]
    """Minus a soft minimum of the squared distance between an embedding and any before it."""
    squares = embeddings.square().sum(-1)
    distances = squares[:, :, None] + squares[:, None] - 2 * embeddings @ embeddings.mT
    earlier = (-distances).softmax(-1).tril(-1)
    gaps = ((earlier * distances).sum(-1) / (earlier.sum(-1) + 1e-8))[:, 1:]
    return -((-gaps).softmax(1) * gaps).sum(1)


def is_same_model(first: Checkpoint, second: Checkpoint) -> bool:
    """A model that the caller loaded has another fingerprint, so equal names and widths count too."""

    def name_and_width(checkpoint: Checkpoint) -> tuple[str, int]:
        return checkpoint.name.rpartition("/")[2], load_config(checkpoint).get_text_config().hidden_size

    return first.fingerprint == second.fingerprint or name_and_width(first) == name_and_width(second)


@kept_with_argument
def learned_map(constraint: Any, engine: Engine) -> Tensor:  # -> [model's width, classifier's width]
    return stored_map(constraint.checkpoint).to(engine.device)


@kept_with_argument
def embedding_map(constraint: Any, engine: Engine) -> Tensor:  # -> [model's width, classifier's width]
    """The least-squares map from the model's embeddings to the classifier's. Centring stands for its intercept."""
    table = engine.lm.table
    centred = table - table.mean(0)
    gram, cross = (centred.T @ centred).cpu().double(), (centred.T @ constraint.table).cpu().double()
    return (torch.linalg.pinv(gram, hermitian=True) @ cross).float().to(table.device)
