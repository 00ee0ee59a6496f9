"""Keywords for each prompt, their forms, CommonGen, descriptions, and int8."""

import json

import pytest
import sacrebleu
import torch
from tiny import chains_for, engine_for

import dabexp
from dabexp import constraints as c
from dabexp.engine.packed import Int8Linear
from dabexp.words import holds_word, tidy_keywords


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"prompt": "Hi", "keywords": ["book", "ice cream"]}\n{"prompt": "Hi", "keywords": "mass"}\n'),
        ("b.jsonl", '{"prompt": "Hi", "concept_set": "book_N#ice cream"}\n{"prompt": "Hi", "concept_set": "mass"}\n'),
        ("a.csv", 'Prompt,Concepts\r\nHi,"book, ice cream"\r\nHi,mass\r\n'),
    ],
)
@pytest.mark.parametrize("method", ["search", "dab_fast"])
def test_a_prompts_file_brings_its_own_keywords(small, tmp_path, name, content, method):
    (tmp_path / name).write_text(content)
    words = ["task=keywords", f"task.prompts={tmp_path / name}", "task.require=all", "task.length=12"]
    result = dabexp.run(*small, *words, "metrics.names=[keyword_coverage]", method=method)
    assert list(result.generations["keywords"]) == [["book", "ice cream"]] * 2 + [["mass"]] * 2
    assert result.metrics.set_index("name").loc["keyword_coverage", "mean"] > 0.7


def test_inflected_forms_and_alternatives_count_and_other_words_do_not():
    throw, dog = tidy_keywords(["throw", ["dog", "puppy"]], forms="inflected")
    assert holds_word("", "She threw it", throw) and holds_word("", "Puppies ran", dog)
    assert not holds_word("", "a thrower", throw) and not holds_word("", "She threw it", "throw")


@pytest.mark.parametrize(
    ("concepts", "sentence"),
    [
        ("child catch leaf", "Two children caught the falling leaves."),
        ("woman sit bench feed goose", "Women sat on benches, feeding geese."),
        ("man lie shelf knife", "The men left the knives lying on the shelves."),
        ("puppy swim carry stick", "Puppies swam across and carried sticks back."),
        ("wife ride bus stop", "Their wives rode the buses until they stopped."),
        ("mouse eat potato tooth", "Mice have eaten the potatoes with their teeth."),
        ("skateboarder do trick", "Skateboarders are doing tricks."),
    ],
)
def test_the_forms_pass_ordinary_sentences(concepts, sentence):
    words = tidy_keywords(concepts.split(), forms="inflected")
    assert [word for word in words if not holds_word("", sentence, word)] == []
    assert not any(holds_word("", sentence, word) for word in concepts.split())


@pytest.mark.slow
def test_commongens_bleu_is_that_of_the_whole_corpus(cli, tmp_path):
    rows = [
        {"continuation": "A dog runs in the park with a ball.", "references": ["A dog runs in the park.", "Dogs run."]},
        {"continuation": "The cat sits on the mat.", "references": ["A cat sits on the mat all day.", "The cat sat."]},
        {"continuation": "Birds sing.", "references": ["The birds sing in the tree.", "A bird sang."]},
    ]
    for row, concepts in zip(rows, (["dog", "run"], ["cat", "sit"], ["bird", "tree"]), strict=True):
        row |= {"prompt": "", "concepts": concepts}
    (tmp_path / "theirs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    code, _, err = cli(
        "score", "input=theirs.jsonl", "task=commongen", "metrics.names=[bleu,keyword_coverage]", "report=false"
    )
    assert code == 0, err
    stored = json.loads(next(tmp_path.rglob("metrics.json")).read_text())
    found = {entry["name"]: entry["mean"] for entry in stored["metrics"]}
    references = list(zip(*(row["references"] for row in rows), strict=True))
    expected = sacrebleu.corpus_bleu([row["continuation"] for row in rows], references).score
    assert found["bleu"] == pytest.approx(expected) and found["keyword_coverage"] == pytest.approx(5 / 6)


def test_commongen_runs_from_python_as_from_the_command_line(small, models):
    words = [word for word in small if not word.startswith("task.prompts")]
    settings = ["task=commongen", "task.max_prompts=1", "task.length=24", "task.preamble='{keywords}:'"]
    stored = dabexp.run(*words, *settings, "metrics=none", "method=search").generations
    rows = dabexp.Model.load(models.gpt2, precision="fp32").generate(
        [{"prompt": "", "keywords": stored["keywords"][0]}],
        c.keywords(require="all"),
        "search",
        **{"task": "commongen", "samples": 2, "length": 24, "preamble": "{keywords}:", "forms": "exact"},
        chat=False,
    )
    assert list(rows["continuation"]) == list(stored["continuation"])


@pytest.mark.parametrize("method", ["search", "dab"])
def test_a_description_steers_toward_itself(models, method):
    model, described = dabexp.Model.load(models.gpt2), c.described("the book", name=models.bert, threshold=None)
    plain, steered = (model.generate("Hi", described, name, samples=12, length=8) for name in ("sample", method))
    assert steered["constraint_score"].mean() > plain["constraint_score"].mean()


def test_an_int8_layer_is_near_the_exact_one_both_ways_and_the_same_in_any_batch():
    weight, bias, inputs = (
        torch.randn(*shape, generator=torch.Generator().manual_seed(0)) for shape in ((48, 64), (48,), (5, 64))
    )
    layer, inputs = Int8Linear(weight, bias), inputs.flip(1).requires_grad_()
    found, exact = layer(inputs), inputs @ weight.T + bias
    slopes = [torch.autograd.grad(outputs.square().sum(), inputs)[0] for outputs in (found, exact)]
    assert 0 < (found - exact).norm() < 0.03 * exact.norm() and (slopes[0] - slopes[1]).norm() < 0.05 * slopes[1].norm()
    assert torch.equal(layer(inputs[:1].detach()), found[:1].detach())


def test_an_int8_model_gives_nearly_the_logits_of_fp32(models):
    engines = [engine_for(models.gpt2, dtype) for dtype in (torch.int8, torch.float32)]
    rounded, exact = (engine.decoder(chains_for(engine)).logits()[0] for engine in engines)
    assert 0 < (rounded - exact).norm() < 0.1 * exact.norm()
