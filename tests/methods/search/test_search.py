import json
import random
import re
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from tiny import PROMPTS, chains_for, classifier_for, engine_for, reference_lm

import dabexp
from dabexp import constraints as c
from dabexp import spans
from dabexp.methods import Search
from dabexp.methods.search.queries import token_bias
from dabexp.words import holds_word

WORDS = ["book", "ice cream", "mass", "Zürich", "router", "x"]


@pytest.fixture(scope="module")
def model(models):
    model = dabexp.Model.load(models.gpt2, precision="fp32")
    return SimpleNamespace(generate=partial(model.generate, chat=False))


def holds(row, word):
    return holds_word(row.prompt, row.continuation, word)


@pytest.mark.parametrize("method", [{"name": "search", "steps": 1}, {"name": "beam", "width": 4}])
@pytest.mark.parametrize("stop", ["length", "eos"])
def test_each_prompt_gets_all_its_own_keywords_as_whole_words_whatever_shares_its_batch(model, method, stop):
    rng = random.Random(0)
    prompts = [{"prompt": prompt, "keywords": rng.sample(WORDS, rng.randint(1, 3))} for prompt in PROMPTS]
    settings = {"method": method, "samples": 2, "length": 24, "stop": stop}
    rows = model.generate(prompts, c.keywords(require="all"), **settings)
    assert rows["satisfied"].all()
    assert all(holds(row, word) for row in rows.itertuples() for word in prompts[row.prompt_index]["keywords"])
    assert list(model.generate(prompts, c.keywords(require="all"), batch_size=1, **settings)["tokens"]) == list(
        rows["tokens"]
    )


def test_keywords_that_fill_the_length_exactly_are_placed_and_otherwise_a_tail_follows_them(model, models):
    book, mass = (engine_for(models.gpt2).vocabulary.word(word) for word in ("book", "mass"))
    assert model.generate(PROMPTS, c.keywords(["book", "mass"], require="all"), "search", length=len(book + mass))[
        "satisfied"
    ].all()
    rows = model.generate(PROMPTS, c.keywords("Zürich"), "search", length=14, samples=1)
    spell = engine_for(models.gpt2).vocabulary.spell
    assert all("Zürich" in spell(tokens[:11]) for tokens in rows["tokens"])


def test_a_sentence_ends_only_after_its_keywords(model):
    method = {"name": "search", "top_k": 400, "steps": 1}  # a random model seldom wants a full stop
    rows = model.generate(
        PROMPTS, c.keywords(["book", "mass"], require="all"), method, stop="sentence", length=12, samples=1
    )
    assert rows["satisfied"].all(), list(rows.query("not satisfied").continuation)
    assert all(len(spans.contents("sentences", text)) == 1 and text[-1] in ".!?" for text in rows["continuation"])


def test_a_prefix_function_holds_in_every_text_even_if_it_leaves_few_tokens(model):
    digits = c.function(lambda prompt, text: text.isascii() and text.isdigit(), prefix=True)
    rows = model.generate(PROMPTS, digits, {"name": "search", "steps": 1, "top_k": 3}, length=8)
    assert all(re.fullmatch(r"\d+", text) for text in rows["continuation"])


@pytest.mark.parametrize("prefix", [False, True])
def test_what_cannot_be_met_is_reported_as_missed(model, caplog, prefix):
    rows = model.generate("Hi", c.function(lambda prompt, text: False, prefix=prefix), "search", samples=2, length=4)
    assert not rows["satisfied"].any() and "2 of 2 texts missed" in caplog.text
    assert all(rows["continuation"])


def test_no_token_is_drawn_under_the_floor_however_strong_the_bias(models):
    whole = torch.tensor([piece.isascii() for piece in engine_for(models.gpt2).vocabulary.pieces])
    whole[0] = False  # the end of the text
    engine = engine_for(models.gpt2, banned=(~whole).nonzero()[:, 0].tolist())
    classifier, context = classifier_for(engine, models.roberta), engine.vocabulary.context("Hi")

    def least_share(min_p):
        method = Search(steps=1, weight=8, min_p=min_p)
        tokens = method.generate(engine, classifier, chains_for(engine, ["Hi"], 6)).tokens
        inputs = torch.cat([torch.tensor(context).expand(6, -1), tokens], dim=1)
        probabilities = reference_lm(models.gpt2)(inputs).logits[:, len(context) - 1 : -1].softmax(-1)
        return (probabilities.gather(-1, tokens[..., None])[..., 0] / probabilities[..., whole].amax(-1)).min()

    assert least_share(0.0) < 0.2 <= least_share(0.201)


def test_the_token_bias_leaves_out_noise_and_has_a_ceiling():
    assert token_bias(torch.tensor([-9.0, -0.4, 0.4, 1.5, 9.0])).tolist() == [-4, 0, 0, 1, 4]


def test_a_satisfied_chain_stops_and_the_others_keep_their_best(models):
    engine = engine_for(models.gpt2)
    free = Search(steps=3).generate(engine, classifier_for(engine, models.roberta), chains_for(engine))
    scores = torch.stack([step.scores for step in free.history])
    assert torch.equal(free.scores, scores.amax(0))
    threshold = scores[0].median().item() - 1e-3
    steps = (
        Search(steps=3)
        .generate(engine, classifier_for(engine, models.roberta, threshold=threshold), chains_for(engine))
        .steps
    )
    assert torch.equal(steps == 1, scores[0] >= threshold)


def test_it_serves_a_classifier_keywords_and_a_function_at_once_on_a_model_with_no_cache(models):
    both = (
        c.classifier(models.roberta, "positive")
        & c.keywords("book")
        & c.function(lambda p, t: "e" not in t, prefix=True)
    )
    method = {"name": "search", "steps": 1}
    rows = dabexp.Model.load(models.mamba).generate("Hi", both, method, samples=2, length=8, chat=False)
    assert all(holds(row, "book") and "e" not in row.continuation for row in rows.itertuples())


@pytest.mark.parametrize(
    "method",
    ["search", "sample", "dab_fast", "smc", "rescore", {"name": "contrast", "instruction": "Be glad."}],
    ids=str,
)
def test_a_forbidden_word_is_never_written(model, models, method):
    constraint = c.classifier(models.roberta, "positive")
    free = model.generate(PROMPTS, constraint, method, samples=2, length=8)
    words = [word for text in free["continuation"] for word in re.findall(r"(?<= )[a-z]+\b", text)]
    rows = model.generate(PROMPTS, constraint & c.keywords(forbidden=words), method, samples=2, length=8)
    assert words and not any(holds(row, word) for row in rows.itertuples() for word in words)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["task.keywords=Book", "task.forbidden=[book]"], "cannot be written under task.forbidden"),
        (["task.keywords=[a,the,book]", "task.require=all", "task.length=2"], "Raise the limit"),
        (["task.keywords=book", "task.forbidden=[road]", "method=mucola"], "cannot keep out"),
    ],
)
def test_what_cannot_all_hold_is_refused_before_any_weights_load(cli, small, forbid, words, message):
    forbid("dabexp.engine.language_model.load_weights")
    code, _, err = cli(*small, "task=keywords", "method=search", *words)
    assert code == 1 and message in " ".join(err.split())


def test_a_function_that_raises_names_its_line_and_loses_no_finished_batch(cli, small, tmp_path, monkeypatch):
    (tmp_path / "fussy.py").write_text('def check(prompt, text):\n    return 1 / (prompt != "Hi") > 0\n')
    monkeypatch.syspath_prepend(tmp_path)
    code, _, err = cli(*small, "constraint=function", "constraint.name=fussy.check", "method=search", "batch_size=2")
    assert code and re.search(r"fussy\.py\W+(line )?2", "".join(err.split("\n")))
    kept = "".join(path.read_text() for path in (tmp_path / "results/runs").rglob("*.jsonl"))
    assert all(json.dumps(prompt) in kept for prompt in PROMPTS[:2]) and '"Hi"' not in kept
