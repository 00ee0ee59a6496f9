"""COLD (Qin, Welleck, Khashabi and Choi, 2022): noisy gradient steps on a sequence of logits."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, cast

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from dabexp.checkpoints import Checkpoint, locate
from dabexp.constraints import Candidates, Capability, Constraint
from dabexp.constraints.classifier import Classification, ClassifierConstraint
from dabexp.constraints.protocols import Gradient, Surrogate
from dabexp.constraints.token_alignment import TableBridge, build_bridge
from dabexp.engine import Chains, Drafts, Engine, NextLogits
from dabexp.engine.language_model import load_language_model
from dabexp.engine.products import top_k
from dabexp.engine.vocabulary import Vocabulary
from dabexp.engine.weights import load_config
from dabexp.errors import UnsupportedError, require, require_choice, require_positive, require_range
from dabexp.methods import Listing, Samples
from dabexp.methods.common.relaxed import PAPER_BATCH, RelaxedMethod, negative_log_likelihood

INPUT_TEMPERATURE, KEYWORD_TEMPERATURE = 0.001, 0.3


@dataclass(kw_only=True)
class COLD(RelaxedMethod):
    steps: int = 400
    alpha: float = 0.7  # the constraint's share of the energy
    rho: float = 0.9  # the left-to-right model's share of fluency; 1 without a backward model
    rate: float = 0.1
    top_k: int = 5
    unigram_weight: float = 0.05
    noise: list[float] = field(default_factory=lambda: [0.5, 0.1, 0.05, 0.01])
    noise_from: list[int] = field(default_factory=lambda: [0, 50, 200, 500])  # the step at which each begins
    classifier_input: str = "straight_through"  # or raw `logits`, as released
    backward_model: str | None = None
    backward_offset: int = 1  # its ids, less the model's
    check_every: int | None = None  # steps between two texts, of which it keeps the best; as released, only the last
    model_weight: float | None = None  # of the model's penalised logits, beside the state's, when a text is written
    candidates: int | None = None  # chains for each sample, of which it keeps one; its authors take 256

    listing: ClassVar[Listing] = Listing(
        title="COLD",
        order=70,
        colour="#56b4e9",
        marker="v",
        about="It moves a whole text's logits along a noisy gradient, and then picks tokens from them.",
    )
    needs: ClassVar = (Capability.GRADIENT,)
    vocabulary_rows: ClassVar[int] = 14

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("method.alpha", self.alpha, 0, 1)
        require_range("method.rho", self.rho, 0, 1)
        require_range("method.top_k", self.top_k, 1)
        require_positive("method.rate", self.rate)
        require_range("method.model_weight", self.model_weight or 0, 0)
        for key in ("check_every", "candidates"):
            if getattr(self, key) is not None:
                require_range(f"method.{key}", getattr(self, key), 1)
        require_choice("method.classifier_input", self.classifier_input, ["straight_through", "logits"])
        require(
            len(self.noise) == len(self.noise_from) and self.noise_from[:1] == [0],
            "method.noise_from needs one step for each entry of method.noise, starting with 0.",
        )

    def generate(self, engine: Engine, constraint: Constraint, chains: Chains) -> Samples:
        """Of several candidates it keeps the likeliest that meets the constraint, or else the one that scores best."""
        if (count := self.candidates or 1) == 1:
            return self.descend(engine, constraint, chains)
        samples, forks = Samples(chains, engine.length), chains.forked(count)
        lowest_loss, steps = torch.full_like(samples.scores, torch.inf), torch.zeros_like(samples.steps)
        for number in range(count):  # in turn, as each holds many tensors the size of the vocabulary
            candidate_chains = forks.select(torch.arange(number, len(forks), count))
            found = self.descend(engine, constraint, candidate_chains)
            drafts = Drafts(candidate_chains, found.tokens)
            with torch.no_grad():
                losses = negative_log_likelihood(engine, drafts, engine.lm.table[drafts.tokens])
            losses = losses.where(constraint.achieved(drafts), torch.inf)
            keep = (losses < lowest_loss) | (lowest_loss.isinf() & (found.scores > samples.scores)) | (number == 0)
            samples.offer(found.tokens, found.scores, keep=keep)
            lowest_loss, steps = lowest_loss.minimum(losses), steps + found.steps
        samples.steps = steps
        return samples

    @torch.enable_grad()
    def descend(self, engine: Engine, constraint: Constraint, chains: Chains) -> Samples:
        """One chain of Langevin steps for each row. Its `state` is a soft text: logits at every position."""
        words = [token for spelling in constraint.spellings for token in spelling]
        keywords = torch.tensor(words, dtype=torch.long, device=engine.device)
        state = soft_rollout(engine, chains).requires_grad_()  # [rows, length, vocabulary]
        optimiser = torch.optim.Adam([state], self.rate, fused=True)
        top = top_k(engine.real_(state.detach().clone()), self.top_k)[1]
        samples = Samples(chains, engine.length)
        rows, active = torch.arange(len(chains), device=engine.device), chains  # those not yet satisfied
        for step in engine.steps(self.steps):
            if step + 1 == self.steps or (self.check_every and step % self.check_every == 0):
                drafts = self.discretise(engine, active, state.detach()[rows], keywords)
                samples.offer(drafts.tokens, constraint.score(drafts), rows, number=step + 1)
                unmet = ~constraint.satisfied(drafts)
                if step + 1 == self.steps or not unmet.any():
                    break
                rows, top, active = rows[unmet], top[unmet], active.select(unmet)
            active_state = state if len(rows) == len(state) else state[rows]
            fluency, top = self.fluency(engine, active, active_state, top, keywords)
            cost = self._cost(engine, constraint, active, active_state, top, keywords, step)
            energy = (1 - self.alpha) * fluency + self.alpha * cost
            optimiser.zero_grad()
            (energy.sum() / PAPER_BATCH).backward()
            optimiser.step()
            state.data.index_add_(0, rows, active.normal(state.shape[1:], "cold", step), alpha=self._noise_at(step))
        return samples

    def _noise_at(self, step: int) -> float:
        _, size = max((start, size) for start, size in zip(self.noise_from, self.noise, strict=True) if start <= step)
        return size

    def fluency(
        self, engine: Engine, chains: Chains, state: Tensor, top: Tensor, keywords: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The loss [rows], and the model's new top ids [rows, length, k]. No gradient passes through a model."""
        with torch.no_grad():
            ids, inputs = _restricted(state, top, keywords, INPUT_TEMPERATURE)
            reference = engine.logits(engine.read(chains, (inputs[..., None] * engine.lm.table[ids]).sum(2)))
            top = top_k(engine.real_(reference), self.top_k)[1]
            ids, target = _restricted(reference, top, keywords, 1.0)
        log_probabilities = state.log_softmax(-1)
        forward = -(target * log_probabilities.gather(-1, ids)).sum(-1).mean(1)
        if self.backward_model is None or engine.length == 1:
            return forward, top
        backward = -(self._backward_probabilities(engine, state) * log_probabilities[:, :-1]).sum(-1).mean(1)
        return self.rho * forward + (1 - self.rho) * backward, top

    @torch.no_grad()
    def _backward_probabilities(self, engine: Engine, state: Tensor) -> Tensor:  # -> [rows, length - 1, vocabulary]
        model = load_language_model(self.checkpoints()[0], engine.device, engine.lm.precision)
        later = state.argmax(-1).flip(1)[:, :-1] + self.backward_offset
        engine.count(later.numel())
        logits = model.logits(model.hidden(later, torch.ones_like(later)), centred=True)
        return logits.narrow(-1, self.backward_offset, state.shape[-1]).softmax(-1).flip(1)

    def _cost(
        self,
        engine: Engine,
        constraint: Constraint,
        chains: Chains,
        state: Tensor,
        top: Tensor,
        keywords: Tensor,
        step: int,
    ) -> Tensor:
        """The constraint's part of the energy [rows]."""
        if len(keywords):
            unigram = -cast(Surrogate, constraint).surrogate(Drafts(chains, state.argmax(-1)), state, step)
            return keyword_continuation_loss(engine, chains, state, keywords) + self.unigram_weight * unigram
        if self.classifier_input == "logits" and isinstance(constraint, ClassifierConstraint):
            best_tokens = state[..., : len(engine.vocabulary.tokenizer)].argmax(-1)
            return -constraint.score_embeddings(Drafts(chains, best_tokens), state @ constraint.table)
        return -straight_through_score(constraint, chains, state, top, step)

    def discretise(self, engine: Engine, chains: Chains, state: Tensor, keywords: Tensor) -> Drafts:
        """At each position, the token with the state's highest logit, among the keywords and the model's top ids."""

        def choose(position: int, logits: NextLogits) -> Tensor:
            ids = torch.cat([logits.top(self.top_k)[1], keywords.expand(len(chains), -1)], dim=1)
            model_logits = logits.values[logits.row[:, None], ids]
            scores = state[:, position].gather(1, ids)
            scores = scores + self.model_weight * model_logits if self.model_weight else scores
            return ids.gather(1, scores.where(model_logits > -torch.inf, -torch.inf).argmax(1, keepdim=True))[:, 0]

        return engine.decode(chains, choose, penalised=bool(self.model_weight), banned=bool(self.model_weight))

    def check(self, vocabulary: Vocabulary, constraint: Constraint) -> None:
        super().check(vocabulary, constraint)
        raw = self.classifier_input == "logits" and isinstance(constraint, Classification)
        if raw and not isinstance(build_bridge(constraint.reader, vocabulary), TableBridge):  # type: ignore[attr-defined]
            raise UnsupportedError(
                "method=cold with classifier_input=logits needs a classifier with the model's tokens, "
                "constraint.input=full and no chat."
            )
        for checkpoint in self.checkpoints():
            needed = load_config(vocabulary.checkpoint).get_text_config().vocab_size + self.backward_offset
            if load_config(checkpoint).vocab_size < needed:
                raise UnsupportedError(f"method.backward_model={checkpoint.name} lacks the model's vocabulary.")

    def passes(self) -> tuple[float, float]:
        model, classifier = super().passes()
        return model * (self.candidates or 1), classifier * (self.candidates or 1)

    def checkpoints(self) -> list[Checkpoint]:
        return [] if self.backward_model is None else [locate(self.backward_model)]

    def stands_for(self) -> dict[str, Any]:
        return {"backward_model": self.backward_model and locate(self.backward_model)}

    def notes(self) -> list[str]:
        return [] if self.backward_model else ["without its right-to-left model (method.backward_model), so rho is 1."]


@torch.no_grad()
def soft_rollout(engine: Engine, chains: Chains) -> Tensor:  # -> [rows, length, vocabulary]
    decoder = engine.embedding_decoder(chains)
    logits = [engine.logits(decoder.first)]
    while len(logits) < engine.length:
        logits.append(engine.logits(decoder.feed((logits[-1].softmax(-1) @ engine.lm.table)[:, None])[:, 0]))
    return torch.stack(logits, dim=1)


def straight_through_score(constraint: Constraint, chains: Chains, state: Tensor, top: Tensor, step: int) -> Tensor:
    """The score [rows] of the state's best tokens among `top`, with the gradient that their softmax would get.

    Over the whole vocabulary, the state would please the classifier with tokens that can never be written.
    """
    logits = state.gather(-1, top)  # [rows, length, k]
    drafts = Drafts(chains, top.gather(-1, logits.argmax(-1, keepdim=True))[..., 0])
    slopes, soft = cast(Gradient, constraint).gradient(drafts, Candidates(top), step), logits.softmax(-1)
    return constraint.score(drafts) + (slopes * (soft - soft.detach())).sum((1, 2))


def keyword_continuation_loss(engine: Engine, chains: Chains, state: Tensor, keywords: Tensor) -> Tensor:  # -> [rows]
    """How unlikely the keywords are after the soft text. As released, it follows the prompt's last token alone."""
    short = Chains([replace(chain, context=chain.context[-1:]) for chain in chains], chains.device)
    sharpened = state + (state / KEYWORD_TEMPERATURE - state).detach()
    inputs = [sharpened.softmax(-1) @ engine.lm.table, engine.lm.table[keywords].expand(len(chains), -1, -1)]
    logits = engine.logits(engine.read(short, torch.cat(inputs, dim=1))[:, -len(keywords) :])
    return cross_entropy(logits.mT, keywords.expand(len(chains), -1), reduction="none").mean(1)


def _restricted(logits: Tensor, top: Tensor, keywords: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
    """The ids in `top` or `keywords` [rows, length, k + words], and a softmax over them that counts each once."""
    ids = torch.cat([top, keywords.expand(*top.shape[:2], -1)], dim=-1)
    repeated = (ids[..., :, None] == ids[..., None, :]).tril(-1).any(-1)
    return ids, (logits.gather(-1, ids) / temperature).masked_fill(repeated, -torch.inf).softmax(-1)
