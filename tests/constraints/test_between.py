"""A classifier that aims at a range of its label's probability."""

import pytest
import torch
from tiny import chains_for, engine_for

import dabexp
from dabexp import constraints as c
from dabexp.engine import Drafts
from dabexp.errors import UserError
from dabexp.experiment.config.compose import configure
from dabexp.fingerprint import plain


@pytest.fixture(scope="module")
def engine(models):
    return engine_for(models.gpt2)


@pytest.fixture(scope="module")
def drafts(engine):
    chains = chains_for(engine)
    tokens = torch.randint(10, 200, (len(chains), engine.length), generator=torch.Generator().manual_seed(0))
    return Drafts(chains, tokens)


def test_it_is_satisfied_within_the_range_and_its_gradient_points_there(models, engine, drafts):
    most = c.classifier(models.roberta, 0).build(engine, ())
    chances = most.score(drafts).sigmoid()
    low, high = chances.quantile(torch.tensor([0.31, 0.69])).tolist()
    ranged = c.classifier(models.roberta, 0, between=(low, high)).build(engine, ())
    inside = (low < chances) & (chances < high)
    assert inside.any() and ranged.satisfied(drafts).equal(inside) and ranged.achieved(drafts).equal(inside)
    assert (ranged.score(drafts) > 0).equal(inside)
    aimed, usual = ranged.embedding_gradient(drafts), most.embedding_gradient(drafts)
    assert torch.allclose(aimed[chances < low], usual[chances < low])
    assert torch.allclose(aimed[chances > high], -usual[chances > high])
    assert ranged.leaning.equal(most.leaning)


def test_search_writes_texts_in_the_order_of_their_ranges(models):
    model, prompts = dabexp.Model.load(models.gpt2, precision="fp32"), ["Hi", "The book", "So"]
    plain_texts = model.generate(prompts, c.classifier(models.roberta, 0), "sample", samples=20, length=6, chat=False)
    ends = torch.tensor(plain_texts.constraint_score).sigmoid().quantile(torch.tensor([0.1, 0.3, 0.7, 0.9]).double())
    for between in ends.view(2, 2).tolist():
        ranged = c.classifier(models.roberta, 0, between=between)
        assert model.generate(prompts, ranged, "search", samples=3, length=6, chat=False).satisfied.mean() > 0.6


@pytest.mark.parametrize("between", [(0.9, 0.6), (0.5,), (60, 90), (0.1, float("nan")), (0.5, 0.5)])
def test_what_is_no_range_is_refused(models, between):
    with pytest.raises(UserError, match="two probabilities"):
        c.classifier(models.roberta, 0, between=between)


def test_ends_that_are_no_numbers_are_refused(models):
    with pytest.raises(UserError, match="must be a list of float"):
        c.classifier(models.roberta, 0, between=("a", "b"))


def test_it_takes_the_place_of_the_threshold(models):
    with pytest.raises(UserError, match="not both"):
        c.classifier(models.roberta, 0, between=(0.6, 0.9), threshold=1.0)
    assert plain(c.classifier(models.roberta, 0, between=(0, 0.5)))["between"] == [0.0, 0.5]
    assert configure(["method=search", "constraint.between=[0.6,0.9]"]).method["steps"] == 12
