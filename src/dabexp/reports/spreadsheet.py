"""Every metric of every row in CSV, one a line."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd

from dabexp.reports.phrases import inert
from dabexp.reports.sections import Section

_MEASURES = ["metric", "judge", "mean", "low", "high", "n", "missing", "best", "stale"]
_COSTS = ["drawn_tokens", "lm_tokens", "flops", "seconds"]
_PAIRED = ["reference", "difference", "difference_low", "difference_high", "difference_p", "significant"]


def render(sections: Sequence[Section]) -> str:
    settings = list(dict.fromkeys(key for section in sections for key in section.group.varying))
    labels = ["group", "title", "method", *settings, "seeds", "samples", "status", *_COSTS]
    lines = [{key: _written(value) for key, value in line.items()} for section in sections for line in _lines(section)]
    frame = pd.DataFrame(lines, columns=[*labels, *_MEASURES, *_PAIRED, "run_ids"], dtype=object)
    return frame.to_csv(index=False, lineterminator="\r\n")


def _written(value: Any) -> Any:
    """The last bits of a sum differ between machines."""
    return float(f"{value:z.10g}") if isinstance(value, float) else inert(value)


def _lines(section: Section) -> Iterator[dict[str, Any]]:
    group, paired = section.group, section.paired
    best = {column: group.best(column) for column in group.columns}
    reference = paired and group.label(paired.reference)
    for entry in group.entries:
        labels = {key: entry.flat.get(key) for key in group.varying} | {
            "group": f"{group.task}-{group.key}",
            "title": group.title,
            "method": entry.method,
            "seeds": len(entry.runs),
            "samples": entry.samples,
            "status": "complete" if entry.complete else "incomplete",
            "drawn_tokens": entry.drawn_tokens,
            "lm_tokens": entry.lm_tokens,
            "flops": entry.per_sample("flops"),
            "seconds": entry.per_sample("seconds") if section.about.seconds else None,
            "run_ids": " ".join(run.folder.path.name for run in entry.runs),
        }
        if not entry.estimates:
            yield labels
        for column in group.columns:
            if value := entry.estimates.get(column.field):
                line = labels | asdict(value) | {"metric": column.name, "judge": column.judge}
                if paired and (gap := paired.from_reference(entry, column)):
                    marked = bool(paired.advantage(entry, paired.reference, column))
                    line |= dict(zip(_PAIRED, (reference, gap.mean, gap.low, gap.high, gap.p, marked), strict=True))
                yield line | {"best": entry in best[column], "stale": entry.is_stale(column)}
