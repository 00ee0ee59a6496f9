"""Runs in the terminal: a line for each, or all about one."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len, set_cell_size

from dabexp.cli.runs.selection import settings_of, varying
from dabexp.cli.texts import print_texts
from dabexp.console import out, visible
from dabexp.experiment.store import ratings
from dabexp.experiment.store.condition import FINISHED, FoundRun
from dabexp.experiment.store.folder import Row
from dabexp.reports.phrases import counted, listed
from dabexp.reports.runs import StoredRun

_HEADER = ("Id", "Status", "Task", "Method", "Model", "Samples", "Notes")
_FINGERPRINTS = ("hash", "revision", "texts")  # the ends of keys whose values tell a reader little
_FACTS = ("samples", "device", "batch_size", "seconds", "flops", "lm_tokens", "peak_rss_gb", "versions", "notes")


def print_list(runs: Sequence[FoundRun]) -> None:
    """A run is one line however narrow the terminal, so that it can be searched for."""
    if not runs:
        out.print("No run has that status.")
        return
    settings = {run: settings_of(run) for run in runs}
    alike: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for run in filter(settings.get, runs):
        alike[_kind(run, settings[run])].append(settings[run])
    telling = {kind: _telling_keys(group) for kind, group in alike.items()}
    lines = [list(_HEADER)]
    for run, stated in settings.items():
        kind, condition = _kind(run, stated), run.condition
        differences = [f"{key}={_typed(stated[key])}" for key in telling.get(kind, []) if key in stated]
        notes = "; ".join(filter(None, [condition.detail, _extras(run), " ".join(differences)]))
        lines.append([run.path.name, condition.status, *kind, str((run.info or {}).get("samples", "")), notes])
    _print_aligned(lines)
    statuses = Counter(run.condition.status for run in runs)
    out.print(f"{counted(len(runs), 'run')}: " + ", ".join(f"{count} {status}" for status, count in statuses.items()))


def print_details(run: FoundRun, chain: int | None) -> None:
    info = run.info or {}
    facts = {"id": run.path.name, "status": str(run.condition), "folder": str(run.path)}
    facts |= {"tables": ", ".join(run.tables)} if info else {}
    facts |= {key: _typed(info[key]) for key in _FACTS if info.get(key)}
    settings = {key: _typed(value) for key, value in settings_of(run).items() if value is not None}
    _print_aligned([*facts.items(), ("", ""), *settings.items()])
    if run.condition.status in FINISHED:
        from dabexp.reports.terminal import print_runs  # it is slow to import, and a list does without it

        stored = StoredRun.at(run.path)
        print_runs([stored])
        out.print()
        print_texts(stored, traced=True, chain=chain)
    out.print()


def _extras(run: FoundRun) -> str:
    """What would go with it, and no command makes again."""
    names = run.condition.unique or [*["ratings"] * (run.path / ratings.FILE).exists(), *run.own_files]
    return f"also holds {listed(names)}" if names else ""


def _kind(run: FoundRun, settings: Row) -> tuple[str, ...]:
    """Task, method and model. The first two are in the path, which outlasts any damage."""
    return *run.path.parts[-3:-1], str(settings.get("model.name") or "").rpartition("/")[2]


def _telling_keys(settings: Sequence[Row]) -> list[str]:
    keys = varying(settings)
    return [key for key in keys if not key.endswith(_FINGERPRINTS)] or keys


def _typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _print_aligned(lines: Sequence[Sequence[str]]) -> None:
    cells = [list(map(visible, line)) for line in lines]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        out.print("  ".join(map(set_cell_size, line, widths)).rstrip(), soft_wrap=True)
