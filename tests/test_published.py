"""The published tables follow from the published runs, those from their experiments, and the docs quote the tables."""

import json
import re
import runpy
import shutil
import subprocess
import zipfile
from dataclasses import asdict
from pathlib import Path

import pytest
import yaml
from hydra.utils import get_class
from omegaconf import OmegaConf
from stored import store_run

from dabexp.checkpoints import digest
from dabexp.cli.grids import expand
from dabexp.errors import UserError
from dabexp.experiment.config.compose import checked, compose, config_loader
from dabexp.experiment.config.schema import RunConfig
from dabexp.experiment.store.checksums import decisive
from dabexp.experiment.store.ratings import Rating, add_ratings, mark_of, ratings_of
from dabexp.metrics.intervals import paired_difference
from dabexp.reports.comparison import group_runs
from dabexp.reports.phrases import heading
from dabexp.reports.runs import ARCHIVE, find_runs
from dabexp.reports.tables import number_cell

ROOT = Path(__file__).parent.parent
PUBLISHED = ROOT / "results/published"
SUITES = ("ifeval", "collie", "schemas")
PUBLISH = runpy.run_path(str(ROOT / "scripts/publish.py"))
FIGURE = r"[-+]?[\d.]+ \[[-+]?[\d.]+, [-+]?[\d.]+\]"


@pytest.fixture(scope="module")
def runs():
    return find_runs(PUBLISHED)


@pytest.fixture(scope="module")
def figure(runs):
    """From a source in figures.yaml, its figure. It is blank for a method that the table lacks."""
    names = {name for run in runs for name in run.tables}
    groups = {name: group_runs([run for run in runs if name in run.tables]) for name in names}

    def look_up(source, method=None, *settings):
        place, row, metric, *minus = source.split(" | ")
        table, _, words = place.partition("/")
        (group,) = (group for group in groups[table] if words in f"{heading(group.settings)} {group.title}")
        named = {group.name(entry): entry for entry in group.entries}
        alike = (entry for entry in group.entries if entry.method == method)
        alike = (entry for entry in alike if set(settings) <= {f"{key}={value}" for key, value in entry.flat.items()})
        entry = next(alike, None) if row == "*" else named[row]
        if entry is None:
            return ""
        if metric.startswith("method."):
            return str(entry.flat.get(metric, 1))
        if metric == "drawn_tokens":
            return f"{entry.drawn_tokens:.0f}"
        (column,) = (column for column in group.columns if column.name == metric and entry.known(column))
        value = entry.known(column)
        for other in minus:
            other = named[other.removeprefix("minus ")]
            value = paired_difference(entry.scores, other.scores, column.field, column.kind)
        cell = number_cell(value, column.kind.digits, sign="+" * len(minus))
        return f"{cell.text} {cell.interval}"

    return look_up


@pytest.fixture(scope="module")
def tracked():
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    listed = subprocess.run(["git", "ls-files", "-z", "results"], cwd=ROOT, capture_output=True, text=True, check=True)
    return [ROOT / name for name in listed.stdout.split("\0") if name]


def contents(folder):
    """The tables in Markdown, and the page. Its images and compressed texts vary with the machine's libraries."""
    page = re.sub(r'(base64,|data-texts=")[^"]*', "", (folder / "report.html").read_text())
    return {path.name: path.read_text() for path in folder.glob("tables/*.md")} | {"page": page.splitlines()}


def rows(text):
    """The cells of the first table in the text, below its header."""
    return [line[2:-2].split(" | ") for line in re.search(r"(?m)(^\|.*\n)+", text)[0].splitlines()[2:]]


@pytest.mark.slow
def test_the_archive_rebuilds_the_tables_the_page_and_the_docs_verdict(cli, tmp_path, tracked):
    (rebuilt := tmp_path / "results").mkdir()
    shutil.copy(PUBLISHED / ARCHIVE, rebuilt)
    assert cli("report")[::2] == (0, "")
    new, old = contents(rebuilt), contents(PUBLISHED)
    assert not [name for name in new | old if new.get(name) != old.get(name)], "Run make tables."
    doc = (ROOT / "docs/reproduction.md").read_text()
    assert doc == PUBLISH["with_verdict"](doc, (rebuilt / "verdict.md").read_text()), "Run make tables."
    assert all((rebuilt / path.relative_to(PUBLISHED)).exists() for path in tracked if PUBLISHED in path.parents)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.stem for path in PUBLISHED.glob("tables/*.md")))
def test_a_tables_runs_are_its_experiments_jobs(name, runs):
    """For each method that the table has at today's version. An older version had other settings, and other jobs."""

    def identity(config):
        task = config["task"]
        unused = {"prompt_set": None} if task["prompts"] else {}
        config = config | {"task": task | {"cue": None if task["cue"] == "auto" else task["cue"]} | unused}
        config["model"] = config["model"] | {"date": None}  # a job takes the day on which it runs
        parts = (config[key] for key in ("method", "task", "model", "constraint", "decoding", "seed"))
        return digest(json.loads(json.dumps(list(map(decisive, parts))), parse_int=float))  # 1 is 1.0

    with config_loader() as loader:
        jobs = [
            checked(compose(loader, "run", job), RunConfig) for job in expand(loader, "run", [f"experiment={name}"])
        ]
    jobs = [job for job in jobs if not job.table.startswith(f"{name}_")]  # its side tables are not published
    ours = [run for run in runs if name in run.tables and "method.texts" not in run.flat]
    assert {job.table for job in jobs} == {name} and {run.info["status"] for run in ours} == {"complete"}
    current = [run for run in ours if run.flat["method.version"] == get_class(run.config["method"]["_target_"]).version]
    methods = {run.flat["method.name"] for run in current}
    stored = [asdict(checked(OmegaConf.load(run.folder.config_file), RunConfig)) for run in current]
    # Under search, `auto` adds a cue, so that job and one with no cue are two runs.
    distinct = {(identity(asdict(job)), str(job.task.cue)) for job in jobs if job.method["name"] in methods}
    assert sorted(map(identity, stored)) == sorted(key for key, _ in distinct)


def test_each_figure_in_the_docs_is_that_of_its_own_table_row_and_metric(figure):
    sources = yaml.safe_load((ROOT / "tests/data/figures.yaml").read_text())
    pages = ["README.md", *(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/*.md"))]
    assert sources.keys() <= set(pages)
    for page in pages:
        text, listed = (ROOT / page).read_text(), sources.get(page, {})
        text = text.rpartition(PUBLISH["END_OF_VERDICT"])[2]  # the verdict is generated
        tables = re.findall(r"(?m)^\| Method \|.*\n(?:\|.*\n)+", text)
        tables = [table for table in tables if re.search(f"{FIGURE}|results/published", table)]
        assert len(tables) == len(listed.get("tables", [])), f"tests/data/figures.yaml must list each table of {page}"
        for table, columns in zip(tables, listed.get("tables", []), strict=True):
            text = text.replace(table, "")
            for label, *cells in rows(table):
                if "as published" not in label:
                    for cell, source in zip(cells, columns, strict=True):
                        whole = figure(source, *label.split("`")[1::2])
                        assert cell in (whole, whole.partition(" ")[0]), (page, label, source)
        assert re.findall(FIGURE, " ".join(text.split())) == list(map(figure, listed.get("figures", []))), page


def test_it_is_small_and_holds_what_the_docs_link_to_and_no_other_plot(tracked):
    assert len(tracked) <= 100 and sum(path.stat().st_size for path in tracked) <= 12e6
    docs = " ".join(path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    linked = {PUBLISHED / name for name in re.findall(r"\]\((?:\.\./)?results/published/([^)#]+\.\w+)", docs)}
    assert {path for path in tracked if path.parent.name == "plots"} <= linked <= set(tracked)


def test_it_holds_no_path_and_no_text_that_it_should_not(runs):
    with zipfile.ZipFile(PUBLISHED / ARCHIVE) as archive:
        assert len({Path(name).parent for name in archive.namelist()}) == len(runs)  # none escapes the checks below
    for run in runs:
        task, theirs = run.flat["task.name"], "method.texts" in run.flat
        withheld = theirs or task == "detoxification" or {"dexperts", "commongen"} & {*run.tables}
        if task in SUITES:
            assert all(row["key"] is not None and row["rules"] and not row["prompt"] for row in run.replies)
            assert not run.folder.trace() and not any({"tokens", "messages"} & row.keys() for row in run.replies)
        else:
            assert run.folder.generations_file.exists() != bool(withheld), run.folder.path
        assert not (withheld and (run.folder.trace() or any("finding" in entry for entry in run.metrics.values())))
        for path in (run.folder.config_file, run.folder.info_file, run.folder.metrics_file):
            assert not re.search(r': "?(/|~|\.\./)', path.read_text()), path


def test_a_new_verdict_replaces_the_old_one_in_the_docs_and_leaves_their_prose():
    verdict, rest = "# Title\n\n**It holds \\* 2.**\n\n![](plots/a.png)\n", f"{PUBLISH['END_OF_VERDICT']}\n\nProse.\n"
    page = PUBLISH["with_verdict"](f"Old.\n{rest}", verdict)
    assert page == verdict.replace("(plots", "(../results/published/plots") + f"\n{rest}"
    assert PUBLISH["with_summary"]("Intro\n> Old.\nMore\n", verdict) == "Intro\n> It holds \\* 2.\nMore\n"
    for name in ("with_verdict", "with_summary"):
        with pytest.raises(UserError, match="line"):
            PUBLISH[name]("No place for it.", verdict)


def publish(archive, *words):
    """Returns the tables of each task in the archive, and all its text."""
    PUBLISH["main"](["--archive", str(archive), *map(str, words)])
    with zipfile.ZipFile(archive) as opened:
        content = b"".join(map(opened.read, opened.namelist())).decode()
    return {run.flat["task.name"]: run.tables for run in find_runs(archive.parent)}, content


def test_publishing_withholds_texts_and_paths_repeats_exactly_and_drops_a_table(tmp_path):
    def stored(task, prompts, table):
        folder = store_run(tmp_path / "mine", "dab", 0.5, task={"name": task}, text=f" by {task}", table=table)
        config = {"task": {"name": task, "prompts": prompts}, "method": {}, "results_dir": "/home/me"}
        config["metrics"] = {"add": ["evaluate:/home/me/count.py", {"evaluate": "/home/me/count/"}]}
        folder.create(yaml.safe_dump(config), folder.info(), table)
        return folder

    for table in ("first", "second"):
        folder = stored("sentiment", None, table)
    stored("detoxification", None, "first")
    stored("commongen", "/home/me/dev.jsonl", "second")
    one, other = (tmp_path / name / ARCHIVE for name in ("one", "other"))
    assert publish(one, "add", tmp_path / "mine", "second")[0] == {"sentiment": ["second"], "commongen": ["second"]}
    _, content = publish(one, "add", tmp_path / "mine", "first")
    assert set(re.findall(r'" by (\w+)', content)) == {"sentiment"} and "/home" not in content
    publish(other, "add", tmp_path / "mine")
    assert one.read_bytes() == other.read_bytes()
    folder.scores_file.write_text("")
    for words, cause in ((["add", tmp_path / "mine"], "damaged"), (["drop", "frist"], "first")):
        with pytest.raises(UserError, match=cause):
            publish(one, *words)
    assert one.read_bytes() == other.read_bytes()
    assert publish(one, "drop", "first")[0] == {"sentiment": ["second"], "commongen": ["second"]}


def test_a_suites_replies_are_published_with_key_rules_and_ratings_and_without_prompts(tmp_path):
    secrets = ["Describe a heron.", "Name a river."]
    instructions = [
        ("language:response_language", {"language": "fr"}),  # the run leaves this row out
        ("punctuation:no_comma", {}),
        ("combination:repeat_prompt", {"prompt_to_repeat": secrets[1]}),
    ]
    rows = [
        {"key": 70 + at, "prompt": prompt, "instruction_id_list": [name], "kwargs": [arguments]}
        for at, (prompt, (name, arguments)) in enumerate(zip(["Bonjour.", *secrets], instructions, strict=True))
    ]
    (suite := tmp_path / "ifeval.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    replies = ["It is grey.", "NAME A RIVER. The Nile."]

    def row(at):
        return {"prompt": secrets[at], "continuation": replies[at], "tokens": [5], "drawn_tokens": 9}

    folder = store_run(tmp_path / "mine", "dab", [1, 0], task={"name": "ifeval"}, scored=["passes"], count=2, row=row)
    config = {"task": {"name": "ifeval", "suite": "ifeval", "prompts": str(suite)}, "method": {}}
    folder.create(yaml.safe_dump(config), folder.info())
    add_ratings(folder, [Rating(mark_of(folder.generations()[-1]), "sound", "A", "model", True)])
    _, content = publish(archive := tmp_path / "public" / ARCHIVE, "add", tmp_path / "mine")
    assert not re.search("heron|river|tokens.: \\[", content, re.IGNORECASE) and str(tmp_path) not in content
    (run,) = find_runs(archive.parent)
    first, *_, last = run.folder.generations()
    assert (first["key"], first["continuation"], first["drawn_tokens"]) == (71, "It is grey.", 9)
    assert (last["key"], last["continuation"]) == (72, "[the prompt] The Nile.")
    assert {"starts_with": "[the prompt]"} in last["rules"]
    assert [rating.sample for rating in ratings_of(run.folder)] == [mark_of(last)]
    suite.write_text(suite.read_text().replace("heron", "stork"))
    with pytest.raises(UserError, match="line 2 is no longer the prompt"):
        publish(archive, "add", tmp_path / "mine")


def test_replies_to_our_requests_are_scored_rated_and_published_whole(cli, small, tmp_path):
    requests = [
        {"prompt": "Say hi.", "rules": [{"count": {"unit": "words", "max": 50}}]},
        {"prompt": "Say more.", "rules": [{"count": {"unit": "words", "min": 900}}]},  # no reply has room for that
    ]
    words = [word for word in small if not word.startswith("task.prompts")]
    words += ["task=rules", "method=sample", "model.chat=true", "task.samples=1", "metrics.names=[passes]"]
    (tmp_path / "sets").mkdir()
    (tmp_path / "sets/ours.jsonl").write_text("".join(json.dumps(row) + "\n" for row in requests))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dabexp.tasks.units.PROMPT_SETS", tmp_path / "sets")
        code, _, err = cli(*words, "task.prompt_set=ours", "task.skip_refused=true")
    assert code == 0, err
    assert cli("runs", "export", "output=sheet.jsonl", "blind=true")[0] == 0
    sheet = [json.loads(line) for line in (tmp_path / "sheet.jsonl").read_text().splitlines()]
    shown = {row["prompt"]: row["rules"] for row in sheet}
    assert shown["Say hi."] == "count: {unit: words, max: 50}"
    (tmp_path / "sheet.jsonl").write_text("".join(json.dumps(row | {"sound": 1, "junk": 0}) + "\n" for row in sheet))
    assert cli("runs", "rate", "input=sheet.jsonl", "rater=A", "by=model")[0] == 0
    assert str(tmp_path) not in publish(tmp_path / "public" / ARCHIVE, "add", tmp_path / "results")[1]
    (run,) = find_runs(tmp_path / "public")
    assert [{key: row[key] for key in ("prompt", "rules")} for row in run.replies] == requests
    means = {entry["name"]: entry["mean"] for entry in run.metrics.values()}
    assert means == {"passes": 0.5, "read_sound": 1, "read_usable": 0.5, "read_junk": 0, "read_passing_junk": 0}
    assert cli("report", "results_dir=public")[0] == 0
    table = (tmp_path / "public/tables/rules.md").read_text()
    assert "| Tokens drawn |" in table and "The rules of 1 prompt were refused" in table
