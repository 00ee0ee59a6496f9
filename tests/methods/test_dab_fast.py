import pytest
import torch
from tiny import PROMPTS, chains_for, classifier_for, engine_for

from dabexp.constraints.base import Combination
from dabexp.constraints.keywords import Keywords
from dabexp.engine import Drafts
from dabexp.methods.common.samplers import greedy
from dabexp.methods.dab_fast import FREE, DABFast, next_plan


@pytest.fixture
def engine(models):
    return engine_for(models.gpt2)


@pytest.fixture
def classifier(engine, models):
    return classifier_for(engine, models.roberta)


def test_with_no_weight_and_no_noise_it_is_greedy(engine, classifier):
    chains = chains_for(engine)
    samples = DABFast(steps=1, weight=0, temperature=1e-6).generate(engine, classifier, chains)
    assert torch.equal(samples.tokens, engine.decode(chains, greedy).tokens)


def test_a_heavy_weight_takes_the_candidate_that_leans_most(engine, classifier):
    def leans_most(position, logits):
        ids = logits.top(5)[1]
        return ids.gather(1, classifier.leaning[ids].argmax(1, keepdim=True))[:, 0]

    chains = chains_for(engine)
    samples = DABFast(steps=1, weight=1e5, top_k=5).generate(engine, classifier, chains)
    assert torch.equal(samples.tokens, engine.decode(chains, leans_most).tokens)


def test_the_other_label_leans_the_other_way(engine, classifier, models):
    torch.testing.assert_close(classifier_for(engine, models.roberta, label="negative").leaning, -classifier.leaning)
    assert classifier.leaning.std() == pytest.approx(1)


def test_a_chain_stops_at_its_first_text_that_scores_enough(engine, classifier):
    chains = chains_for(engine)
    scores = torch.stack([step.scores for step in DABFast(steps=4).generate(engine, classifier, chains).history])
    enough = scores.median().item() + 1e-3
    stopped = DABFast(steps=4, stop_score=enough).generate(engine, classifier, chains)
    assert torch.equal(stopped.steps, 1 + (scores[:3] < enough).cumprod(0).sum(0))
    assert stopped.steps.unique().numel() > 1


def test_it_places_every_phrase(models):
    engine = engine_for(models.gpt2, length=16)
    keywords = Keywords(require="all", match="substring").build(engine, ["ice cream", "mass"])
    samples = DABFast(steps=30).generate(engine, keywords, chains_for(engine))
    assert all("ice cream" in text and "mass" in text for text in engine.texts(samples.tokens))


def test_a_plan_keeps_the_text_before_the_keyword_and_frees_the_rest(engine):
    keywords = Keywords().build(engine, ["ice cream"])
    (spelling,), fit = keywords.spellings, torch.zeros(1, 8, 1)
    fit[0, 2] = 100
    plan = next_plan(keywords, Drafts(chains_for(engine, ["Hi"], 1), torch.arange(40, 48)[None]), fit, 0)
    assert plan[0].tolist() == [40, 41, *spelling, *[FREE] * (6 - len(spelling))]


@pytest.mark.parametrize("kind", ["classifier", "keywords", "combined"])
def test_a_prompt_gets_in_a_batch_what_it_gets_alone(engine, classifier, kind):
    keywords = Keywords().build(engine, ["ice cream", "mass"])
    both = Combination.of([classifier, keywords])
    constraint = {"classifier": classifier, "keywords": keywords, "combined": both}[kind]
    alone = [DABFast().generate(engine, constraint, chains_for(engine, [prompt])).tokens for prompt in PROMPTS]
    assert torch.equal(DABFast().generate(engine, constraint, chains_for(engine)).tokens, torch.cat(alone))
