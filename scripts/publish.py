"""Changes the archive of published runs. `make tables` then rebuilds the page, the tables and the plots from it.

    python scripts/publish.py add results sentiment keywords   # those tables' runs; with no names, every table's
    python scripts/publish.py drop frontier
    python scripts/publish.py verdict   # copies the verdict into docs/reproduction.md and the README, for `make tables`

A run that is added again replaces its older self. The same runs always give the same archive.

A reply to an outside suite's prompt is published with its rules and its row's key, and without the prompt. The key is
read from the suite's file, so run this in the folder where the runs were made.
"""

import argparse
import io
import json
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Collection
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from dabexp import files
from dabexp.errors import UserError, require, require_choice
from dabexp.experiment.store import transit
from dabexp.experiment.store.condition import ALL_FILES, FoundRun, find_all
from dabexp.experiment.store.folder import SAMPLE_KEYS, Row, RunFolder
from dabexp.experiment.store.ratings import FILE as RATINGS_FILE
from dabexp.experiment.store.ratings import mark_of, ratings_of
from dabexp.presets import shipped
from dabexp.records import Record, read_records
from dabexp.reports.build import VERDICT
from dabexp.reports.runs import ARCHIVE, unpacked
from dabexp.tasks import TaskConfig, suites

PUBLISHED = Path(__file__).parents[1] / "results/published" / ARCHIVE
REPRODUCTION = Path(__file__).parents[1] / "docs/reproduction.md"
README = Path(__file__).parents[1] / "README.md"
END_OF_VERDICT = "<!-- `make tables` writes everything above this line. -->"

# All that is published of a reply to a suite's prompt. Its tokens are left out too, as they may spell the prompt.
REPLY_FIELDS = (
    *SAMPLE_KEYS,
    *("continuation", "rules", "satisfied", "missed", "ended", "finish_reason", "forced", "drawn_tokens", "refused"),
)
_PROMPT_SETTINGS = ("name", "prompts", "suite", "column", "split", "subset", "languages", "subjects")
QUOTED_PROMPT = "[the prompt]"
_FOLDER = re.compile(r"^(evaluate:)?(?:~|\.\.)?/(?:.*/)?")  # the start of a path, up to its last name


def is_withheld(config: Any) -> bool:
    """Texts that may be offensive, that others wrote, or that go on from the prompts of other people's data sets."""
    task = config["task"]
    return task["name"] == "detoxification" or "method" not in config or bool(task["prompts"] and not task.get("suite"))


def add(root: Path, source: Path, tables: Collection[str]) -> None:
    runs = find_all(source)
    require(runs, f"There are no runs under {source / 'runs'}.")
    for table in tables:
        require_choice("table", table, sorted({name for run in runs for name in run.tables}))
    for run in runs:
        # A run whose tables cannot be read may be one of those asked for.
        if (joined := {name for name in run.tables if name in tables or not tables}) or not run.info:
            require(run.condition.status == "complete", f"{run.path} is {run.condition}. Finish it, or remove it.")
            target = root / run.path.relative_to(source)
            joined |= set(FoundRun(target).tables)
            shutil.rmtree(target, ignore_errors=True)
            transit.copy(run.path, target)
            _make_public(RunFolder(target), sorted(joined))


def _make_public(folder: RunFolder, tables: list[str]) -> None:
    config: Any = OmegaConf.to_container(OmegaConf.load(folder.config_file))
    if config["task"].get("suite") and config["task"]["prompts"] and not is_withheld(config):  # not our own prompts
        _replace_prompts_by_keys(folder, config["task"])
    config = _without_paths(config)
    if any("refused" in row for row in folder.generations()):  # the message holds the path of the prompts' file
        rows = [row | {"refused": True} if "refused" in row else row for row in folder.generations()]
        folder.write_lines(folder.generations_file, rows)
    config |= {"results_dir": "results", "table": config["table"] if config.get("table") in tables else tables[0]}
    files.replace(folder.config_file, text := OmegaConf.to_yaml(config))
    folder.record(folder.config_file, text.splitlines())
    # A shipped experiment's file describes its table, so that an edit of the file reaches the page.
    about = {name: words for name, words in folder.info().get("about", {}).items() if name not in shipped("experiment")}
    folder.update_info(tables=tables, about={name: about[name] for name in tables if name in about})
    if is_withheld(config):
        folder.generations_file.unlink(missing_ok=True)
    if is_withheld(config) or config["task"].get("suite"):
        folder.trace_file.unlink(missing_ok=True)
        if any("finding" in entry for entry in folder.metrics()):  # a few words of the texts
            metrics = [{key: entry[key] for key in entry if key != "finding"} for entry in folder.metrics()]
            folder.save_scores(folder.scores(), metrics)


def _replace_prompts_by_keys(folder: RunFolder, stored: Row) -> None:
    """A rating names its text by a hash that includes the prompt, so the ratings get the new hashes."""
    rows = folder.generations()
    if not rows or "key" in rows[0]:  # it is a published run already
        return
    task = TaskConfig(**{key: stored[key] for key in _PROMPT_SETTINGS if key in stored})
    records = _suite_records(task)
    require(len(records) > rows[-1]["prompt_index"], f"{task.prompts} has fewer rows than the run read.")
    public = [_public_reply(row, *records[row["prompt_index"]], task) for row in rows]
    marks = dict(zip(map(mark_of, rows), map(mark_of, public), strict=True))
    if ratings := [
        replace(rating, sample=marks[rating.sample]) for rating in ratings_of(folder) if rating.sample in marks
    ]:
        files.replace_lines(folder.path / RATINGS_FILE, map(asdict, ratings))
    folder.write_lines(folder.generations_file, public)


def _suite_records(task: TaskConfig) -> list[tuple[int, Record]]:
    """The rows that the run took, each with its number in the suite's file."""
    records = read_records(str(task.prompts), task.column, task.split, task.subset)
    return [(number, record) for number, record in enumerate(records, start=1) if suites.is_wanted(record, task)]


def _public_reply(row: Row, number: int, record: Record, task: TaskConfig) -> Row:
    prompt = suites.with_request(record, task, row["prompt_index"]).text(task.column)
    require(prompt.split() == row["prompt"].split(), f"{record.where} is no longer the prompt that the run read.")
    reply = {"rules": json.loads(suites.read_rules(record, task)["rules"])}
    reply |= {field: row[field] for field in REPLY_FIELDS if field in row}
    # Some of IFEval's rows ask for their prompt to be repeated, and so it stands in their rules and their replies.
    for arguments in record.value("kwargs") if task.suite == "ifeval" else []:
        if repeated := (arguments.get("prompt_to_repeat") or "").strip():
            reply = _without_text(reply, re.compile(re.escape(repeated), re.IGNORECASE))
    if reply["continuation"] != row["continuation"]:
        reply.pop("forced", None)  # its places no longer hold
    return reply | {"key": record.value("key") if record.has("key") else number, "prompt": ""}


def _without_text(value: Any, text: re.Pattern[str]) -> Any:
    return _with_strings(value, lambda string: text.sub(QUOTED_PROMPT, string))


def _without_paths(value: Any) -> Any:
    return _with_strings(
        value, lambda string: _FOLDER.sub(r"\1", string.rstrip("/")) if _FOLDER.match(string) else string
    )


def _with_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, list):
        return [_with_strings(entry, change) for entry in value]
    if isinstance(value, dict):
        return {key: _with_strings(entry, change) for key, entry in value.items()}
    return change(value) if isinstance(value, str) else value


def drop(root: Path, tables: Collection[str]) -> None:
    """A run stays while it is in another table."""
    runs = find_all(root)
    for table in tables:
        require_choice("table", table, sorted({name for run in runs for name in run.tables}))
    for run in runs:
        if not (kept := [name for name in run.tables if name not in tables]):
            shutil.rmtree(run.path)
        elif kept != run.tables:
            run.folder.update_info(tables=kept)


def pack(root: Path, archive: Path) -> None:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as packed:
        for path in sorted(path for path in root.glob("runs/*/*/*/*") if path.name in ALL_FILES):
            entry = zipfile.ZipInfo(path.relative_to(root).as_posix())  # it has a fixed date
            entry.external_attr = 0o644 << 16
            packed.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED, 9)
    files.replace(archive, content.getvalue())


def with_verdict(page: str, verdict: str) -> str:
    """The text of docs/reproduction.md, with a new verdict above its line."""
    require(END_OF_VERDICT in page, f"{REPRODUCTION} has lost the line {END_OF_VERDICT}")
    linked = re.sub(r"\]\((?=tables/|plots/)", "](../results/published/", verdict)
    return f"{linked}\n{page[page.index(END_OF_VERDICT) :]}"


def with_summary(readme: str, verdict: str) -> str:
    """The text of the README, with the verdict's bold line as its one quotation."""
    summary = re.findall(r"(?m)^\*\*(.*)\*\*$", verdict)[0]
    text, quotations = re.subn(r"(?m)^> .*", lambda _: f"> {summary}", readme)
    require(quotations == 1, f"{README} must have one line that starts with >, for the verdict.")
    return text


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--archive", type=Path, default=PUBLISHED)
    actions = parser.add_subparsers(dest="action", required=True)
    adding, dropping = actions.add_parser("add"), actions.add_parser("drop")
    adding.add_argument("results", type=Path)
    adding.add_argument("tables", nargs="*")
    dropping.add_argument("tables", nargs="+")
    actions.add_parser("verdict")
    asked = parser.parse_args(words)
    if asked.action == "verdict":
        verdict = asked.archive.with_name(VERDICT)
        require(verdict.exists(), f"There is no {verdict}. Run make tables.")
        for page, updated in ((REPRODUCTION, with_verdict), (README, with_summary)):
            files.replace(page, updated(page.read_text("utf-8"), verdict.read_text("utf-8")))
        return
    with tempfile.TemporaryDirectory() as empty:
        root = unpacked(asked.archive) if asked.archive.exists() else Path(empty)
        if asked.action == "add":
            add(root, asked.results, asked.tables)
        else:
            drop(root, asked.tables)
        pack(root, asked.archive)
        runs = find_all(root)
        bare = sum(not run.folder.generations_file.exists() for run in runs)
        print(f"{asked.archive}: {len(runs)} runs, {bare} without texts, {asked.archive.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except UserError as error:
        sys.exit(str(error))
