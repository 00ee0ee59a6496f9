"""What a run tells the report beside its scores: its table's description, and the command that makes it."""

import shlex
import shutil

import pytest
from stored import store_run
from stored_replies import store_replies

import dabexp
from dabexp.experiment.config.reports import ReportConfig
from dabexp.reports.command import command, needs
from dabexp.reports.runs import find_runs
from dabexp.reports.sections import sections_of

AWKWARD = 'It\'s "sad", ${HOME} \\" $(x)\n= [1,2] {prompt} \\'
MINE = """
from dataclasses import dataclass
from dabexp.methods.controls import Sample

@dataclass
class Mine(Sample):
    name: str = "mine"
"""


def sections(root):
    return sections_of(find_runs(root), ReportConfig())


def ids(root):
    return {run.folder.path.name: (run.tables, sorted(run.metrics)) for run in find_runs(root)}


@pytest.mark.parametrize(
    ("words", "values"),
    [
        (["method.steps=2", "task.target=negative", "profile=paper", "table=mine"], {}),
        (
            ["method=prompt", "method.top_k=null", "metrics=none", "task.prompts=null"],
            {"method.instruction": AWKWARD, "prompt": "1.50"},
        ),
        (["constraint=combined", "method=sample", "task.keywords=[the,[a,an]]", "metrics=none"], {}),
        (["task=rules", "method=sample", "metrics=none"], {"task.rules": [{"count": {"unit": "words", "max": 9}}]}),
        (["method=sample", "method._target_=mine.Mine", "method.name=mine", "metrics=none"], {}),
    ],
)
def test_a_rows_command_makes_that_row(cli, small, tmp_path, words, values):
    (tmp_path / "mine.py").write_text(MINE)
    for seed in (0, 3):
        dabexp.run(*small, *words, seed=seed, **values)
    (section,) = sections(tmp_path / "results")
    typed = command(*section.group.entries, section.name)
    assert ("--config-dir" in typed) == ("method.name=mine" in words)
    for line in typed.split("\ndabexp"):
        code, _, err = cli(*shlex.split(line.removeprefix("dabexp")), "results_dir=again", "report=false", "device=cpu")
        assert code == 0, err
    assert ids(tmp_path / "again") == ids(tmp_path / "results") and len(ids(tmp_path / "again")) == 2


@pytest.mark.parametrize("first", ["metrics=none", "metrics.names=[rep_3gram]"])
@pytest.mark.parametrize("method", [[], ["method._target_=mine.Mine", "method.name=mine"]])
def test_a_rows_command_also_makes_the_scores_that_it_got_later(cli, small, tmp_path, first, method):
    (tmp_path / "mine.py").write_text(MINE)
    words = [word for word in small if not word.startswith("metrics")]
    folder = dabexp.run(*words, "method=sample", *method, first, results_dir="results").folder
    assert cli("score", folder.name, "metrics.names=[distinct_2]", "report=false")[0] == 0
    (section,) = sections(tmp_path / "results")
    typed, made = command(*section.group.entries, section.name), ids(tmp_path / "results")
    for line in typed.splitlines():
        words = shlex.split(line)[1:]
        if words[0] == "score":  # it names the run's own folder, which this test has made elsewhere
            words[1] = folder.name
        code, _, err = cli(*words, "results_dir=again", "report=false", "device=cpu")
        assert code == 0, err
    assert ids(tmp_path / "again") == made and "distinct_2" in made[folder.name][1]
    assert list(needs(section.group, *section.group.entries)) == [
        f"It reads {tmp_path / 'prompts.txt'}, which this page does not hold."
    ]


def test_a_row_says_which_of_its_columns_need_a_reading(tmp_path):
    store_replies(tmp_path, "search", passes=[1, 0], usable=[1, 0])
    (section,) = sections(tmp_path)
    (sentence,) = needs(section.group, *section.group.entries)
    assert sentence.startswith("It does not make “Read: usable”. That needs a blind reading")


def test_a_scored_files_command_scores_it_again(cli, small, tmp_path):
    (tmp_path / "theirs.csv").write_text("prompt,continuation\nThe book, is fine\n")
    judges = [word for word in small if word.startswith(("metrics", "task.classifier", "report"))]
    assert cli("score", "input=theirs.csv", *judges, "label=other")[0] == 0
    (section,) = sections(tmp_path / "results")
    assert cli(*shlex.split(command(*section.group.entries, section.name))[1:], "results_dir=again")[0] == 0
    assert ids(tmp_path / "again") == ids(tmp_path / "results")


def test_about_reaches_the_report_and_leaves_the_run_as_it_is(cli, small, tmp_path, forbid):
    words = [*small, "method=greedy", "metrics=none", "table=ablations"]
    folder = dabexp.run(*words).folder
    assert sections(tmp_path / "results")[0].about.title is None  # the name alone makes it no shipped experiment
    forbid("dabexp.experiment.run.generate_batches")
    for about in (["about.title=First"], ["about.title=Second", "about.rank=2"], []):
        assert dabexp.run(*words, *about).folder == folder
    assert [(found.heading, found.about.rank) for found in sections(tmp_path / "results")] == [("Second, no cue", 2)]


def test_runs_that_are_too_old_to_describe_their_table_take_their_experiments_words(tmp_path):
    store_run(tmp_path, "dab", 0.5, table="frontier")
    assert sections(tmp_path)[0].heading == "Control against fluency, no cue"
    shutil.rmtree(tmp_path / "runs")
    store_run(tmp_path, "dab", 0.5, task={"name": "frontier"})
    assert sections(tmp_path)[0].about.title is None


def test_a_sweep_prints_its_paired_test(cli, small):
    code, out, _ = cli("-m", *small, "method=greedy,sample", "metrics.names=[external_score]")
    assert code == 0 and "Differences from greedy" in out and "highest External score" in out
