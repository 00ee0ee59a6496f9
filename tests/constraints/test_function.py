"""A Python function as a constraint."""

import pytest
import transformers
from tiny import PROMPTS, reference_lm

import dabexp
from dabexp import constraints as c
from dabexp.methods import BestOfN


def tokenizer_of(name):
    return transformers.AutoTokenizer.from_pretrained(name)


@pytest.fixture
def model(models):
    return dabexp.Model(reference_lm(models.gpt2), tokenizer_of(models.gpt2))


def has_digit(prompt, continuation):
    return any(map(str.isdigit, continuation))


def test_a_function_steers_and_stops_a_chain(model):
    rows = model.generate(PROMPTS, c.function(has_digit), BestOfN(steps=3), length=8)
    assert list(rows["satisfied"]) == [has_digit("", text) for text in rows["continuation"]]
    assert set(rows.query("not satisfied")["steps"]) == {3} and rows["steps"].min() == 1
    longest = model.generate(PROMPTS, c.function(lambda prompt, text: len(text)), BestOfN(steps=3), length=8)
    assert list(longest["constraint_score"]) == list(longest["continuation"].str.len()) and set(longest["steps"]) == {3}


@pytest.mark.parametrize("value", [float("nan"), -float("inf")])
def test_a_score_that_is_no_number_keeps_its_text(model, value):
    plain = model.generate(PROMPTS, method="sample", length=4)
    rows = model.generate(PROMPTS, c.function(lambda prompt, continuation: value), "sample", length=4)
    assert rows["tokens"].equals(plain["tokens"]) and rows["constraint_score"].isna().all()
