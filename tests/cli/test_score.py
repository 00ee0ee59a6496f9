"""`dabexp score ID`. experiment/store/test_old_formats.py scores each release's runs with it."""

import json

import pytest

import dabexp
from dabexp.experiment.store.folder import RunFolder


def judges(folder):
    return [(entry["name"], entry["judge"]) for entry in RunFolder(folder).metrics() if "median" not in entry["name"]]


def test_typed_metrics_and_judges_are_added_to_those_that_a_run_has(cli, small, models):
    folder = dabexp.run(*small, "method=greedy", "metrics.names=[cola]").folder
    words = "score", folder.name[:6], "device=cpu", "report=false"
    assert cli(*words)[0] == 0 and judges(folder) == [("cola", "roberta")]
    assert cli(*words, "metrics.names=[perplexity]")[0] == 0
    assert cli(*words, "metrics.names=[perplexity]", f"metrics.perplexity.name={models.gpt2}")[0] == 0
    assert judges(folder) == [("cola", "roberta"), ("perplexity", "llama"), ("perplexity", "gpt2")]


def test_a_run_with_no_judges_gets_todays_for_its_task(cli, small):
    folder = dabexp.run(
        *(word for word in small if not word.startswith("metrics.")),
        "method=greedy",
        "task.target=negative",
        "metrics=none",
    ).folder
    code, out, err = cli("score", folder, "--cfg")
    assert code == 0 and "name: bundled:sentiment_judge\n    label: negative" in out, err


def test_references_are_read_from_the_prompts_file(cli, small, tmp_path):
    row = {"prompt": "The", "keywords": ["book"], "references": ["The book is good."]}
    (tmp_path / "rows.jsonl").write_text(json.dumps(row) + "\n")
    task = "task=keywords", "task.prompts=rows.jsonl", "method=greedy", "metrics.names=[keyword_success]"
    folder = dabexp.run(*small, *task).folder
    code, _, err = cli("score", folder.name, "metrics.names=[bleu]", "report=false")
    assert code == 0 and ("bleu", None) in judges(folder), err


@pytest.mark.parametrize(
    ("run", "typed", "message"),
    [([], "task.target=negative", "Drop task.target="), (["shard=0/2"], "device=cpu", "cannot be scored: incomplete")],
)
def test_what_cannot_be_done_is_refused(cli, small, tmp_path, run, typed, message):
    assert cli(*small, "method=greedy", "metrics=none", *run)[0] == 0
    (folder,) = tmp_path.glob("results/runs/*/*/*")
    code, _, err = cli("score", folder.name, typed)
    assert code == 1 and message in " ".join(err.split())
