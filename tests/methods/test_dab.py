import math
from dataclasses import replace

import pytest
import torch
from scipy import stats
from tiny import PROMPTS, chains_for, classifier_for, engine_for, reference_lm

from dabexp.constraints import Candidates, Constraint
from dabexp.constraints.keywords import Keywords
from dabexp.engine import Drafts
from dabexp.methods.common.bias import SCHEDULES, decode_with_bias, scheduled
from dabexp.methods.controls import BestOfN, Greedy, Prompt, Sample
from dabexp.methods.dab import DAB


def plain_decoding(model, context, bias, weight, schedule, centred, banned, top_k):
    """The paper's step, with no cache and no short cut."""
    table, ids, candidates = model.get_input_embeddings().weight, list(context), []
    for at, token in enumerate(bias):
        logits = model(torch.tensor([ids])).logits[0, -1]
        logits = logits - logits.mean() * centred
        for seen in set(ids):
            logits[seen] = logits[seen] / 1.2 if logits[seen] > 0 else logits[seen] * 1.2
        norm = logits.norm()
        logits[banned] = -torch.inf
        distances = (table - table[token]).square().sum(1)
        share = {"constant": 1, "increasing": at / len(bias), "decreasing": 1 - at / len(bias)}[schedule]
        ids.append(int((logits - weight * share * norm / distances.norm() * distances).argmax()))
        candidates.append(logits.topk(top_k).indices.tolist())
    return ids[len(context) :], candidates


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("scale", ["centred", "paper"])
@pytest.mark.parametrize(("family", "weight", "top_k"), [("gpt2", 1.5, 40), ("gpt2", 2.5, 2), ("llama", 4.0, 5)])
def test_biased_decoding_equals_the_plain_formula(models, schedule, scale, family, weight, top_k):
    name = getattr(models, family)
    engine, model = engine_for(name, logit_scale=scale), reference_lm(name)
    chains = chains_for(engine, samples=1)
    bias = torch.randint(engine.lm.vocabulary_size, (len(chains), 8), generator=torch.Generator().manual_seed(top_k))
    drafts, candidates = decode_with_bias(engine, chains, bias, scheduled(weight, schedule, 8), top_k)
    banned = engine.vocabulary.named_tokens("eos") + engine.vocabulary.named_tokens("newline")
    for row, chain in enumerate(chains):
        expected = plain_decoding(model, chain.context, bias[row], weight, schedule, scale == "centred", banned, top_k)
        assert (drafts.tokens[row].tolist(), candidates.ids[row].tolist()) == expected


@pytest.mark.parametrize("proposal", ["gradient", "uniform"])
def test_the_proposal_has_the_frequencies_of_its_formula(models, proposal):
    engine = engine_for(models.gpt2, length=2)
    chains, slopes = chains_for(engine, ["Hi"], samples=4000), torch.tensor([0.3, 0.1, -0.1, 0.05])
    constraint = classifier_for(engine, models.roberta)
    constraint.gradient = lambda drafts, candidates, step: slopes.expand_as(candidates.ids)
    drafts = Drafts(chains, torch.full((4000, 2), 10))
    bias = (
        DAB(proposal=proposal).propose(constraint, drafts, Candidates(torch.arange(10, 14).expand(4000, 2, 4)), 0) - 10
    )
    # The current token, the first candidate, has logit 0 whatever its gradient.
    expected = torch.tensor([0, 1, -1, 0.5] if proposal == "gradient" else [0] * 4, dtype=torch.float64).softmax(0)
    pairs = torch.bincount(4 * bias[:, 0] + bias[:, 1], minlength=16)  # positions are independent
    assert stats.chisquare(pairs, 4000 * expected.outer(expected).flatten()).pvalue > 0.01


def test_a_chain_starts_greedy_and_returns_its_best_text(models):
    engine = engine_for(models.gpt2)
    constraint, chains = classifier_for(engine, models.roberta), chains_for(engine)
    samples = DAB(steps=6, weight=2).generate(engine, constraint, chains)
    assert torch.equal(samples.history[0].tokens, Greedy().generate(engine, constraint, chains).tokens)
    best = torch.stack([step.scores for step in samples.history]).argmax(0)
    assert len(best.unique()) > 2
    for row, step in enumerate(best):
        assert torch.equal(samples.tokens[row], samples.history[step].tokens[row])


def test_no_gradient_is_taken_after_the_last_step_or_for_the_uniform_proposal(models):
    for method in (DAB(steps=1), DAB(steps=3, proposal="uniform")):
        engine = engine_for(models.gpt2)
        method.generate(engine, classifier_for(engine, models.roberta), chains_for(engine))
        assert engine.cost.constraint_passes > 0
        assert engine.cost.constraint_backward_passes == engine.cost.lm_backward_tokens == 0


@pytest.mark.parametrize(
    "method", [DAB(steps=4, weight=3, temperature=0.02), Sample(top_k=None, top_p=0.9), BestOfN(steps=3)]
)
@pytest.mark.parametrize("kind", ["table", "text", "keywords"])
def test_a_prompt_gets_in_a_batch_what_it_gets_alone(models, method, kind):
    def tokens(prompts):
        engine = engine_for(models.gpt2)
        constraint = (
            Keywords().build(engine, ["ice cream", "mass"])
            if kind == "keywords"
            else classifier_for(engine, models.roberta if kind == "table" else models.bert)
        )
        return method.generate(engine, constraint, chains_for(engine, prompts)).tokens

    assert torch.equal(tokens(PROMPTS), torch.cat([tokens([prompt]) for prompt in PROMPTS]))


def test_a_satisfied_chain_stops_and_a_failed_one_returns_its_likeliest_text(models):
    engine = engine_for(models.gpt2)
    chains = chains_for(engine)
    easy = Keywords().build(engine, ["book"])
    samples = DAB(steps=30, weight=4, temperature=0.01).generate(engine, easy, chains)
    assert easy.satisfied(Drafts(chains, samples.tokens)).all()
    assert all(
        (step.scores >= 1).sum() == (samples.steps == number).sum() for number, step in enumerate(samples.history, 1)
    )
    failed = DAB(steps=3, weight=0.5).generate(engine, Keywords().build(engine, ["Zürich"]), chains)
    assert (failed.steps == 3).all() and (failed.scores > 0).all() and (failed.scores < 1).all()
    assert all(engine.texts(failed.tokens))


def test_best_of_n_starts_from_the_plain_sample_and_improves_on_it(models):
    engine = engine_for(models.gpt2)
    constraint, chains = classifier_for(engine, models.roberta), chains_for(engine)
    plain, best = (Sample().generate(engine, constraint, chains), BestOfN(steps=5).generate(engine, constraint, chains))
    assert torch.equal(best.history[0].tokens, plain.tokens)
    assert (best.scores >= plain.scores).all() and best.scores.mean() > plain.scores.mean()


def test_the_instruction_goes_in_front_with_its_keywords():
    assert Prompt(instruction="Use {keywords} {x}.").model_input("Hi", ["a", "b c"]) == "Use a, b c {x}.\n\nHi"


class Surprise(Constraint):
    """It rewards the very texts that the model finds unlikely, and is met from `threshold`."""

    def __init__(self, threshold):
        self.threshold = threshold

    def score(self, drafts):
        return -drafts.likelihood

    def satisfied(self, drafts):
        return self.score(drafts) >= self.threshold


def test_a_chain_neither_keeps_a_broken_text_nor_stops_at_one(models):
    engine = engine_for(models.gpt2)
    chains = chains_for(engine, PROMPTS[:1])
    unlimited = DAB(steps=8, weight=0.3, weight_growth=0.5, proposal="uniform")
    free = unlimited.generate(engine, Surprise(math.inf), chains)
    surprisals = torch.stack([step.scores for step in free.history])  # [steps, chains]
    limit = float(surprisals[0, 0] + surprisals.max(0).values.min()) / 2  # every chain passes it at some step
    best_fluent = surprisals.where(surprisals <= limit, -math.inf).max(0).values
    assert (best_fluent > surprisals[0]).any() and (free.scores > limit).all()

    limited = replace(unlimited, max_perplexity_ratio=math.exp(limit - surprisals[0, 0]))
    for threshold in (math.inf, limit):  # no text meets it, and only broken ones do
        samples = limited.generate(engine, Surprise(threshold), chains)
        assert torch.allclose(samples.scores, best_fluent) and (samples.steps == 8).all()
    assert (unlimited.generate(engine, Surprise(limit), chains).steps < 8).any()


def test_the_limit_on_perplexity_follows_each_chain_after_others_have_stopped(models):
    method = DAB(steps=8, weight=0.8, weight_growth=0.2, proposal="uniform", max_perplexity_ratio=1.5)

    def written(prompts, threshold):
        engine = engine_for(models.gpt2)
        return method.generate(engine, Surprise(threshold), chains_for(engine, prompts))

    threshold = float(written(PROMPTS, math.inf).scores.median()) - 0.01
    together = written(PROMPTS, threshold)
    assert len(together.steps.unique()) > 1
    assert torch.equal(together.tokens, torch.cat([written([prompt], threshold).tokens for prompt in PROMPTS]))


@pytest.mark.parametrize(
    ("texts", "kept", "steps"),
    [
        (["A day.", "A bad day.", "A bad weekend weekend weekend"], 1, 3),
        (["A day.", "A bad, Bad day at the weekend.", "On 1 1 2024 the theme was bad.", "Unused."], 2, 3),
        (["A flat flat flat flat flat flat flat", "A flat.", "A bad bad flat."], 1, 3),
        (["A flat flat", "A bad bad flat"], 0, 2),
    ],
)
def test_a_loop_never_takes_the_place_of_a_fluent_text(models, monkeypatch, texts, kept, steps):
    class Long(Constraint):
        def score(self, drafts):
            return torch.tensor([float(len(text)) for text in drafts.texts])

        def satisfied(self, drafts):
            return self.score(drafts) > 20

    def scripted(*arguments):
        drafts, candidates = decode_with_bias(*arguments)
        vars(drafts)["texts"] = [next(script)] * len(drafts.tokens)
        return drafts, candidates

    script, engine = iter(texts), engine_for(models.gpt2)
    monkeypatch.setattr("dabexp.methods.dab.decode_with_bias", scripted)
    method = DAB(steps=len(texts), proposal="uniform", max_repeats=1)
    samples = method.generate(engine, Long(), chains_for(engine, PROMPTS[:1]))
    assert (samples.scores == len(texts[kept])).all() and (samples.steps == steps).all()
