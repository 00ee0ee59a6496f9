"""`dabexp runs`, on stored runs that no model made."""

import csv
import itertools
import json
import shutil
import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import pytest
from processes import is_killed
from stored import store_run

from dabexp import files
from dabexp.cli.runs.actions import act
from dabexp.console import terminal
from dabexp.errors import UserError
from dabexp.experiment.config.runs import RunsConfig
from dabexp.experiment.store.condition import find_all
from dabexp.experiment.store.folder import RunFolder

FIRST_RELEASE = Path(__file__).parents[1] / "data/release1"
TEXT = '=1+1, "[bold]é\x1b[2J\nend'


def store(root, method, score, **options):
    """With a config and its texts' checksum, as a real run has."""
    folder = store_run(root, method, score, **options)
    folder.create("seed: 0\n", folder.info())
    folder.record(folder.generations_file, folder.generations())
    return folder


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")
    store(root, "bolt", 0.4, text=TEXT)
    store(root, "dab", 0.6, weight=1)
    store(root, "dab", 0.7, weight=2, judge="other")
    return root


@pytest.fixture
def ours(originals, tmp_path):
    """BOLT's run, and DAB's at weights 1 and 2."""
    runs = find_all(shutil.copytree(originals, tmp_path / "results"))
    return sorted((run.folder for run in runs), key=lambda folder: folder.info()["settings"]["method"].get("weight", 0))


@pytest.fixture
def runs(capsys, monkeypatch, tmp_path):
    """The command as `cli` runs it, less the half second that composing takes: (failed, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run(action, *words, **settings):
        try:
            with terminal():
                act(RunsConfig(action, ids=list(words), **settings))
            error = ""
        except UserError as refusal:
            error = str(refusal)
        out, err = capsys.readouterr()
        return bool(error), out, err + error

    return run


def ids(*folders):
    return {folder.path.name for folder in folders}


def present(root):
    return ids(*find_all(Path(root)))


def contents(root):
    return {path.relative_to(root): path.read_bytes() for path in Path(root).glob("runs/*/*/[!.]*/[!.]*")}


def listed(out):
    return {line.split("  ")[0]: line for line in out.splitlines()[1:] if "  " in line}


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new, 1))


def unfinish(folder):
    rows = folder.generations()[:4]
    folder.drop_scores()
    folder.generations_file.unlink()
    files.append_line(folder.path / "part.0-of-2.jsonl", {"samples": rows, "cost": {}, "machine": {}})


@pytest.mark.slow
def test_a_list_tells_runs_apart_and_imports_no_torch(ours, tmp_path):
    script = "import sys, dabexp.cli; dabexp.cli.main(['runs']); assert 'torch' not in sys.modules"
    before = set(tmp_path.rglob("*"))
    lines = listed(subprocess.check_output([sys.executable, "-B", "-c", script], text=True, cwd=tmp_path))
    assert lines.keys() == ids(*ours) and set(tmp_path.rglob("*")) == before
    assert lines[ours[2].path.name].split()[1:] == [
        "complete",
        "sentiment",
        "dab",
        "gpt2-large",
        "16",
        "method.weight=2",
    ]


def test_runs_are_picked_by_where_and_by_id(cli, runs, ours):
    bolt, light, heavy = ours
    assert listed(runs("list", where={"method": "dab", "model": "gpt2_large"})[1]).keys() == ids(light, heavy)
    words = bolt.path.name[:5], heavy.path.name, light.path
    assert listed(cli("runs", "list", *words, "where={method.weight:[1,2]}")[1]).keys() == ids(light, heavy)
    shutil.copytree(bolt.path, bolt.path.with_name(f"{bolt.path.name} old"))
    assert "fits 2 runs" in runs("remove", words[0], yes=True)[2]
    assert listed(runs("list", bolt.path.name)[1]).keys() == ids(bolt)
    assert listed(runs("list", status="copy")[1]).keys() == {f"{bolt.path.name} old"}
    assert "starts with 12e3." in cli("runs", "ids=[12e3]")[2]


def test_each_state_of_a_folder_has_its_status(ours, tmp_path):
    def status(folder):
        return next(str(run.condition) for run in find_all(tmp_path / "results") if run.path == folder.path)

    first, second, third = ours
    unfinish(first)
    assert status(first) == "incomplete: 4 of 16 samples"
    with first.locked("part.0-of-2"):
        assert status(first) == "running"
    first.update_info(failed=True)
    assert status(first) == "failed: 4 of 16 samples"
    edit(second.generations_file, "fine", "good")
    assert status(second) == "damaged: generations.jsonl has been changed"
    second.generations_file.unlink()
    assert status(second) == "complete: no texts"
    second.info_file.unlink()
    assert status(second) == "damaged: run.json is missing"
    edit(third.info_file, '"format": 1', '"format": 2')
    assert status(third).startswith("unreadable") and "Upgrade" in status(third)


def test_a_status_that_dabexp_never_writes_is_damage_though_no_checksum_shows_it(tmp_path):
    run = find_all(shutil.copytree(FIRST_RELEASE / "finished", tmp_path / "results"))[0]
    edit(run.folder.info_file, '"complete"', '"Complete"')
    assert str(run.condition) == "damaged: run.json has an unknown status"


def test_show_gives_settings_scores_and_texts_as_text(runs, ours):
    edit(ours[1].info_file, "{", "")
    failed, out, _ = runs("show", *(folder.path.name for folder in ours[:2]))
    assert not failed and ["method.name", "bolt"] in map(str.split, out.splitlines()) and "0.400" in out
    assert r"[bold]é\x1b[2J\nend" in out and "damaged: run.json is damaged" in out


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"action": "remove", "yes": True}, "Say which runs"),
        ({"action": "remove", "ids": [""]}, "An id is empty"),
        ({"action": "delete"}, "Choose from: list"),
        ({"status": "broken"}, "Choose from: complete"),
        ({"action": "export", "output": "runs.xlsx"}, "output=NAME.zip"),
        ({"action": "merge"}, "Add input"),
        ({"output": "runs.zip"}, "Only dabexp runs export"),
    ],
)
def test_mistakes_are_explained(settings, message):
    with pytest.raises(UserError, match=message):
        RunsConfig(**settings)


def test_a_runs_setting_is_no_option_of_a_command_that_reads_runs(cli, ours):
    code, _, err = cli("runs", "remove", "method=dab", "yes=true")
    assert code == 1 and "where='{method:dab}'" in " ".join(err.split())
    code, _, err = cli("report", "method=dab")
    assert code == 1 and "There is no option method" in err


def test_removing_asks_first_and_refuses_with_no_terminal(runs, ours, monkeypatch):
    failed, _, err = runs("remove", where={"method": "dab"})
    assert failed and "yes=true" in err and present("results") == ids(*ours)
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    for answer, left in (("", ours), ("y", ours[:1])):
        monkeypatch.setattr("builtins.input", lambda answer=answer: answer)
        _, out, err = runs("remove", where={"method": "dab"})
        assert listed(out).keys() == ids(*ours[1:]) and "Remove 2 runs" in err and present("results") == ids(*left)
    assert not list(Path("results/runs/sentiment/dab").rglob("*.json*"))


def test_a_run_that_is_finished_while_the_question_is_open_is_kept(runs, ours, monkeypatch):
    ours[0].update_info(status="incomplete", failed=True)
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda: ours[0].update_info(status="complete") or "y")
    failed, _, err = runs("remove", status="failed")
    assert failed and "is now complete" in err and present("results") == ids(*ours)


def test_damaged_runs_are_removed_and_one_that_is_being_written_is_not(cli, runs, ours):
    ours[0].info_file.write_text("")
    assert cli("runs", "remove", "status=damaged", "yes=true")[0] == 0 and present("results") == ids(*ours[1:])
    ours[1].scores_file.write_text("{")
    with ours[2].locked("scores"):
        failed, _, err = runs("remove", where={"method": "dab"}, yes=True)
    assert failed and "a process is writing it" in err and present("results") == ids(ours[2])


def test_a_job_is_busy_between_generating_and_scoring(cli, small, monkeypatch):
    seen = []
    monkeypatch.setattr("dabexp.experiment.run.score", lambda folder, *_: seen.append(folder.is_busy()))
    assert cli(*small, "method=greedy", "task.samples=1", "task.max_prompts=1", "metrics=none")[0] == 0
    assert seen == [True] and [run.condition.status for run in find_all(Path("results"))] == ["generated"]


def test_an_export_merges_byte_for_byte_and_once(runs, ours):
    assert not runs("export", output="all.zip")[0]
    assert "Took 3 runs" in runs("merge", input="all.zip", results_dir="theirs")[1]
    assert contents("theirs") == contents("results")
    failed, out, _ = runs("merge", input="all.zip")
    assert not failed and out.count("Already here") == 3
    archive = Path("all.zip").read_bytes()
    assert "exists" in runs("export", output="all.zip", where={"method": "dab"})[2]
    assert Path("all.zip").read_bytes() == archive
    Path("cut.zip").write_bytes(archive[:-30])
    assert "cannot be unpacked" in runs("merge", input="cut.zip")[2]


def test_a_merge_overwrites_nothing_and_says_what_it_skipped(runs, ours):
    theirs = [RunFolder(Path("theirs", *folder.path.parts[-4:])) for folder in ours]
    shutil.copytree("results", "theirs")
    theirs[0].write_lines(theirs[0].generations_file, [row | {"continuation": "!"} for row in theirs[0].generations()])
    store(Path("theirs"), "dab", 0.6, weight=1, scored=["cola"])
    theirs[2].update_info(tables=["paper"])
    new, damaged, unfinished, reconfigured = (store(Path("theirs"), "cold", 0.5, seed=seed) for seed in range(4))
    edit(damaged.scores_file, "0.3", "0.9")
    unfinish(unfinished)
    edit(reconfigured.config_file, "0", "1")
    before, source = contents("results"), contents("theirs")
    failed, _, err = runs("merge", input="theirs")
    reasons = ["other texts", "scores of cola", "table paper", "scores.jsonl has been", "4 of 16", "config.yaml"]
    for folder, reason in zip([*theirs, damaged, unfinished, reconfigured], reasons, strict=True):
        assert any(folder.path.name in line and reason in line for line in err.splitlines()), reason
    assert failed and present("results") == ids(*ours, new)
    assert before.items() <= contents("results").items() and contents("theirs") == source


def test_runs_of_the_first_release_merge_from_a_folder_zipped_by_hand(runs):
    shutil.make_archive("theirs", "zip", FIRST_RELEASE, "finished")
    assert not runs("merge", input="theirs.zip")[0]
    assert contents("results") == contents(FIRST_RELEASE / "finished")


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [{"action": "merge", "input": "theirs"}, {"action": "remove", "where": {"table": "draft"}, "yes": True}],
    ids=lambda settings: settings["action"],
)
def test_a_kill_at_any_write_leaves_each_run_whole_or_absent_and_the_same_command_finishes(runs, ours, settings):
    ours[0].update_info(tables=["draft"])
    ours[1].update_info(tables=["draft", "paper"])
    shutil.rmtree(ours[2].path)
    Path("results").rename("theirs")

    def state():
        """Each run's id, number of files and tables."""
        found = find_all(Path("results"))
        assert {run.condition.status for run in found} <= {"complete"}
        return {(run.path.name, len(list(run.path.glob("[!.]*"))), *run.tables) for run in found}

    def reset():
        shutil.rmtree("results", ignore_errors=True)
        if settings["action"] == "remove":
            shutil.copytree("theirs", "results")
        return state()

    before = reset()
    assert not runs(**settings)[0]
    after, seen = state(), []
    for writes in itertools.count():
        reset()
        if not is_killed(partial(act, RunsConfig(**settings)), writes):
            break
        seen.append(state())
        assert seen[-1] <= before | after
        if seen[-1] != after:
            assert not runs(**settings)[0] and state() == after
    assert before in seen and after in seen and any(own not in (before, after) for own in seen)


def test_removing_by_a_table_leaves_the_other_tables_alone_and_the_question_names_both(runs, ours, monkeypatch):
    only, shared, _ = ours
    only.update_info(tables=["draft"])
    shared.update_info(tables=["draft", "paper", "talk"])
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda: "y")
    failed, _, err = runs("remove", where={"table": ["draft", "talk"]})
    assert not failed and present("results") == ids(*ours[1:]) and shared.info()["tables"] == ["paper"]
    assert "Remove 1 run for good, from the table draft; and take 1 run out of the tables draft and talk" in err
    assert "but not out of the table paper?" in err
    shared.update_info(tables=["draft", "paper"])
    assert "for good, from the tables draft and paper" in runs("remove", shared.path.name, yes=True)[1]
    assert present("results") == ids(ours[2])


@pytest.mark.parametrize(
    "change",
    [lambda folder: folder.update_info(tables=["paper"]), lambda folder: (folder.path / "notes.txt").touch()],
)
def test_a_run_that_gains_a_table_or_a_file_while_the_question_is_open_is_kept(runs, ours, monkeypatch, change):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda: change(ours[0]) or "y")
    failed, _, err = runs("remove", ours[0].path.name)
    assert failed and "have changed" in err and present("results") == ids(*ours)


SURPLUS = {
    "a trace": lambda copy, _: copy.write_lines(copy.trace_file, [row | {"steps": []} for row in copy.scores()]),
    "texts": lambda _, original: original.generations_file.unlink(),
    "other texts": lambda copy, _: copy.write_lines(
        copy.generations_file, [row | {"continuation": "!"} for row in copy.generations()]
    ),
    "scores of perplexity": lambda _, original: original.save_scores(original.scores(), original.metrics()[:1]),
    "a place in the table paper": lambda copy, _: copy.update_info(tables=["paper"]),
    ".notes": lambda copy, _: (copy.path / ".notes").mkdir(),
}


@pytest.mark.parametrize("more", SURPLUS)
def test_a_copy_that_holds_more_than_its_original_goes_only_by_name(runs, ours, more):
    plain, copy = (RunFolder(shutil.copytree(own.path, own.path.with_name(f"{own.path.name} 2"))) for own in ours[:2])
    SURPLUS[more](copy, ours[1])
    failed, _, err = runs("remove", status="copy", yes=True)
    assert failed and f"also holds {more}." in err and copy.path.exists() and not plain.path.exists()
    failed, out, _ = runs("remove", str(copy.path), yes=True)
    assert not failed and f"also holds {more}" in out and present("results") == ids(*ours)


def test_a_users_own_files_are_named_when_they_are_left_behind_or_removed(runs, ours):
    for path in (ours[0].path / "notes.txt", ours[1].path.with_name("todo.md"), Path("results/ratings.csv")):
        path.write_text("Mine.")
    with ours[1].locked():
        (ours[1].path / f".run.json.{'0' * 32}").touch()
    for _ in ("new", "already there"):
        failed, _, err = runs("merge", input="results", results_dir="theirs")
        assert not failed and err.splitlines() == [
            f"Warning: Left behind in {ours[0].path.name}, as no part of a run: notes.txt.",
            "Warning: Left behind, as no part of a run: ratings.csv and runs/sentiment/dab/todo.md.",
        ]
    assert "notes.txt" in runs("export", output="all.zip")[2]
    assert "also holds notes.txt" in runs("remove", where={"method": "bolt"}, yes=True)[1]


def test_an_export_leaves_out_what_a_merge_would_refuse(runs, ours):
    unfinish(ours[0])
    failed, _, err = runs("export", output="some.zip")
    with zipfile.ZipFile("some.zip") as archive:
        assert {Path(name).parent.name for name in archive.namelist()} == ids(*ours[1:])
    assert failed and "incomplete" in err


def test_texts_are_exported_beside_their_own_scores(runs, ours):
    lines = ours[1].scores_file.read_text().splitlines(keepends=True)
    ours[1].scores_file.write_text("".join(reversed(lines)))
    assert not runs("export", output="all.jsonl")[0]
    rows = list(map(json.loads, Path("all.jsonl").read_text().splitlines()))
    first = {row["run"]: row for row in rows if (row["prompt_index"], row["sample_index"]) == (0, 0)}
    bolt, light, heavy = (first[folder.path.name] for folder in ours)
    assert len(rows) == 48 and bolt["continuation"] == TEXT
    assert (light["method.weight"], light["external_score@judge"]) == (1, pytest.approx(0.4))
    assert (heavy["external_score@judge"], heavy["external_score@other"]) == (None, pytest.approx(0.5))
    assert not runs("export", where={"method": "bolt"}, output="bolt.csv")[0]
    with Path("bolt.csv").open(encoding="utf-8-sig", newline="") as file:
        row = next(csv.DictReader(file))
    assert (row["method"], row["continuation"]) == ("bolt", f"'{TEXT}")
    assert float(row["external_score"]) == pytest.approx(0.2)


def test_a_sheet_of_replies_shows_each_prompts_rules_and_asks_for_junk(runs, tmp_path):
    rules = [{"count": {"unit": "words", "max": 9}}, {"forbid": ["very"]}]
    folder = store(tmp_path / "results", "search", 0.5, task={"target": None}, row=lambda at: {"rules": rules})
    settings = folder.info()["settings"]
    folder.update_info(settings=settings | {"model": settings["model"] | {"chat": True}})
    folder.path.rename(RunFolder.of("results", folder.info()["settings"]).path)
    assert not runs("export", output="sheet.jsonl", blind=True)[0]
    (row,) = files.read_lines(Path("sheet.jsonl"))
    assert row["rules"] == "count: {unit: words, max: 9}\nforbid: [very]"
    assert list(row)[-3:] == ["text", "sound", "junk"]
