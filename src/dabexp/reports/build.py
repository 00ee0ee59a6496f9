"""`dabexp report`: writes every table, plot and the page, and removes the files that it no longer writes."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dabexp import files
from dabexp.errors import require, require_choice
from dabexp.experiment.config.reports import ReportConfig
from dabexp.metrics.kind import STATED
from dabexp.presets import shipped
from dabexp.reports import latex, markdown, page, spreadsheet
from dabexp.reports.quoted import quoted_table
from dabexp.reports.runs import find_runs, select
from dabexp.reports.sections import Section, sections_of
from dabexp.reports.tables import Table
from dabexp.reports.verdict import Verdict, as_markdown, verdict_of

Outputs = Mapping[str, Mapping[str, bytes]]  # by a table's name or the page's, then by path under the results
VERDICT = "verdict.md"


def build_report(config: ReportConfig) -> tuple[Path, list[Table]]:
    """Returns the page's path, and each group's main table."""
    root = Path(config.results_dir).expanduser()
    runs = find_runs(root)
    require(runs, f"There are no runs under {root / 'runs'}. Run dabexp first, or set results_dir=.")
    runs = select(runs, config.where)
    for name in config.columns or []:
        scored = {entry["name"] for run in runs for entry in run.metrics.values()}
        require_choice("columns", name, sorted(scored | STATED.keys()))
    for key, method in (("reference", config.reference), ("subject", config.subject)):
        if method is not None and method not in shipped("method"):
            require_choice(key, method, sorted({run.flat["method.name"] for run in runs}))
    sections, written = sections_of(runs, config), {}
    for name in sorted({section.name for section in sections}):
        named = [section for section in sections if section.name == name]
        written[name] = _files(named, _quoted(named, config), config.intervals)
    path = root / f"{config.name or 'report'}.html"
    if verdict := verdict_of(sections):
        written[path.name] = _verdict_files(verdict, f"{config.name}-{VERDICT}" if config.name else VERDICT)
    write(path, written, whole=config.where is None)
    files.replace(path, page.render(sections, _quoted(sections, config), verdict))
    return path, [section.tables(typed=True)[0] for section in sections]


def _quoted(sections: Sequence[Section], config: ReportConfig) -> dict[str, Table]:
    names = [*(section.about.quoted for section in sections), *config.quoted]
    return {name: quoted_table(name) for name in names if name}


def _verdict_files(verdict: Verdict, name: str) -> dict[str, bytes]:
    found = {name: as_markdown(verdict).encode()}
    for stem, plot in verdict.plots.items():
        found |= {f"plots/{stem}.png": plot.png, f"plots/{stem}.pdf": plot.pdf}
    return found


def _files(sections: Sequence[Section], quoted: Mapping[str, Table], intervals: bool) -> dict[str, bytes]:
    """Of the sections that share a name, by path."""
    name, pages, floats = sections[0].name, [], {}
    images: dict[str, bytes] = {}
    for section in sections:
        results, *differences = section.tables(typed=True)
        pages += [markdown.render(results, section.verdict), *map(markdown.render, differences)]
        stems = [section.stem, f"{section.stem}-differences"]
        for stem, table in zip(stems, section.tables(typed=False), strict=False):
            floats[f"tables/{stem}.tex"] = latex.render(table, stem, intervals)
        for kind, plot in section.plots.items():
            images |= {f"plots/{section.stem}-{kind}.png": plot.png, f"plots/{section.stem}-{kind}.pdf": plot.pdf}
    for subject, table in quoted.items():
        stem = f"{name}-quoted" if len(quoted) == 1 else f"{name}-quoted-{subject}"
        floats[f"tables/{stem}.tex"] = latex.render(table, stem)
        pages.append(markdown.render(table))
    texts = floats | {
        f"tables/{name}.md": "\n".join(pages),
        f"tables/{name}.tex": "\n".join(floats.values()),
        f"tables/{name}.csv": spreadsheet.render(sections),
    }
    return {path: text.encode() for path, text in texts.items()} | images


def write(page: Path, outputs: Outputs, whole: bool) -> None:
    """A list beside the page names the files written. Unless the report is `whole`, other tables' files stay."""
    root, ledger = page.parent, page.with_name(f".{page.stem}.files.json")
    before = _listed(ledger) if ledger.exists() else {}
    now = {name: {path: _digest(content) for path, content in contents.items()} for name, contents in outputs.items()}
    if not whole:
        now = before | now
    for contents in outputs.values():
        for path, content in contents.items():
            files.replace(root / path, content)
    current = {path for digests in now.values() for path in digests}
    stale = {path: digest for table in before.values() for path, digest in table.items() if path not in current}
    for file in [*root.glob("tables/*"), *root.glob("plots/*"), *root.glob(f"*{VERDICT}")]:
        with suppress(FileNotFoundError):  # another process may be rebuilding too
            if (digest := stale.get(file.relative_to(root).as_posix())) and digest == _digest(file.read_bytes()):
                file.unlink()  # one that has been edited is the user's
    files.replace_json(ledger, now)


def _listed(ledger: Path) -> dict[str, dict[str, str]]:
    """A damaged list claims nothing."""
    try:
        return {name: dict(digests) for name, digests in json.loads(ledger.read_bytes()).items()}
    except (ValueError, TypeError, AttributeError):
        return {}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
