"""`search` on a real chat model. At temperature 0 its texts are the same on any CPU, but for near-ties."""

import re

import pytest

import dabexp
from dabexp import constraints as c

pytestmark = pytest.mark.slow
ALONE = {"name": "ask_again", "steps": 1}


@pytest.fixture(scope="module")
def model():
    return dabexp.Model.load("HuggingFaceTB/SmolLM2-135M-Instruct", precision="fp32")


def test_a_reply_that_keeps_its_rules_is_the_models_own(model):
    request, rules = "What is the capital of France?", c.keywords(["Paris"]) & c.count("words", max=30)
    reply = model.write(request, rules, temperature=0)
    assert reply.text == model.write(request, rules, ALONE, temperature=0).text
    assert "Paris" in reply.text and not reply.forced and not reply.usage.dropped_tokens
    assert 'Use the word "Paris". Write at most 30 words.' in reply.read


def test_a_ban_spares_the_longer_words_that_the_model_copies(model):
    reply = model.write("Repeat exactly: The catfish swam past the catnip.", c.forbid(["cat"]), temperature=0, cue=None)
    assert "The catfish swam past the catnip." in reply.text and reply.satisfied


def test_a_banned_word_gives_way_to_a_sentence_that_still_answers(model):
    request = "What colour is the sky on a clear day? Answer in one sentence."
    settings = {"temperature": 0, "cue": None, "max_tokens": 40}
    assert "clear" in model.write(request, **settings).text
    reply = model.write(request, c.forbid(["clear"]), **settings)
    assert "blue" in reply.text and not re.search(r"\bclear\b", reply.text) and reply.text.endswith(".")


def test_a_reply_that_runs_long_ends_with_a_whole_sentence_of_its_own(model):
    request, settings = "Why is the sea salty?", {"temperature": 0, "cue": None, "max_tokens": 60}
    free = model.write(request, method=ALONE, **settings).text
    reply = model.write(request, c.count("sentences", max=1), {"name": "search", "patience": 0, "steps": 1}, **settings)
    assert reply.satisfied and reply.text.endswith(".") and "salt" in reply.text
    assert len(free) > len(reply.text) and free.startswith(reply.text[:40])


def test_five_replies_open_differently_and_keep_their_rules(model):
    replies = model.batch(
        ["Write a slogan for a bakery."], c.keywords(["bread"]) & c.count("words", max=14), n=5, seed=0
    )
    assert len({tuple(re.findall(r"\w+", reply.text.lower())[:3]) for reply in replies}) == 5
    assert all("bread" in reply.text.lower() and len(reply.text.split()) <= 14 for reply in replies)
