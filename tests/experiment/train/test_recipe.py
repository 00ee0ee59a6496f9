import json
import random

import numpy as np
import pytest
import torch
from tiny import CPU

import dabexp
from dabexp.checkpoints import BUNDLED, locate
from dabexp.engine.classifier import Reader, load_classifier, pick_readout
from dabexp.engine.shared_embeddings import shared_rows, stored_map
from dabexp.engine.weights import load_tokenizer
from dabexp.experiment.config.training import DataConfig, RecipeConfig
from dabexp.experiment.train.adapter import classification_scores
from dabexp.experiment.train.data import Example, detokenised, load_examples, recased


@pytest.fixture
def data(tmp_path):
    rng, path = random.Random(0), tmp_path / "texts.jsonl"
    words = {"dull": ["bad", "road", "server"], "fine": ["good", "star", "book"]}
    rows = [
        {"text": " " + " ".join(rng.choices(words[label], k=5)), "label": label} for label in ["dull", "fine"] * 150
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def recipe(models, data):
    settings = [
        "name=mine",
        f"base={models.encoder}",
        "labels=[dull,fine]",
        f"data.train={data}",
        "learning_rate=0.02",
        "epochs=3",
    ]
    return ["train", "recipe=custom", *(f"recipe.{setting}" for setting in settings)]


def test_a_trained_adapter_classifies_steers_and_can_be_rebuilt_from_its_card(cli, recipe, small, tmp_path):
    code, out, _ = cli(*recipe)
    folder = tmp_path / "results/trained/mine"
    assert code == 0 and "AUC 1.000" in out and "`texts.jsonl`" in (folder / "README.md").read_text()
    checkpoint = locate(str(folder))
    texts = [Reader(checkpoint, "full").ids("", text) for text in (" good star book good", " bad road server bad")]
    fine, dull = load_classifier(checkpoint, CPU, torch.float32).values(
        texts, pick_readout(checkpoint, "", "fine", "auto", False)
    )
    assert fine > 0 > dull
    run = dabexp.run(
        *small, "task=attribute", f"constraint.name={folder}", "constraint.label=fine", "metrics.external.name=null"
    )
    assert run.metrics.set_index("name").loc["internal_score", "judge"] == "mine"
    assert "force=true" in cli(*recipe)[2]
    assert cli("train", "--config-dir", folder, "--config-name", "recipe", "output=again")[0] == 0
    assert (tmp_path / "again/adapter_model.safetensors").read_bytes() == (
        folder / "adapter_model.safetensors"
    ).read_bytes()


def test_a_classifier_on_the_models_embeddings_is_linear_in_them_and_guides_mucola(
    cli, recipe, small, models, tmp_path
):
    code, out, err = cli(*recipe, f"recipe.embeddings={models.gpt2}", "recipe.precision=bf16")
    assert code == 0 and "AUC 1.000" in out, err
    folder = tmp_path / "results/trained/mine"
    checkpoint, reader = locate(str(folder)), Reader(locate(str(folder)), "full")
    ids, rows = shared_rows(locate(str(models.gpt2)), load_tokenizer(checkpoint))
    classifier = load_classifier(checkpoint, CPU, torch.float32)
    torch.testing.assert_close(classifier.table[ids], rows @ stored_map(checkpoint))
    texts = [reader.ids("", text) for text in (" good star book good", " bad road server bad")]
    fine, dull = classifier.values(texts, pick_readout(checkpoint, "", "fine", "auto", False))
    assert fine > 0 > dull

    words = [*small, "method=mucola", "method.steps=3", "method.threshold=99", "constraint.label=1", "trace=true"]
    own = f"method.classifier={folder}"
    plain, guided = dabexp.run(*words), dabexp.run(*words, own)
    assert "gradient of mine" in (guided.folder / "run.json").read_text()
    assert (plain.folder / "trace.jsonl").read_text() != (guided.folder / "trace.jsonl").read_text()
    assert "not trained on the embeddings" in cli(*words, f"method.classifier={models.roberta}")[2]
    assert "serves constraint=classifier" in cli(*small, "method=mucola", "task=keywords", own)[2]


def test_an_adapter_is_trained_further_from_where_it_stood(cli, recipe, tmp_path):
    scores = cli(*recipe)[1].splitlines()[0]
    further = [*recipe, f"recipe.base={tmp_path}/results/trained/mine", "recipe.learning_rate=1e-9", "output=further"]
    assert "must be those of mine: dull, fine" in cli(*further, "recipe.labels=[fine,dull]")[2]
    code, out, err = cli(*further)
    assert code == 0 and "AUC 1.000" in scores and out.startswith(scores), err
    assert locate(str(tmp_path / "further")).base.name == "encoder"


def test_a_classifier_cannot_read_the_embeddings_of_other_tokens(cli, recipe, models):
    code, _, err = cli(*recipe, f"recipe.embeddings={models.gpt2}", f"recipe.base={models.bert}")
    assert code == 1 and "does not spell with the tokens" in err


def test_detokenising_leaves_no_mark_in_either_part(tmp_path):
    text = "the `` sour '' is n't worth $ 5 . i ca n't go !"
    assert detokenised(Example(text, 0)).text == """The "sour" isn't worth $5. I can't go!"""
    rows = [{"text": own, "label": label} for own in ("it was n't .", "_num_ stars .") for label in (0, 1)]
    (path := tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    data = DataConfig(train=str(path), test=str(path), detokenise=True)
    parts = load_examples(RecipeConfig(labels=["dull", "fine"], data=data), 0)
    assert [row.text for part in parts for row in part] == ["It wasn't."] * 4


def test_an_unknown_label_names_its_line(cli, recipe):
    code, _, err = cli(*recipe, "recipe.labels=[dull,great]")
    assert code == 1 and "line 2: the label 'fine'" in err


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.name for path in BUNDLED.iterdir() if path.name != "soundness"))
def test_each_bundled_model_has_a_recipe(cli, name):
    """The judge of soundness is fitted by scripts/fit_judges.py."""
    for words in ([f"recipe={name}"], ["--config-dir", BUNDLED / name, "--config-name", "recipe"]):
        code, out, _ = cli("train", *words, "--cfg")
        assert code == 0 and f"name: {name}\n" in out


def test_the_two_halves_share_no_text(data):
    def half(number):
        settings = DataConfig(train=str(data), test=str(data), half=number)
        return [row.text for row in load_examples(RecipeConfig(labels=["dull", "fine"], data=settings), 0)[0]]

    assert not set(half(0)) & set(half(1)) and len(half(0)) + len(half(1)) == 300


def test_recasing_and_held_out_scores():
    assert recased(Example("i did n't like it , sadly .", 0)).text == "I didn't like it, sadly."
    scores = classification_scores(np.array([[0, 2], [0, -1], [0, -0.5], [0, -3]]), np.array([1, 1, 0, 0]))
    assert scores == pytest.approx({"accuracy": 0.75, "AUC": 0.75, "Matthews": 3**-0.5})


@pytest.mark.parametrize(
    ("sizes", "settings", "held_out"),
    [
        ((10, 10), {"balance": True}, [1, 1]),
        ((2, 2), {}, [1, 1]),
        ((28, 2), {}, [2, 1]),
        ((7, 7, 7), {}, [1, 1, 1]),
        ((10, 10, 1), {}, [1, 1, 0]),
        ((190, 10), {"max_rows": 5, "max_test_rows": 2}, [1, 1]),
    ],
)
def test_every_label_is_trained_on_and_held_out_whatever_the_seed(tmp_path, sizes, settings, held_out):
    rows = [f"text {label} {at},{label}\n" for label, size in enumerate(sizes) for at in range(size)]
    (tmp_path / "rows.csv").write_text("".join(["text,label\n", *rows]))
    data = DataConfig(train=str(tmp_path / "rows.csv"), **settings)
    for seed in range(300):
        train, test = load_examples(RecipeConfig(labels=list("abc"[: len(sizes)]), data=data), seed)
        assert {row.label for row in train} == set(range(len(sizes))) and not set(train) & set(test)
        assert [sum(row.label == label for row in test) for label in range(len(sizes))] == held_out


def test_a_held_out_part_that_has_every_label_stays_as_released(data):
    rows = [json.loads(line)["text"] for line in data.read_text().splitlines()]
    random.Random(0).shuffle(rows)
    train, test = load_examples(RecipeConfig(labels=["dull", "fine"], data=DataConfig(train=str(data))), 0)
    assert [row.text for row in test + train] == rows and len(test) == 30


@pytest.mark.parametrize("label", ["nan", "inf", "n/a"])
def test_a_fractional_label_that_is_no_number_names_its_line(tmp_path, label):
    (tmp_path / "rows.csv").write_text(f"text,label\nFine,0.9\nDull,{label}\n")
    data = DataConfig(train=str(tmp_path / "rows.csv"), threshold=0.5)
    with pytest.raises(dabexp.UserError, match=f"line 3: the label '{label}' is .* nor a number"):
        load_examples(RecipeConfig(labels=["dull", "fine"], data=data), 0)
