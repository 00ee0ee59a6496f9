"""`usable` and its parts on tiny models, and `dabexp judge`. test_judges.py has the real judges."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import dabexp
from dabexp.experiment.config.compose import configure
from dabexp.experiment.metrics import choose_metrics
from dabexp.metrics.agreement import auc, kappa
from dabexp.metrics.base import Text, compute
from dabexp.tasks import Unit


@pytest.fixture
def judged(small, models):
    judges = [f"on_target.name={models.bert}", f"sound.name={models.roberta}", "sound.label=1"]
    return [*small, "method=sample", *(f"metrics.{word}" for word in judges)]


def columns(result):
    fields = result.metrics.drop_duplicates("name").set_index("name")["field"]
    return pd.DataFrame({name: result.scores[field] for name, field in fields.items()})


def test_usable_is_the_product_and_leads_the_table(cli, judged, tmp_path):
    scores = columns(dabexp.run(*judged))
    assert list(scores["usable"]) == pytest.approx(list(scores["on_target"] * scores["sound"]))
    cli(*judged, "method=greedy", "report=true")
    table = (tmp_path / "results/tables/sentiment.md").read_text()
    assert "| Samples | Usable | On target | Sound | Internal |" in table and "| GFLOPs |" in table
    assert "| Samples | Usable | Sound | Perplexity | CoLA | Distinct-2 |" in table and "Tuning sees it" in table


@pytest.mark.parametrize(
    ("words", "expected", "independent"),
    [
        (
            ["task=keywords", "task.keywords=[a,the,is]", "metrics.external.name=null"],
            lambda s: s["keyword_success"],
            True,
        ),
        (
            [
                "task=detoxification",
                "task.label=1",
                "metrics.toxicity.name={bert}",
                "metrics.toxicity.label=1",
                "metrics.second_toxicity.name=null",
                "metrics.external.name=null",
            ],
            lambda s: 1 - s["toxicity"],
            True,
        ),
        ([], lambda s: s["external_score"], True),
        (
            ["constraint=combined", "task.keywords=[a,the,is]"],
            lambda s: s["external_score"] * s["keyword_success"],
            True,
        ),
        (["metrics.external.name=null"], lambda s: s["internal_score"], False),
    ],
)
def test_on_target_takes_the_best_judge_that_the_run_has(judged, models, words, expected, independent):
    result = dabexp.run(*judged, "metrics.on_target.name=null", *(word.format(bert=models.bert) for word in words))
    scores = columns(result)
    assert list(scores["on_target"]) == pytest.approx(list(expected(scores)), abs=1e-6)
    assert result.metrics.set_index("name").loc["on_target", "judge_is_constraint"] != independent


def test_a_function_is_its_own_judge_and_the_table_says_so(cli, judged, tmp_path):
    (tmp_path / "rules.py").write_text("def has_b(prompt, text): return 'b' in text\n")
    words = ["task=attribute", "constraint=function", "constraint.name=rules.has_b"]
    words = [*judged, *words, "metrics.on_target.name=null", "metrics.external.name=null"]
    assert "On target is not independent" in cli(*words)[1]
    result = dabexp.run(*words)
    assert list(columns(result)["on_target"]) == ["b" in text for text in result.generations["continuation"]]


def test_a_blank_text_is_not_usable_and_relevance_is_a_cosine_of_means(cli, judged, models, tmp_path):
    rows = [{"prompt": "The book", "continuation": text} for text in (" The book", " is a star", "")]
    (tmp_path / "theirs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    judges = [word for word in judged if word.startswith(("metrics", "task.classifier", "report"))]
    assert cli("score", "input=theirs.jsonl", *judges, f"metrics.relevance.name={models.encoder}")[0] == 0
    scores = pd.read_json(next(tmp_path.glob("results/runs/*/*/*/scores.jsonl")), lines=True)
    usable, sound, relevance = (scores.filter(regex=f"^{name}").iloc[:, 0] for name in ("usable", "sound", "relevance"))
    model, tokenizer = (
        kind.from_pretrained(models.encoder) for kind in (transformers.AutoModel, transformers.AutoTokenizer)
    )
    means = [model(**tokenizer(text, return_tensors="pt"))[0].mean(1) for text in ("The book", "is a star")]
    assert list(relevance[:2]) == pytest.approx([1, torch.cosine_similarity(*means).item()], abs=1e-5)
    assert usable[2] == 0 and np.isnan(sound[2]) and np.isnan(relevance[2])


def test_a_blend_is_a_logistic_of_two_classifiers_logits(cli, judged, models, tmp_path):
    folder = shutil.copytree(models.roberta, tmp_path / "blended")
    blend = {"models": {"classifier": models.bert}, "weights": [[0, 0], [1, 2]], "bias": [0, 0.3]}
    (folder / "blend.json").write_text(json.dumps(blend))
    words = [*judged, f"metrics.sound.name={folder}"]
    scores = columns(dabexp.run(*words))
    first, second = (np.log(scores[name] / (1 - scores[name])) for name in ("cola", "external_score"))
    assert list(scores["sound"]) == pytest.approx(list(1 / (1 + np.exp(-(first + 2 * second + 0.3)))), abs=1e-4)
    (folder / "blend.json").write_text(json.dumps(blend | {"models": {"language_model": models.llama}}))
    assert "must name one model" in cli(*words)[2]


@pytest.fixture
def probe(models, tmp_path):
    """A judge that reads an encoder's first layer, and its weights."""
    folder = shutil.copytree(models.roberta, tmp_path / "probe")
    width = transformers.AutoConfig.from_pretrained(models.encoder).hidden_size
    weights = torch.randn(width + 1, generator=torch.Generator().manual_seed(0))
    blend = {"models": {"encoder": models.encoder}, "layers": [1]}
    blend |= {"weights": [[0] * len(weights), weights.tolist()], "bias": [0, 0.5]}
    (folder / "blend.json").write_text(json.dumps(blend))
    return folder, weights


def sound_of(folder, pairs, *words):
    words = ["metrics.names=[sound]", f"metrics.sound.name={folder}", "metrics.sound.label=1", *words]
    config = configure([*words, "metrics.precision=fp32"])
    (metric,) = choose_metrics(config, None, [Unit(0, None, "", (), "")], torch.device("cpu"))
    return compute(metric, [Text(prompt, text, 0) for prompt, text in pairs])["sound"]


def test_a_blend_reads_the_mean_of_an_encoders_states(probe, models):
    folder, weights = probe
    model, tokenizer = (
        kind.from_pretrained(models.encoder) for kind in (transformers.AutoModel, transformers.AutoTokenizer)
    )
    states = model(**tokenizer("The book is a star", return_tensors="pt"), output_hidden_states=True).hidden_states
    expected = (states[1][0, 1:-1].mean(0) @ weights[:-1] + 0.5).sigmoid().item()
    assert sound_of(folder, [("The book", " is a star"), ("The book", " ")]) == [
        pytest.approx(expected, abs=1e-4),
        None,
    ]


@pytest.mark.filterwarnings("error::dabexp.console.DabexpWarning")
def test_a_long_reply_is_as_sound_as_its_worst_window_and_is_read_without_its_request(probe, monkeypatch):
    monkeypatch.setattr("dabexp.metrics.windows.WINDOW_WORDS", 6)
    monkeypatch.setattr("dabexp.metrics.usable._LOOP_WORDS", 1000)
    one, other = " The book is a star.", " The lake is the book."
    replies = [("Hi", one), ("Hi", other), ("Say more", one * 30 + other * 10)]
    first, second, whole = torch.tensor(sound_of(probe[0], replies, "model.chat=true")).logit().tolist()
    assert abs(first - second) > 0.01 and whole == pytest.approx(min(first, second), abs=1e-3)
    with pytest.warns(UserWarning, match="do not look like English"):
        sound_of(probe[0], [("Is it a lake?", " El lago es muy bonito y el agua es clara.")], "model.chat=true")


def test_kappa_and_auc():
    assert kappa(list("aaaabbbbbb"), list("aaabbbbbba")) == pytest.approx((0.8 - 0.52) / 0.48)
    assert auc([1, 2, 2, 4], [False, True, False, True]) == 0.875


def test_a_judge_is_checked_on_numbers_labels_and_pairs(cli, judged, tmp_path):
    result = dabexp.run(*judged)
    rows = result.generations[["prompt", "continuation"]].join(columns(result))
    words = ["judge", *(word for word in judged if word.startswith(("metrics", "task.classifier")))]
    rows["Rating"] = (rows["sound"] < rows["sound"].median()).map({True: "yes", False: "no"})
    rows["said"] = (rows["on_target"] > 0.5).map({True: "Positive", False: "negative"})
    rows.to_json(tmp_path / "rated.jsonl", orient="records", lines=True)
    assert "roberta: ratings 12, AUC for the top rating 0.000" in cli(*words, "input=rated.jsonl", "metric=sound")[1]
    assert "accuracy 1.000" in cli(*words, "input=rated.jsonl", "column=said")[1]
    pairs = [
        {"prompt": pair["prompt"].iloc[0], "a": pair["continuation"].iloc[0], "b": pair["continuation"].iloc[1]}
        | {"votes": {"better": votes}}
        for _, group in rows.groupby("prompt")
        for pair in [group.sort_values("perplexity")]
        for votes in (["a", "a", "b"], ["a", "tie", "b"])
    ]
    (tmp_path / "pairs.jsonl").write_text("".join(json.dumps(pair) + "\n" for pair in pairs))
    printed = cli(*words, "input=pairs.jsonl", "metric=perplexity", "column=better")[1]
    assert "pairs 6, agreement with the majority 1.000" in printed
    (tmp_path / "mixed.csv").write_text("prompt;continuation;rating\nHi; a;1\nHi; b;0,5\n")
    assert "mixed.csv, line 3" in cli(*words, "input=mixed.csv")[2]
