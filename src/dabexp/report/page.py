"""One self-contained HTML page."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from dabexp.report.comparison import Group, Paired
from dabexp.report.tables import Table
from dabexp.store.folder import Row

MOST_PROMPTS, MOST_METHODS, MOST_SAMPLES, MOST_STEPS = 30, 12, 4, 30


@dataclass(frozen=True)
class Section:
    name: str  # of the files in tables/
    group: Group
    paired: Paired | None
    tables: list[Table]
    plots: dict[str, bytes]
    illustrated: bool  # whether it has room for plots and samples


def render(sections: Sequence[Section], paper: Sequence[Table]) -> str:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["base64"] = lambda image: base64.b64encode(image).decode()
    template = environment.from_string((Path(__file__).parent / "page.html").read_text(encoding="utf-8"))
    return template.render(sections=sections, paper=paper, samples_of=_samples, chains_of=_chains)


def _samples(group: Group) -> dict[str, Any]:
    """For each prompt, each method's samples from its first seed. Published runs may hold no text."""
    prompts: dict[tuple[int, str | None], Row] = {}
    for entry in group.entries[:MOST_METHODS]:
        label = group.short_label(entry)
        for sample in entry.runs[0].folder.generations():
            key = sample["prompt_index"], sample["topic"]
            if key not in prompts and len(prompts) < MOST_PROMPTS:
                prompts[key] = {"prompt": sample["prompt"], "topic": sample["topic"], "methods": defaultdict(list)}
            if key in prompts and sample["sample_index"] < MOST_SAMPLES:
                prompts[key]["methods"][label].append(sample["continuation"])
    return {"prompts": list(prompts.values()), "most": (MOST_PROMPTS, MOST_METHODS, MOST_SAMPLES)}


def _chains(group: Group) -> list[Row]:
    """Of each traced row, the chain that improved most."""
    chains = []
    for entry in group.entries[:MOST_METHODS]:
        folder = next((run.folder for run in entry.runs if run.folder.trace_file.exists()), None)
        traces = [_scored(trace) for trace in (folder.trace() if folder else [])]
        traces = [trace for trace in traces if len(trace["steps"]) > 1]
        if folder and traces:
            trace = max(
                traces, key=lambda trace: max(step["score"] for step in trace["steps"]) - trace["steps"][0]["score"]
            )
            prompt = next(row["prompt"] for row in folder.generations() if row["prompt_index"] == trace["prompt_index"])
            chains.append({"label": group.label(entry), "prompt": prompt, "steps": _marked(trace["steps"])})
    return chains


def _scored(trace: Row) -> Row:
    return trace | {"steps": [step for step in trace["steps"] if step["score"] is not None]}


def _marked(steps: list[Row]) -> list[Row]:
    """Marks each new best. Of a long chain, only those are shown."""
    marked, best = [], -float("inf")
    for number, step in enumerate(steps, start=1):
        marked.append(step | {"number": number, "best": step["score"] > best})
        best = max(best, step["score"])
    return marked if len(marked) <= MOST_STEPS else [step for step in marked if step["best"]]
