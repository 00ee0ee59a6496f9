"""Sorts runs into comparable groups, and pools their seeds."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from statistics import fmean, multimode
from typing import Any, TypeVar

import pandas as pd

from dabexp.checkpoints import digest
from dabexp.experiment.store.checksums import decisive
from dabexp.experiment.store.old_formats import is_stale
from dabexp.metrics.intervals import Estimate, estimate
from dabexp.metrics.kind import Kind
from dabexp.reports import phrases
from dabexp.reports.runs import StoredRun
from dabexp.reports.styles import listings_of, variant_of

Member = TypeVar("Member")
DRAWN = "Tokens drawn"


@dataclass(frozen=True)
class Column:
    name: str
    judge: str | None
    field: str
    kind: Kind
    rated: bool = False  # by readers of a blind sheet, whom `judge` names


@dataclass(eq=False)
class Entry:
    """A table's row: runs that differ only in their seed."""

    runs: list[StoredRun]

    @property
    def flat(self) -> dict[str, Any]:
        return self.runs[0].flat

    @property
    def method(self) -> str:
        return self.flat["method.name"]

    @property
    def listing(self) -> dict[str, Any]:
        return self.runs[0].listing

    @property
    def version(self) -> tuple[str, Any]:
        """Of its method. Only rows of one version have the same settings."""
        return self.method, self.flat.get("method.version")

    @property
    def settings(self) -> list[str]:
        """Those of its method that are set, as they are typed."""
        keys = [key for key, value in self.flat.items() if key.startswith("method.") and value is not None]
        return _typed(self, [key for key in keys if key not in ("method.name", "method.version")])

    @property
    def complete(self) -> bool:
        return self.runs[0].complete

    @property
    def samples(self) -> int | str:
        """For each prompt. A scored file whose prompts differ in that has a range, such as "1 to 3"."""
        return self.flat["task.samples"]

    @property
    def texts(self) -> int:
        return sum(run.info["samples"] for run in self.runs)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """By field. A judge that scored only some of the seeds gives none."""
        return {
            field: self._estimate(metric)
            for field, metric in self.runs[0].metrics.items()
            if all(field in run.metrics for run in self.runs)
        }

    def _estimate(self, metric: dict[str, Any]) -> Estimate:
        """One run's stored interval serves, unless it has no width: a share of none or all is not known exactly."""
        if len(self.runs) == 1 and metric["low"] != metric["high"]:
            return Estimate(*(metric[key.name] for key in fields(Estimate)))
        return estimate(self.scores, metric["field"], Kind.stored_in(metric))

    def is_stale(self, column: Column) -> bool:
        """Whether an older rule than today's made that score."""
        return any(is_stale(metric, run.info) for run in self.runs if (metric := run.metrics.get(column.field)))

    def known(self, column: Column | None) -> Estimate | None:
        value = self.estimates.get(column.field) if column else None
        return value if value and value.mean is not None else None

    @cached_property
    def scores(self) -> pd.DataFrame:
        return pd.concat([run.scores for run in self.runs], ignore_index=True)

    def merit(self, column: Column) -> float:
        """Higher is better, and a missing score is the worst."""
        if (value := self.known(column)) is None:
            return -math.inf
        return (value.mean or 0) * (-1 if column.kind.lower_is_better else 1)

    def per_sample(self, *costs: str) -> float | None:
        if not self.complete or any(cost not in run.info for run in self.runs for cost in costs):
            return None
        total = sum(run.info[cost] for run in self.runs for cost in costs)
        return total / self.texts

    @property
    def lm_tokens(self) -> float | None:
        return self.per_sample("lm_tokens", "lm_backward_tokens")

    @property
    def drawn_tokens(self) -> float | None:
        """For one reply, kept or dropped."""
        counts = [reply["drawn_tokens"] for reply in self.replies if reply.get("drawn_tokens") is not None]
        return fmean(counts) if counts and len(counts) == len(self.replies) else None

    @property
    def replies(self) -> list[dict[str, Any]]:
        return [reply for run in self.runs for reply in run.replies]

    @property
    def gigaflops(self) -> float | None:
        return (flops := self.per_sample("flops")) and flops / 1e9


@dataclass(eq=False)
class Group:
    """Rows that share task, prompts, length, target and model."""

    key: str
    entries: list[Entry]
    listings: dict[str, dict[str, Any]]  # of every method in the report

    @property
    def settings(self) -> dict[str, Any]:
        return self.entries[0].runs[0].settings

    @property
    def task(self) -> str:
        return self.entries[0].flat["task.name"]

    @cached_property
    def costs(self) -> dict[str, Callable[[Entry], float | None]]:
        """The measures of work that its rows have, by name, the main one first. Not every run counts its arithmetic."""
        measures: dict[str, Callable[[Entry], float | None]] = {
            DRAWN: lambda entry: entry.drawn_tokens,
            "GFLOPs": lambda entry: entry.gigaflops,
            "LM tokens": lambda entry: entry.lm_tokens,
        }
        known = [name for name, measure in measures.items() if any(map(measure, self.entries))]
        shown = [name for name in known if name != "LM tokens" or known == [name]] or ["GFLOPs"]
        return {name: measures[name] for name in shown}

    @property
    def work(self) -> tuple[str, Callable[[Entry], float | None]]:
        return next(iter(self.costs.items()))

    @cached_property
    def title(self) -> str:
        return phrases.title(self.settings)

    @property
    def description(self) -> str:
        return phrases.description(self.settings, self.samples)

    @cached_property
    def samples(self) -> list[int]:
        return sample_counts(self.entries)

    @cached_property
    def columns(self) -> list[Column]:
        stored = {metric["field"]: metric for metric in self.metrics}.values()
        found = [
            Column(metric["name"], metric["judge"], metric["field"], Kind.stored_in(metric), "raters" in metric)
            for metric in stored
        ]
        return sorted(found, key=lambda column: (column.kind.order, column.field))

    @cached_property
    def headings(self) -> dict[Column, str]:
        """A metric with several judges is numbered, and the notes say which is which."""
        judges, seen, headings = Counter(column.name for column in self.columns), Counter[str](), {}
        for column in self.columns:
            seen[column.name] += 1
            headings[column] = column.kind.title + (f" ({seen[column.name]})" if judges[column.name] > 1 else "")
        return headings

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """Those that some row has for all its seeds. Any other would make an empty column."""
        pooled = {field for entry in self.entries for field in entry.estimates}
        runs = [run for entry in self.entries for run in entry.runs]
        return [metric for run in runs for field, metric in run.metrics.items() if field in pooled]

    @cached_property
    def judged_by_constraint(self) -> set[str]:
        """Fields."""
        return {metric["field"] for metric in self.metrics if metric["judge_is_constraint"]}

    def _one_for_each_metric(self, columns: Sequence[Column]) -> list[Column]:
        """Under the judge that scored most rows."""
        by_metric = bucketed(columns, lambda column: column.name).values()

        def rows_scored(column: Column) -> int:
            return sum(column.field in entry.estimates for entry in self.entries)

        return [max(judged, key=rows_scored) for judged in by_metric]

    @cached_property
    def controls(self) -> list[Column]:
        """The measures of control, the main one first."""
        measures = [column for column in self.columns if column.kind.control is not None and self.ranks(column)]
        rows_known = {column: sum(bool(entry.known(column)) for entry in self.entries) for column in measures}
        comparable = [column for column in measures if not column.rated or rows_known[column] > 1]
        # A measure that only one row has compares nothing, so it comes last.
        return sorted(
            self._one_for_each_metric(comparable), key=lambda column: (rows_known[column] < 2, column.kind.control or 0)
        )

    @property
    def control(self) -> Column | None:
        return next(iter(self.controls), None)

    @cached_property
    def ranked(self) -> list[Entry]:
        """The best first. Rows that are level on a measure of control, or lack it, go by the next."""
        return sorted(self.entries, key=lambda entry: [-entry.merit(column) for column in self.controls])

    @property
    def fluency(self) -> list[Column]:
        return self._one_for_each_metric([column for column in self.columns if column.kind.fluency])

    def ranks(self, column: Column) -> bool:
        """Whether the rows compare on it. A maximum grows with the samples that it is taken over."""
        return not column.kind.per_unit or len(self.samples) == 1

    @cached_property
    def varying(self) -> list[str]:
        """The settings that tell rows apart. A method's settings count only among the rows of its version."""
        values = defaultdict(set)
        for entry in self.entries:
            for key, value in entry.flat.items():
                if key != "seed" and not key.startswith(("task.", "model.")):
                    values[key, _peers(entry, key)].add(repr(value))
        keys = dict.fromkeys(key for (key, _), seen in values.items() if len(seen) > 1)
        return [key for key in keys if not (key.endswith(".revision") and key.replace(".revision", ".name") in keys)]

    def label(self, entry: Entry) -> str:
        """As it is typed."""
        return " ".join([entry.method, *_typed(entry, [key for key in self.varying if key in entry.flat])])

    def name(self, entry: Entry) -> str:
        """The method's proper name, and what sets the row apart."""
        changes = ", ".join(self.changes(entry))
        return f"{self.method_title(entry)} ({changes})" if changes else self.method_title(entry)

    def method_title(self, entry: Entry) -> str:
        return self.listing(entry)["title"]

    def listing(self, entry: Entry) -> dict[str, Any]:
        """How its method is shown, with that row's settings."""
        return self.listings[entry.method] | variant_of(entry.flat)

    def changes(self, entry: Entry) -> list[str]:
        """Leaves out a setting that has its method's commonest value, so an ablation's rows name only their change."""
        keys = [key for key in [*self.varying, "task.samples"] if self._usual(entry, key) != [_held(entry, key)]]
        keys = [key for key in keys if key not in self.listing(entry).get("implied", [])]
        return _typed(entry, keys) + ["incomplete"] * (not entry.complete)

    def _usual(self, entry: Entry, key: str) -> list[str]:
        """The setting's commonest values among the rows of that method."""
        rows = [row for row in self.entries if row.method == entry.method and _peers(row, key) == _peers(entry, key)]
        return multimode(_held(row, key) for row in rows)

    def best(self, column: Column) -> list[Entry]:
        """Compared as they are shown, so that rows which look equal are marked alike."""
        found = {entry: entry.known(column) for entry in self.entries if not entry.is_stale(column)}
        means = {entry: round(value.mean or 0, column.kind.digits) for entry, value in found.items() if value}
        top = (min if column.kind.lower_is_better else max)(means.values(), default=None)
        return [entry for entry, mean in means.items() if mean == top] if len(means) > 1 and self.ranks(column) else []

    @cached_property
    def leaders(self) -> list[Entry]:
        return self.best(self.control) if self.control else []


def group_runs(runs: Sequence[StoredRun], listings: dict[str, dict[str, Any]] | None = None) -> list[Group]:
    groups, listings = [], listings or listings_of(runs)
    for key, members in bucketed(runs, _comparable).items():
        pools = bucketed(members, lambda run: (digest(decisive(run.settings | {"seed": None})), run.complete))
        entries = [Entry(sorted(pool, key=lambda run: run.flat.get("seed", 0))) for pool in pools.values()]
        groups.append(Group(str(key), sorted(entries, key=_row_order), listings))
    return sorted(groups, key=lambda group: (group.title, group.key))


def sample_counts(entries: Sequence[Entry]) -> list[int]:
    """The numbers of texts that these rows have for a prompt, in order. A range gives its two ends."""
    return sorted({int(count) for entry in entries for count in str(entry.samples).split(" to ")})


def _peers(entry: Entry, key: str) -> Hashable:
    """Rows compare a setting only with those for which this is equal. None stands for all rows."""
    if key == "method.logit_scale" or not key.startswith(("method.", "constraint.threshold")):
        return None
    return entry.method if key == "method.version" else entry.version


def _held(entry: Entry, key: str) -> str:
    return repr(entry.flat.get(key))


def _typed(entry: Entry, keys: Sequence[str]) -> list[str]:
    return [f"{key.removeprefix('method.').removeprefix('task.')}={entry.flat.get(key)}" for key in keys]


def _comparable(run: StoredRun) -> str:
    return digest(decisive({"task": run.settings["task"] | {"samples": None}, "model": run.settings["model"]}), size=6)


def bucketed(members: Sequence[Member], key: Callable[[Member], Hashable]) -> dict[Hashable, list[Member]]:
    buckets = defaultdict(list)
    for member in members:
        buckets[key(member)].append(member)
    return buckets


def _row_order(entry: Entry) -> tuple[Any, ...]:
    rank = entry.listing.get("order", 1000)
    values = [
        (key, 0, value) if isinstance(value, int | float) else (key, 1, str(value))
        for key, value in entry.flat.items()
        if key != "seed"
    ]
    return rank, entry.method, values, not entry.complete
