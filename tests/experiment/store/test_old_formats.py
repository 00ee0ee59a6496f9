"""What each release stored opens, whole. See the README.md in each of data/release1, 2 and 3."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml
from hydra.utils import get_class

from dabexp.experiment.store.condition import FoundRun, find_all
from dabexp.experiment.store.folder import RunFolder

DATA = Path(__file__).parents[2] / "data"
RELEASES = ["release1", "release2", "release3"]
DAB = "runs/sentiment/dab/1db2230ea6ba"  # of the first release and of the third


def runs_of(release, results="finished"):
    return [run.path.relative_to(DATA / release) for run in find_all(DATA / release / results)]


def can_be_repeated(path):
    """Whether it ran no user's code, and its method is still at the version that it had."""
    config = (path / "config.yaml").read_text()
    if "method" not in yaml.safe_load(config) or re.search(r"_target_: (?!dabexp\.)|kind: function", config):
        return False
    version = json.loads((path / "run.json").read_text())["settings"]["method"]["version"]
    return get_class(yaml.safe_load(config)["method"]["_target_"]).version == version


def repeatable(release, results):
    runs = [run for run in runs_of(release, results) if can_be_repeated(DATA / release / run)]
    return [pytest.param(release, run, id=f"{release}-{run.parent.name}-{run.name[:4]}") for run in runs]


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """Makes the current folder that of a release's user."""

    def copy(release):
        shutil.copytree(DATA / release, tmp_path, dirs_exist_ok=True)
        shutil.copytree(DATA / "release1/models", tmp_path / "models", dirs_exist_ok=True)
        shutil.copy(DATA / "release1/prompts.txt", tmp_path)
        monkeypatch.chdir(tmp_path)

    return copy


def assert_holds(folder, original, name):
    """The file has every value of the original's, and may have more columns."""
    before, now = (pd.read_json(Path(root, name), lines=True) for root in (original, folder))
    pd.testing.assert_frame_equal(now[before.columns], before, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("release", RELEASES)
def test_every_run_is_shown_and_reported_with_every_score(cli, unpack, release):
    unpack(release)
    runs = runs_of(release)
    assert {FoundRun(run).condition.status for run in runs} == {"complete"}
    code, out, err = cli("runs", "show", "where={}", "results_dir=finished")
    assert code == 0 and all(run.name in out for run in runs), err
    code, _, err = cli("report", "results_dir=finished")
    assert code == 0, err
    rows = pd.concat(pd.read_csv(path, dtype=str) for path in Path("finished/tables").glob("*.csv"))
    for run in runs:
        reported = rows[rows["run_ids"].str.contains(run.name)]
        assert {entry["name"] for entry in RunFolder(run).metrics()} <= set(reported["metric"]), run


def test_the_first_releases_runs_get_their_titles_and_notes(cli, unpack):
    unpack("release1")
    assert cli("report", "results_dir=finished", "reference=dab", "columns=[external_score,perplexity]")[0] == 0
    table = Path("finished/tables/sentiment.md").read_text()
    assert "| External | Perplexity |" in table and "returned the sample that they started from" in table
    methods = list(pd.read_csv("finished/tables/sentiment.csv")["method"])
    assert methods.index("lm_steer") < methods.index("cold") < methods.index("rerank")


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_every_run_is_scored_by_its_id_to_the_scores_that_it_had(cli, unpack, forbid, release):
    """With its prompts' file and its user's code gone. A user's metric is the one kind that cannot be made again."""
    unpack(release)
    forbid("dabexp.experiment.run.generate_batches")
    Path("prompts.txt").unlink()
    runs = runs_of(release)
    for run in runs:
        RunFolder(run).drop_scores("generated")
    code, _, err = cli("score", *(run.name for run in runs), "results_dir=finished", "device=cpu", "report=false")
    assert code == 0, err
    for run in runs:
        before, now = (pd.DataFrame(RunFolder(path).scores()) for path in (DATA / release / run, run))
        before = before.drop(columns=before.filter(like="word_length").columns)
        pd.testing.assert_frame_equal(now[before.columns], before, rtol=1e-3, atol=1e-4, check_dtype=False)
        assert FoundRun(run).condition.status == "complete"


@pytest.mark.slow
@pytest.mark.parametrize(("release", "run"), [*repeatable("release1", "halved"), *repeatable("release3", "halved")])
def test_a_half_finished_run_is_resumed_to_the_text_that_its_release_wrote(cli, unpack, release, run):
    unpack(release)
    code, _, err = cli("--config-dir", run, "--config-name", "config", "metrics.names=[]")
    assert code == 0, err
    assert len(find_all(Path("halved"))) == len(runs_of(release, "halved"))
    assert_holds(run, DATA / release / "finished" / run.relative_to("halved"), "generations.jsonl")


@pytest.mark.slow
@pytest.mark.parametrize(("release", "run"), [*repeatable("release2", "finished"), *repeatable("release3", "finished")])
def test_a_stored_config_repeats_its_run_under_the_same_id(cli, unpack, release, run):
    """The third release's LM-Steer run reads that release's adapter and steer."""
    unpack(release)
    code, _, err = cli("--config-dir", run, "--config-name", "config", "results_dir=again", "metrics.names=[]")
    assert code == 0, err
    assert_holds("again" / run.relative_to("finished"), run, "generations.jsonl")


def test_dab_is_still_at_the_version_of_its_stored_runs():
    """Else the two tests above would pass over it."""
    assert can_be_repeated(DATA / "release1/halved" / DAB) and can_be_repeated(DATA / "release3/finished" / DAB)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "method", "words"),
    [
        ("release1", "lm_steer", ["method.steer=./trained/steer", "constraint.name=./trained/adapter"]),
        ("release2", "caa", ["method.steer=./trained/means", "constraint.name=./models/roberta"]),
    ],
)
def test_what_a_release_trained_still_steers(cli, unpack, release, method, words):
    unpack(release)
    words = [*words, f"method={method}", "model.name=./models/gpt2", "task.prompts=prompts.txt", "task.length=6"]
    plain = "metrics=none", "model.chat=false", "report=false"
    strength = {"lm_steer": "method.value", "caa": "method.strength"}[method]
    code, _, err = cli("-m", *words, f"{strength}=0,50", "constraint.label=1", "method.label=positive", *plain)
    assert code == 0, err
    unsteered, steered = ([row["tokens"] for row in run.folder.generations()] for run in find_all(Path("results")))
    assert steered != unsteered


@pytest.mark.slow
@pytest.mark.parametrize("release", ["release2", "release3"])
def test_a_config_with_settings_that_are_gone_makes_a_new_run_and_names_them(cli, unpack, release):
    unpack(release)
    (run,) = Path("finished").glob("runs/*/search/*")
    words = ["--config-dir", run, "--config-name", "config", "metrics.names=[]"]
    code, _, err = cli(*words)
    named = " ".join(err.split()).partition("no longer exist:")[2]
    assert code == 0 and all(key in named for key in ("growth", "deadband", "quota", "tail", "ending")), err
    assert len(list(run.parent.iterdir())) == 2 and FoundRun(run).condition.status == "complete"
    for typed in ("method.growth", "+method.widht"):
        code, _, err = cli(*words, f"{typed}=2")
        assert code == 1 and f"There is no option {typed.lstrip('+')}" in err


def test_a_misspelt_setting_in_a_users_method_file_stays_an_error(cli, small, tmp_path):
    (tmp_path / "method").mkdir()
    (tmp_path / "method/mine.yaml").write_text("_target_: dabexp.methods.search.Search\nname: mine\nwidht: 2\n")
    code, _, err = cli("--config-dir", tmp_path, *small, "method=mine")
    assert code == 1 and "There is no option method.widht" in err


def test_stored_ratings_count_and_an_old_sheet_can_still_be_rated(cli, unpack):
    unpack("release3")
    words = "input=filled.csv", "results_dir=finished", "rater=second", "by=model"
    code, _, err = cli("runs", "rate", *words)
    assert code == 0, err
    (entry,) = (entry for entry in RunFolder(Path("finished", DAB)).metrics() if entry["name"] == "read_on_target")
    assert entry["mean"] == 0.5 and [rater["name"] for rater in entry["raters"]] == ["pattern", "second"]
