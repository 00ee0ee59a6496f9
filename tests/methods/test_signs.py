"""Each method's constraint term pushes the way it should. With its sign flipped, the test here fails."""

import pytest
import torch
from tiny import chains_for, classifier_for, engine_for

from dabexp.constraints import Constraint
from dabexp.constraints.keywords import Keywords
from dabexp.engine import Chains, Drafts
from dabexp.methods import BOLT, COLD, DAB, BestOfN, DABFast, MuCoLA, Sample


class Linear(Constraint):
    """The mean of its tokens' values, so that each of its gradients is exact."""

    def __init__(self, engine, sign):
        self.table = engine.lm.table
        self.direction = sign * torch.randn(self.table.shape[1], generator=torch.Generator().manual_seed(0))
        self.values = self.table @ self.direction

    def score(self, drafts):
        return self.values[drafts.tokens].mean(1)

    def satisfied(self, drafts):
        return self.score(drafts) > 99

    def gradient(self, drafts, candidates, step):
        return self.values[candidates.ids]

    def surrogate(self, drafts, logits, step):
        return (logits.softmax(-1) @ self.values).mean(1)

    def embedding_gradient(self, drafts):
        return self.direction.expand(*drafts.tokens.shape, -1)

    @property
    def leaning(self):
        return self.values


def last_texts(method, engine, constraint):
    """Not the best ones: choosing the best would hide a push the wrong way."""
    chains = chains_for(engine)
    return Drafts(chains, method.generate(engine, constraint, chains).history[-1].tokens)


@pytest.mark.parametrize(
    "method",
    [
        DAB(steps=2, weight=4),
        DABFast(steps=1, weight=2),
        BOLT(steps=6, rate=0.2, fluency_weight=0),
        BOLT(steps=6, rate=0.2, fluency_weight=0, loss="linear"),
        COLD(steps=20, alpha=0.9, noise=[0.0], noise_from=[0], rate=0.3, top_k=20),
        MuCoLA(steps=6, threshold=9, rate=0.02, noise=0),
    ],
    ids=lambda method: type(method).__name__,
)
def test_toward_a_score_ends_higher_than_away_from_it(models, method):
    engine = engine_for(models.gpt2)
    up, down = Linear(engine, 1), Linear(engine, -1)
    assert up.score(last_texts(method, engine, up)).mean() > up.score(last_texts(method, engine, down)).mean() + 0.5


def test_best_of_n_keeps_the_highest(models):
    engine = engine_for(models.gpt2)
    first, best = (
        method.generate(engine, Linear(engine, 1), chains_for(engine)) for method in (Sample(), BestOfN(steps=4))
    )
    assert best.scores.mean() > first.scores.mean()


def test_cold_on_raw_logits_raises_the_classifiers_score(models):
    engine = engine_for(models.gpt2)
    constraint, chains = classifier_for(engine, models.roberta), chains_for(engine)
    state = torch.randn(len(chains), 8, engine.lm.vocabulary_size, generator=torch.Generator().manual_seed(0))
    cost = COLD(classifier_input="logits")._cost(engine, constraint, chains, state, None, torch.tensor([]), 0)
    score = constraint.score_embeddings(Drafts(chains, state.argmax(-1)), state @ constraint.table)
    torch.testing.assert_close(cost, -score)


def test_a_classifiers_leaning_is_high_for_the_tokens_that_raise_its_score(models):
    engine = engine_for(models.gpt2, length=6)
    constraint, generator = classifier_for(engine, models.roberta), torch.Generator().manual_seed(1)
    chains = Chains(engine.chains("", 200), engine.device)
    low, high = (
        constraint.score(Drafts(chains, ids[torch.randint(30, (200, 6), generator=generator)])).mean()
        for ids in (constraint.leaning[1:].argsort()[:30] + 1, constraint.leaning[1:].argsort()[-30:] + 1)
    )
    assert high > low


@pytest.mark.parametrize(
    "method",
    [
        DAB(steps=3, weight=4, temperature=0.01),
        DABFast(steps=3),
        BOLT(steps=8, rate=0.4, gains="increasing", loss="linear", fluency_weight=0),
        COLD(steps=30, alpha=0.9, rate=0.3, unigram_weight=10, noise=[0.0], noise_from=[0]),
        MuCoLA(steps=70, rate=0.02, noise=0),
    ],
    ids=lambda method: type(method).__name__,
)
def test_a_keyword_is_placed_that_sampling_misses(models, method):
    engine = engine_for(models.gpt2)
    constraint = Keywords(match="substring").build(engine, ["router"])

    def share(sampler):
        chains = chains_for(engine)
        return constraint.satisfied(Drafts(chains, sampler.generate(engine, constraint, chains).tokens)).float().mean()

    assert share(method) >= 0.6 and share(Sample()) <= 0.25


def test_colds_keyword_cost_is_the_continuation_loss_less_the_surrogate(models):
    engine = engine_for(models.gpt2)
    constraint, chains = Keywords().build(engine, ["router"]), chains_for(engine)
    state = torch.randn(len(chains), 8, engine.lm.vocabulary_size, generator=torch.Generator().manual_seed(0))
    cost = COLD(unigram_weight=0)._cost(
        engine, constraint, chains, state, None, torch.tensor(constraint.spellings[0]), 0
    )
    assert (cost > 0).all()  # a cross-entropy; the test above holds the surrogate's sign
