"""Sorts runs into comparable groups, and pools their seeds."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from statistics import multimode
from typing import Any, TypeVar

import pandas as pd

from dabexp.checkpoints import digest
from dabexp.experiment.store.checksums import decisive
from dabexp.experiment.store.old_formats import is_stale
from dabexp.metrics.intervals import Estimate, estimate
from dabexp.metrics.kind import Kind
from dabexp.reports import phrases
from dabexp.reports.runs import StoredRun
from dabexp.reports.styles import listings_of

Member = TypeVar("Member")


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
    def complete(self) -> bool:
        return self.runs[0].complete

    @property
    def samples(self) -> int | str:
        """For each prompt. A scored file whose prompts differ in that has a range, such as "1 to 3"."""
        return self.flat["task.samples"]

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """By field. A judge that scored only some of the seeds gives none."""
        first = self.runs[0].metrics
        return {
            field: Estimate(*(own[key.name] for key in fields(Estimate)))
            if len(self.runs) == 1 and own["low"] != own["high"]  # older runs store [0, 0] for a share of none
            else estimate(self.scores, field, Kind.stored_in(own))
            for field, own in first.items()
            if all(field in run.metrics for run in self.runs)
        }

    def is_stale(self, column: Column) -> bool:
        """Whether an older rule than today's made that score."""
        return any(is_stale(own, run.info) for run in self.runs if (own := run.metrics.get(column.field)))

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
        return total / sum(run.info["samples"] for run in self.runs)

    @property
    def lm_tokens(self) -> float | None:
        return self.per_sample("lm_tokens", "lm_backward_tokens")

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

    @property
    def work(self) -> tuple[str, Callable[[Entry], float | None]]:
        """The measure of cost, and its name. The first release counted only the language model's tokens."""
        if any(entry.gigaflops for entry in self.entries) or not any(entry.lm_tokens for entry in self.entries):
            return "GFLOPs", lambda entry: entry.gigaflops
        return "LM tokens", lambda entry: entry.lm_tokens

    @cached_property
    def title(self) -> str:
        return phrases.title(self.settings)

    @property
    def description(self) -> str:
        return phrases.description(self.settings, self.samples)

    @cached_property
    def samples(self) -> list[int]:
        """The numbers of texts that its rows have for a prompt, in order. A range gives its two ends."""
        return sorted({int(count) for entry in self.entries for count in str(entry.samples).split(" to ")})

    @cached_property
    def columns(self) -> list[Column]:
        stored = {metric["field"]: metric for metric in self.metrics}.values()
        found = [
            Column(own["name"], own["judge"], own["field"], Kind.stored_in(own), "raters" in own) for own in stored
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
        return [metric for entry in self.entries for run in entry.runs for metric in run.metrics.values()]

    @cached_property
    def judged_by_constraint(self) -> set[str]:
        """Fields."""
        return {metric["field"] for metric in self.metrics if metric["judge_is_constraint"]}

    def _one_for_each_metric(self, columns: Sequence[Column]) -> list[Column]:
        """Under the judge that scored most rows."""
        by_metric = bucketed(columns, lambda column: column.name).values()
        return [max(own, key=lambda one: sum(one.field in row.estimates for row in self.entries)) for own in by_metric]

    @cached_property
    def controls(self) -> list[Column]:
        """The measures of control, the main one first."""
        measures = [column for column in self.columns if column.kind.control is not None and self.ranks(column)]
        read = [own for own in measures if not own.rated or sum(bool(row.known(own)) for row in self.entries) > 1]
        return sorted(self._one_for_each_metric(read), key=lambda column: column.kind.control or 0)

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
        """The settings that tell rows apart. A method's own, and when it stops, count only within that method."""
        values = defaultdict(set)
        for entry in self.entries:
            for key, value in entry.flat.items():
                own = key.startswith(("method.", "constraint.threshold")) and key != "method.logit_scale"
                if key != "seed" and not key.startswith(("task.", "model.")):
                    values[key, entry.method if own else None].add(repr(value))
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
        return self.listings[entry.method]["title"]

    def changes(self, entry: Entry) -> list[str]:
        """Leaves out a setting that has its method's commonest value, so an ablation's rows name only their change."""
        keys = [key for key in [*self.varying, "task.samples"] if self._usual[entry.method, key] != [_held(entry, key)]]
        return _typed(entry, keys) + ["incomplete"] * (not entry.complete)

    @cached_property
    def _usual(self) -> dict[tuple[Hashable, str], list[str]]:
        return {
            (method, key): multimode(_held(entry, key) for entry in rows)
            for method, rows in bucketed(self.entries, lambda entry: entry.method).items()
            for key in [*self.varying, "task.samples"]
        }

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
