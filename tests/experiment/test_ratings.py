"""Blind sheets, out and back, on stored runs that no model made."""

import csv
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from stored import store_run

from dabexp import files
from dabexp.cli.runs.actions import act
from dabexp.console import terminal
from dabexp.errors import UserError
from dabexp.experiment.config.runs import RunsConfig
from dabexp.experiment.score import missing_metrics, score
from dabexp.experiment.store.condition import FoundRun, find_all
from dabexp.experiment.store.old_formats import is_stale
from dabexp.metrics.lexical import Distinct, Keywords
from dabexp.reports.comparison import group_runs
from dabexp.reports.runs import find_runs
from dabexp.reports.significance import pair
from dabexp.tasks import Unit

PROMPTS = 12
KEYWORDS = {"target": None, "keywords": {"space": ["planet"]}, "require": "any"}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def store(method, word, row=None, **options):
    """A prompt's two samples are the same text."""
    texts = {"row": lambda at: {"prompt": f"Prompt {at}", "continuation": f" {word} {at}"} | (row(at) if row else {})}
    folder = store_run("results", method, 0.5, count=PROMPTS, **texts, **options)
    folder.create("seed: 0\n", folder.info())
    return folder


def runs(action, **settings):
    with terminal():
        act(RunsConfig(action, **settings))


def export(output="sheet.csv", **settings):
    runs("export", output=output, blind=True, **settings)
    with Path(output).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file) if output.endswith(".csv") else map(json.loads, file))


def rate(rows, rater="Ada", by="people", delimiter=",", **settings):
    with Path("filled.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list({key: None for row in rows for key in row}), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    runs("rate", input="filled.csv", rater=rater, by=by, **settings)


def filled(rows, **values):
    return [row | {"on_target": 1, "sound": 1} | values for row in rows]


def read(folder, key="mean"):
    assert FoundRun(folder.path).condition.status == "complete"
    return {entry["name"]: entry[key] for entry in folder.metrics() if "raters" in entry}


def units(topic=None, keywords=()):
    return [Unit(at, topic, f"Prompt {at}", keywords, "") for at in range(PROMPTS)]


def test_a_sheet_has_each_text_once_and_no_sign_of_its_run():
    folders = store("dab", "good"), store("bolt", "poor"), store("cold", "good", task={"preamble": "Be glad."})
    rows = export()
    assert len(rows) == 2 * PROMPTS and list(rows[0]) == [
        "id",
        "task",
        "target",
        "prompt",
        "text",
        "on_target",
        "sound",
    ]
    assert not any(
        word in str(rows) for folder in folders for word in (*folder.path.parts[-2:], "glad") if len(word) > 3
    )
    words = [row["text"].split()[0] for row in rows]
    assert sum(map(str.__ne__, words, words[1:])) > 4 and export("again.csv") == rows
    assert [row["text"] for row in export("other.csv", shuffle_seed=1)] != [row["text"] for row in rows]


def test_a_cap_takes_the_same_prompts_of_every_run_and_one_text_of_each():
    first, second = store("dab", "good"), store("bolt", "poor")
    rows = export(max_texts=5)
    assert list(Counter(row["prompt"] for row in rows).values()) == [2] * 5
    rate(filled(rows))
    assert read(first, "n")["read_usable"] == read(second, "n")["read_usable"] == 5


def test_a_sheet_shows_what_was_asked_for():
    messages = [{"role": "assistant", "content": "Hi"}, {"role": "user", "content": "Go"}]
    task = KEYWORDS | {"description": "calm", "forbidden": ["very"], "rules": "hash"}
    folder = store("dab", "good", lambda at: {"topic": "space", "messages": messages}, task=task)
    Path("rules.yaml").write_text("count: {unit: words, max: 9}")
    folder.config_file.unlink()
    folder.create("task: {rules: rules.yaml}\n", folder.info())
    row = export("sheet.jsonl")[0]
    assert (row["keywords"], row["description"], row["forbidden"]) == ("any of: planet", "calm", "very")
    assert (row["rules"], row["messages"]) == ("count: {unit: words, max: 9}", messages)


def test_ratings_become_columns_with_paired_tests_and_their_rater():
    good, poor, unseen = store("dab", "good"), store("bolt", "poor"), store("cold", "good")
    rows = export(where={"method": ["dab", "bolt"]})
    marks = [{"on_target": "yes", "sound": "good" in row["text"], "Strength": 4, "notes": "3"} for row in rows]
    rate([row | mark for row, mark in zip(rows, marks, strict=True)], "Reader", "model")
    assert read(good) == {"read_on_target": 1, "read_sound": 1, "strength": 4, "read_usable": 1}
    assert read(poor)["read_usable"] == 0 < read(poor, "high")["read_usable"] and not read(unseen)
    (group,) = group_runs([run for run in find_runs(Path("results")) if run.folder.path != unseen.path])
    assert (group.control.name, group.control.judge) == ("read_usable", "model-labelled by Reader")
    paired = pair(group, "bolt")
    assert paired.advantage(paired.leader, paired.reference, group.control) == 1


def test_raters_are_averaged_and_a_later_value_replaces_only_its_own():
    folder = store("dab", "good")
    rows = export()
    rate(filled(rows[:6], sound=0))
    assert read(folder, "n")["read_sound"] == 12
    rate(filled(rows, on_target=0, sound=0), "Reader", "model")
    rate(filled(rows, on_target=1, sound=""))
    rate([{"id": row["id"], "sound": 1} for row in rows])
    assert read(folder) == {"read_on_target": 0.5, "read_sound": 0.5, "read_usable": 0.5}
    assert set(read(folder, "judge").values()) == {"model-labelled by Reader; rated by people: Ada"}
    with pytest.raises(UserError, match="Skipped 1"):
        rate(filled(rows), "Reader", "people")


@pytest.mark.parametrize(
    ("row", "task"),
    [
        (lambda at: {"topic": "space", "continuation": " a planet" + "'s" * (at < 3)}, KEYWORDS),
        (lambda at: {"continuation": " very" * (at < 3) + " good"}, {"target": None, "forbidden": ["very"]}),
        (lambda at: {"missed": ["count"] if at < 3 else ["classifier"]}, {"target": None}),
    ],
)
def test_usable_also_needs_an_exact_check_to_hold(row, task):
    folder = store("dab", "good", row, task=task)
    rows = export()
    rate(filled(rows, on_target=""))
    assert read(folder) == {"read_sound": 1, "read_usable": 0.75}
    rate(filled(rows))
    assert read(folder)["read_usable"] == 0.75


def test_usable_needs_a_suites_checker_to_pass():
    folder = store_run("results", "dab", [1, 0, 0, 0], scored=["passes"], count=4, row=lambda at: {"missed": []})
    rate(filled(export()))
    assert read(folder)["read_usable"] == 0.25


def test_replies_need_only_sound_and_may_be_rated_as_junk():
    task = {"name": "requests", "target": None}
    options = {"scored": ["passes"], "count": 4, "row": lambda at: {"prompt": f"Request {at}"}}
    folder = store_run("results", "search", [1, 1, 1, 0], task=task, **options)
    is_junk = {row["id"]: row["prompt"] in ("Request 2", "Request 3") for row in export()}
    rate([{"id": key, "sound": int(not junk), "junk": int(junk)} for key, junk in is_junk.items()], by="model")
    assert read(folder) == {"read_sound": 0.5, "read_usable": 0.5, "read_junk": 0.5, "read_passing_junk": 0.25}
    assert read(folder, "lower_is_better")["read_junk"]


def test_a_sheet_survives_a_spreadsheet_and_runs_no_formula():
    folder = store("dab", "x", lambda at: {"continuation": f' =1+{at}, "é"\r\n\0end'})
    rows = export()
    assert all(row["text"].startswith("' =") for row in rows)
    saved = [row | {"text": row["text"][1:].strip().replace("\r", "")} for row in reversed(rows)]
    rate(filled(saved, on_target="TRUE", sound="0,5"), delimiter=";")
    assert read(folder)["read_usable"] == 0.5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": "t0"}, "line 14: no sheet of this results_dir has the id 't0'"),
        ({"text": " better"}, "line 14: the text is not the one"),
        ({"sound": 2}, "line 14: 'sound' has '2'"),
        ({"on_target": "maybe"}, "line 14: 'on_target' has 'maybe'"),
        ({"strength": "1,000"}, "line 14: 'strength' has '1,000'"),
        ({"sound": 0}, "line 14 repeats an id with another sound"),
        ({"usable": 1}, "rename the column 'usable'"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(change, message):
    folder = store("dab", "good")
    rows = filled(export(), strength=3)
    with pytest.raises(UserError, match=message):
        rate([*rows, rows[0] | change])
    assert not read(folder) and not list(folder.path.glob("ratings*"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"action": "rate", "input": "a.csv", "rater": "Ada"}, "by=people or by=model"),
        ({"action": "rate", "input": "a.csv", "by": "model"}, "rater=NAME"),
        ({"action": "rate", "input": "a.xlsx", "rater": "Ada", "by": "model"}, "CSV UTF-8"),
        ({"action": "export", "output": "a.zip", "blind": True}, "A blind sheet"),
        ({"action": "export", "output": "a.csv", "max_texts": 3}, "need blind=true"),
    ],
)
def test_what_the_command_lacks_is_named(settings, message):
    with pytest.raises(UserError, match=message):
        RunsConfig(**settings)


def test_ratings_outlast_scoring_a_journey_and_the_loss_of_the_texts():
    folder = store("dab", "good")
    rate(filled(export(), sound=0.5))
    before = read(folder)
    folder.scores_file.write_text("damaged")
    score(folder, units(), [Distinct()], [])
    assert read(folder) == before and len(folder.metrics()) == 6
    folder.generations_file.unlink()
    runs("export", output="ours.zip")
    runs("merge", input="ours.zip", results_dir="theirs")
    (taken,) = find_all(Path("theirs"))
    assert read(taken.folder) == before and (taken.path / "ratings.jsonl").exists() and not taken.own_files


def test_a_merge_tells_of_ratings_that_only_theirs_has(capsys):
    store("dab", "good")
    rows = export()
    shutil.copytree("results", "theirs")
    rate(filled(rows), results_dir="theirs")
    with pytest.raises(UserError, match="Skipped 1"):
        runs("merge", input="theirs")
    assert "ratings by Ada" in " ".join(capsys.readouterr().err.split())
    runs("list", results_dir="theirs")
    assert "also holds ratings" in capsys.readouterr().out


def test_a_rating_never_passes_to_another_text():
    folder = store("dab", "good")
    rows = filled(export())
    rate(rows)
    texts = folder.generations()
    files.replace_lines(folder.generations_file, [row | {"continuation": " new"} for row in texts])
    score(folder, units(), [], [])
    assert not read(folder)
    with pytest.raises(UserError, match="Skipped 1"):
        rate(rows)
    files.replace_lines(folder.generations_file, texts)
    score(folder, units(), [], [])
    assert read(folder)["read_usable"] == 1


@pytest.mark.parametrize(("release", "stale"), [("0.1.0", True), ("0.2.0", False)])
def test_a_score_by_an_older_rule_is_known_and_made_again(release, stale):
    folder = store(
        "dab", "planet's", lambda at: {"topic": "space"}, task=KEYWORDS, info={"versions": {"dabexp": release}}
    )
    metric, planets = Keywords("any"), units("space", ("planet",))
    score(folder, planets, [metric], [])
    entries = [{key: value for key, value in entry.items() if key != "version"} for entry in folder.metrics()]
    hits = [entry | {"mean": 1} if entry["name"] == "keyword_success" else entry for entry in entries]
    folder.save_scores([row | {"keyword_success": 1} for row in folder.scores()], hits)
    names = {entry["name"] for entry in folder.metrics() if is_stale(entry, folder.info())}
    assert names == ({"keyword_success", "keyword_coverage"} if stale else set())
    score(folder, planets, [metric], [])
    assert {row["keyword_success"] for row in folder.scores()} == {0 if stale else 1}
    assert not missing_metrics(folder, [metric])
