"""Runs on their way between results folders. An export writes one new file, and a merge changes no run that is here."""

import csv
import io
import json
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dabexp import files
from dabexp.cli.runs.paths import remove_paths
from dabexp.cli.runs.selection import for_each, require_finished, require_none_skipped, settings_of, varying, with_texts
from dabexp.console import out, visible, warn
from dabexp.errors import UserError, first_line, require, require_folder_name
from dabexp.experiment.store import transit
from dabexp.experiment.store.condition import FINISHED, FoundRun, find_all
from dabexp.experiment.store.folder import SAMPLE_KEYS, Row, RunFolder
from dabexp.reports.phrases import counted, inert, listed

Table = Callable[[Sequence[FoundRun]], Iterable[Row]]
_LABELS = {"task": "task.name", "method": "method.name", "model": "model.name", "seed": "seed"}
_OF_A_SAMPLE = (*SAMPLE_KEYS, "prompt", "messages", "continuation", "constraint_score", "steps", "satisfied", "ended")


@contextmanager
def opened(source: Path) -> Iterator[Path]:
    """The results folder that `source` is, or holds."""
    require(source.exists(), f"There is no file or folder {source}.")
    if source.is_dir():
        yield source
        return
    with tempfile.TemporaryDirectory() as scratch:
        try:
            with zipfile.ZipFile(source) as archive:
                archive.extractall(scratch)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:  # the last: encrypted
            raise UserError(
                f"{source} cannot be unpacked ({first_line(error)}). Merge takes a results folder, or a whole .zip."
            ) from None
        # A results folder that was zipped by hand has its own name on top.
        tops = [runs.parent for pattern in ("runs", "*/runs") for runs in Path(scratch).glob(pattern)]
        yield tops[0] if len(tops) == 1 else Path(scratch)


def merge(runs: Sequence[FoundRun], source: Path, results_dir: Path) -> None:
    def take_and_tell(run: FoundRun) -> bool:
        taken = take(run, results_dir)
        out.print(visible(f"Took {run.path.name}" if taken else f"Already here: {run.path.name}"))
        return taken

    outcomes = for_each(runs, take_and_tell)
    if others := [path.relative_to(source).as_posix() for path in _beside_runs(source)]:
        warn(f"Left behind, as no part of a run: {listed(others)}.")
    advice = " dabexp report updates the tables." if any(outcomes) else ""
    out.print(visible(f"Took {counted(sum(outcomes), 'run')} into {results_dir}.{advice}"), soft_wrap=True)
    require_none_skipped(runs, outcomes)


def _beside_runs(source: Path) -> list[Path]:
    """All else that lies in the folders on the way to them, but for hidden files."""
    runs = {run.path for run in find_all(source)}
    ways = {folder for path in runs for folder in path.parents[:4]}
    return sorted({path for folder in ways for path in folder.glob("[!.]*")} - ways - runs)


def take(run: FoundRun, results_dir: Path) -> bool:
    """False if all that it holds is there already. Raises UserError if it cannot be taken."""
    require_finished(run)
    settings = run.folder.info()["settings"]
    for group in ("task", "method"):
        require_folder_name(f"{group}.name", str(settings[group]["name"]))
    ours = FoundRun(RunFolder.of(str(results_dir), settings).path)
    if here := any(ours.path.glob("*")):
        advice = "Yours is kept; to take theirs, remove it first"
        require(ours.condition.status in FINISHED, f"it is here already, but {ours.condition}. {advice}")
        more = run.beyond(ours)
        require(not more, f"it is here already, and theirs has {listed(more)}. {advice}")
    else:
        transit.copy(run.path, ours.path)
    if run.own_files:
        warn(f"Left behind in {run.path.name}, as no part of a run: {listed(run.own_files)}.")
    return not here


def rows(runs: Sequence[FoundRun]) -> Iterator[Row]:
    settings = list(map(settings_of, runs))
    others = [key for key in varying(settings) if key not in _LABELS.values()]
    columns = _score_columns(runs)
    for run, stated in zip(runs, settings, strict=True):
        labels = {"run": run.path.name} | {column: stated.get(key) for column, key in _LABELS.items()}
        texts = run.folder.generations()
        for text, scores in zip(texts, run.folder.scores() or [{}] * len(texts), strict=True):
            yield (
                labels
                | {key: text[key] for key in _OF_A_SAMPLE if key in text}
                | {column: scores.get(field) for field, column in columns.items()}
                | {key: stated.get(key) for key in others}
            )


def _score_columns(runs: Sequence[FoundRun]) -> dict[str, str]:
    """By field. A column has its metric's name, unless several judges or another column share that."""
    fields: dict[str, dict[str, None]] = defaultdict(dict)
    for entry in (entry for run in runs for entry in run.folder.metrics()):
        fields[entry["name"]][entry["field"]] = None
    columns = {field: name if len(shared) == 1 else field for name, shared in fields.items() for field in shared}
    taken = {"run", *_LABELS, *_OF_A_SAMPLE}
    return {field: f"metric.{column}" if column in taken else column for field, column in columns.items()}


def as_csv(table: Sequence[Row]) -> str:
    """With a byte-order mark, without which Excel does not read UTF-8."""
    header, text = list(dict.fromkeys(key for row in table for key in row)), io.StringIO()
    lines: list[Sequence[Any]] = [header, *([row.get(key) for key in header] for row in table)]
    csv.writer(text).writerows(map(_cell, line) for line in lines)
    return "\ufeff" + text.getvalue()


def _cell(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else inert(value)


def export(runs: Sequence[FoundRun], output: Path, table: Table = rows) -> None:
    """Their folders as a .zip, or a table of their samples as .csv or .jsonl."""
    require(not output.exists(), f"{output} exists. Remove it, or choose another output.")
    written = _write_folders(runs, output) if output.suffix.lower() == ".zip" else _write_samples(runs, output, table)
    out.print(visible(f"Wrote {counted(len(written), 'run')} to {output}"), soft_wrap=True)
    require_none_skipped(runs, written)


def _write_folders(runs: Sequence[FoundRun], output: Path) -> Sequence[object]:
    """They are merged into an empty results folder first, so the archive holds just what a merge accepts."""
    with tempfile.TemporaryDirectory() as scratch:
        taken, content = for_each(runs, lambda run: take(run, Path(scratch))), io.BytesIO()
        require(taken, "There is no run to export.")
        for run in find_all(Path(scratch)):
            remove_paths(run.folder)
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(Path(scratch).glob("runs/*/*/*/*")):
                archive.write(path, path.relative_to(scratch))
    files.replace(output, content.getvalue())
    return taken


def _write_samples(runs: Sequence[FoundRun], output: Path, table: Table) -> Sequence[object]:
    fit = for_each(runs, with_texts)
    require(fit, "There is no run to export.")
    if output.suffix.lower() == ".csv":
        files.replace(output, as_csv(list(table(fit))))
    else:
        files.replace_lines(output, table(fit))
    return fit
