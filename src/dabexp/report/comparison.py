"""Sorts runs into comparable groups, and pools their seeds."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import multimode
from typing import Any, TypeVar

import pandas as pd

from dabexp.checkpoints import digest
from dabexp.metrics.intervals import Difference, Estimate, estimate, holm, paired_difference
from dabexp.metrics.kind import Kind
from dabexp.report.runs import StoredRun
from dabexp.store.identity import decisive

Member = TypeVar("Member")


@dataclass(frozen=True)
class Column:
    name: str
    judge: str | None
    field: str
    kind: Kind


@dataclass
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

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """By field. A judge that scored only some of the seeds gives none."""
        first = self.runs[0].metrics
        shared = [field for field in first if all(field in run.metrics for run in self.runs)]
        if len(self.runs) == 1:
            return {
                field: Estimate(*(first[field][key] for key in ("mean", "low", "high", "n", "missing")))
                for field in shared
            }
        return {field: estimate(self.scores, field, Kind.stored_in(first[field])) for field in shared}

    @cached_property
    def scores(self) -> pd.DataFrame:
        return pd.concat([run.scores for run in self.runs], ignore_index=True)

    def per_sample(self, *costs: str) -> float | None:
        if not self.complete or any(cost not in run.info for run in self.runs for cost in costs):
            return None
        return sum(run.info[cost] for run in self.runs for cost in costs) / sum(
            run.info["samples"] for run in self.runs
        )

    @property
    def lm_tokens(self) -> float | None:
        return self.per_sample("lm_tokens", "lm_backward_tokens")

    @property
    def gigaflops(self) -> float | None:
        return (flops := self.per_sample("flops")) and flops / 1e9


@dataclass
class Group:
    """Rows that share task, prompts, length, target and model."""

    key: str
    entries: list[Entry]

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
        settings = self.entries[0].runs[0].settings
        task, model = settings["task"], settings["model"]
        topics = task["keywords"] or {}
        words = ", ".join(topics["custom"]) if "custom" in topics else ", ".join(topics)
        parts = [
            " ".join(filter(None, [task["name"], task["target"] and f"({task['target']})"])),
            words and f"{task['require']} of: {words}",
            f"{model['source']}{' (chat)' * model['chat']}" if model else "model not stated",
            task["system"] and f"system prompt: {task['system']}",
            f"{task['prompts']['count']} prompt{'s' * (task['prompts']['count'] > 1)} ({task['prompts']['source']})",
            f"{'up to ' * (task['stop'] == 'eos')}{task['length']} tokens" if task["length"] else "length not stated",
        ]
        return "; ".join(filter(None, parts))

    @cached_property
    def columns(self) -> list[Column]:
        stored = {metric["field"]: metric for metric in self.metrics}
        found = [Column(own["name"], own["judge"], field, Kind.stored_in(own)) for field, own in stored.items()]
        return sorted(found, key=lambda column: (column.kind.order, column.field))

    @property
    def metrics(self) -> list[dict[str, Any]]:
        return [metric for entry in self.entries for run in entry.runs for metric in run.metrics.values()]

    def _one_for_each_metric(self, columns: Sequence[Column]) -> list[Column]:
        """Under the judge that scored most rows."""
        return [
            max(own, key=lambda column: sum(column.field in entry.estimates for entry in self.entries))
            for own in _bucketed(columns, lambda column: column.name).values()
        ]

    @property
    def control(self) -> Column | None:
        measures = [column for column in self.columns if column.kind.control is not None and self.ranks(column)]
        return min(self._one_for_each_metric(measures), key=lambda column: column.kind.control or 0, default=None)

    @property
    def fluency(self) -> list[Column]:
        return self._one_for_each_metric([column for column in self.columns if column.kind.fluency])

    def ranks(self, column: Column) -> bool:
        """Whether the rows compare on it. A maximum grows with the samples that it is taken over."""
        return not column.kind.per_unit or len({entry.flat["task.samples"] for entry in self.entries}) == 1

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
        return _label(entry, self.varying)

    def short_label(self, entry: Entry) -> str:
        """Leaves out a setting that has its commonest value, so an ablation's rows name only their change."""
        return _label(entry, [key for key in self.varying if not self._is_usual(entry, key)])

    def _is_usual(self, entry: Entry, key: str) -> bool:
        peers = [other for other in self.entries if other.method == entry.method or not key.startswith("method.")]
        return multimode(repr(peer.flat.get(key)) for peer in peers) == [repr(entry.flat.get(key))]

    def centre(self, method: str) -> Entry | None:
        """The method's row that is most like its others: in an ablation, the one that they each depart from."""
        rows = [entry for entry in self.entries if entry.method == method and entry.estimates]
        counts = Counter((key, repr(entry.flat.get(key))) for entry in rows for key in self.varying)
        return max(
            rows, key=lambda entry: sum(counts[key, repr(entry.flat.get(key))] for key in self.varying), default=None
        )

    def best(self, column: Column) -> float | None:
        """Rounded as it is shown, so that rows which look equal are marked alike."""
        found = [entry.estimates.get(column.field) for entry in self.entries]
        means = [round(value.mean, column.kind.digits) for value in found if value and value.mean is not None]
        choose = min if column.kind.lower_is_better else max
        return choose(means) if len(means) > 1 and self.ranks(column) else None


@dataclass(frozen=True)
class Paired:
    """Each row less the reference row, in the measures of control and fluency."""

    reference: Entry
    columns: list[Column]
    differences: dict[tuple[int, str], Difference]  # by row number and field

    @cached_property
    def significant(self) -> set[tuple[int, str]]:
        return holm({key: difference.p for key, difference in self.differences.items()})


def pair(group: Group, method: str | None) -> Paired | None:
    """By default, with the method that asks to be the reference. A table without it is compared with its first."""
    method = method or next((entry.method for entry in group.entries if entry.listing.get("is_reference")), "")
    reference = group.centre(method) or group.centre(group.entries[0].method)
    if reference is None:
        return None
    columns = list(filter(None, [group.control, *filter(group.ranks, group.fluency)]))
    differences = {
        (row, column.field): paired_difference(entry.scores, reference.scores, column.field, column.kind)
        for row, entry in enumerate(group.entries)
        for column in columns
        if entry is not reference and column.field in entry.estimates and column.field in reference.estimates
    }
    return Paired(reference, columns, differences) if differences else None


def group_runs(runs: Sequence[StoredRun]) -> list[Group]:
    groups = []
    for key, members in _bucketed(runs, _comparable).items():
        pools = _bucketed(members, lambda run: (digest(decisive(run.settings | {"seed": None})), run.complete))
        entries = [Entry(sorted(pool, key=lambda run: run.flat.get("seed", 0))) for pool in pools.values()]
        groups.append(Group(str(key), sorted(entries, key=_row_order)))
    return sorted(groups, key=lambda group: (group.title, group.key))


def _label(entry: Entry, keys: Sequence[str]) -> str:
    shown = [f"{key.removeprefix('method.')}={entry.flat[key]}" for key in keys if key in entry.flat]
    return " ".join([entry.method, *shown])


def _comparable(run: StoredRun) -> str:
    return digest(decisive({"task": run.settings["task"] | {"samples": None}, "model": run.settings["model"]}), size=6)


def _bucketed(members: Sequence[Member], key: Callable[[Member], Hashable]) -> dict[Hashable, list[Member]]:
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
