"""One self-contained HTML page. Its script only adds sorting, the explorer of texts, and an address for each view."""

import base64
import hashlib
import json
import zlib
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2

from dabexp.metrics.intervals import FEWEST_PROMPTS
from dabexp.reports import lead, phrases, samples
from dabexp.reports.chains import chains_of
from dabexp.reports.command import command, needs
from dabexp.reports.comparison import Column, Entry
from dabexp.reports.samples import Texts
from dabexp.reports.sections import MOST_COLUMNS, MOST_PLOTTED, Section
from dabexp.reports.tables import CLEAR, Measure, Table, chosen
from dabexp.reports.verdict import Verdict

_HERE = Path(__file__).parent


def render(sections: Sequence[Section], quoted: Mapping[str, Table], verdict: Verdict | None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "base64": _base64,
        "counted": phrases.counted,
        "listed": phrases.listed,
        "number": phrases.number,
        "from": lambda key, mapping: mapping[key],
        "folder": lambda run: "/".join(run.folder.path.parts[-4:]),
    }
    script, texts = (_HERE / "page.js").read_text("utf-8"), samples.texts_of([section.group for section in sections])
    tables = {section: section.tables(typed=False) for section in sections}
    entries = {entry: section.group for section in sections for entry in section.group.entries}
    subjects = (section.group.method_title(section.standing.entry) for section in sections if section.standing)
    subject = next(subjects, None)
    standings = {section.heading: section.standing for section in sections if section.main}
    every_table = [*chain.from_iterable(tables.values()), *quoted.values()]
    measures = [measure for table in every_table for measure in table.measures]
    measures += [Measure.of(column) for task in (verdict.tasks if verdict else []) for column in task.columns.values()]
    return environment.get_template("page.html").render(
        verdict=verdict,
        sections=sections,
        tables=tables,
        subject=subject,
        summary=lead.summary(subject, standings) if subject and any(standings.values()) else {},
        quoted=quoted,
        beside={section.about.quoted: section for section in sections},  # the last that asks for it
        runs=list({run.folder.path: run for entry in entries for run in entry.runs}.values()),
        methods={
            entry.method: entries[entry].listings[entry.method]
            for entry in sorted(entries, key=lambda entry: (entry.listing.get("order", 1000), entry.method))
        },
        measures={(measure.title, measure.about): measure for measure in measures},
        texts=texts,
        packed=lambda section: _packed(section, texts),
        scored=_scored,
        command=command,
        needs=needs,
        explained=Measure.of,
        ranking=samples.ranking,
        chains=[(section, traced) for section in sections for traced in chains_of(section.group)],
        wording=phrases,
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        CLEAR=CLEAR,
        FEWEST_PROMPTS=FEWEST_PROMPTS,
        MOST_PLOTTED=MOST_PLOTTED,
        MOST_COLUMNS=MOST_COLUMNS,
    )


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _scored(section: Section) -> list[Column]:
    """The columns that the explorer sorts by. The first is the one that it starts with."""
    group, tested = section.group, section.paired.columns if section.paired else []
    found = dict.fromkeys([samples.ranking(group), *chosen(group, section.columns), *tested])
    return [column for column in found if column and not column.kind.of_run]


def _packed(section: Section, texts: Mapping[Entry, Texts]) -> str:
    """A section's texts as compressed JSON. Like values stand together, which compresses best."""
    group, columns = section.group, _scored(section)
    topics = phrases.topics_of(group.settings["task"])
    units: dict[tuple[Any, ...], int] = {}
    rows = []
    for entry in group.ranked:
        kept = texts[entry].samples
        keys = [
            (
                sample.place[1],
                sample.prompt,
                sample.topic if sample.topic in topics else "",
                sample.keywords,
                sample.rules,
            )
            for sample in kept
        ]
        rows.append(
            {
                "name": group.name(entry),
                "total": texts[entry].total,
                "units": [units.setdefault(key, len(units)) for key in keys],
                "seeds": [sample.seed for sample in kept],
                "samples": [sample.place[0] for sample in kept],
                "pieces": [sample.pieces for sample in kept],
                "outcomes": [samples.outcome(sample, group) for sample in kept],
                "remarks": [sample.remarks for sample in kept],
                "scores": [[_rounded(sample.scores.get(c.field), c) for sample in kept] for c in columns],
            }
        )
    described = [
        {
            "title": group.headings[column],
            "about": column.kind.about + " A prompt's samples share one value." * column.kind.per_unit,
            "lowerIsBetter": column.kind.lower_is_better,
            "digits": column.kind.digits,
            "median": column.kind.median,
            "rated": column.rated,
        }
        for column in columns
    ]
    asked = [dict(zip(("at", "prompt", "topic", "keywords", "rules"), unit, strict=True)) for unit in units]
    content = {"columns": described, "units": asked, "rows": rows, "chat": group.entries[0].runs[0].is_chat}
    return _base64(zlib.compress(json.dumps(content, separators=(",", ":")).encode(), 9))


def _rounded(value: float | None, column: Column) -> int | None:
    """In units of its last shown digit."""
    return None if value is None else round(value * 10**column.kind.digits)
