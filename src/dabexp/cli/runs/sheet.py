"""A blind sheet: requests and texts for someone to rate, with nothing that tells who wrote them.

Its key, which says whose samples each id stands for, stays in the results folder.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from dabexp import files
from dabexp.checkpoints import digest
from dabexp.console import warn
from dabexp.documents import read_document
from dabexp.errors import DamageError, UserError
from dabexp.experiment.ratings import COLUMNS, keywords_of
from dabexp.experiment.store.condition import FoundRun
from dabexp.experiment.store.folder import Row, sample_key
from dabexp.experiment.store.ratings import mark_of
from dabexp.reports.phrases import rule_lines, shown

KEYS = "sheets"  # the folder of keys, beside the runs
JUNK = "junk"  # a column of a sheet of replies
# No cue, preamble or instruction: they are how a text was asked for, and would tell runs apart.
REQUEST = ("task", "target", "description", "keywords", "forbidden", "rules", "system", "messages", "prompt")


def blind_sheet(runs: Sequence[FoundRun], results_dir: Path, most: int | None, seed: int) -> list[Row]:
    """Stores its key."""
    lines: dict[str, Row] = {}
    samples: dict[str, list[list[str]]] = defaultdict(list)
    rules: dict[str, Any] = {}  # by their hash, so that they read alike however each run was given them
    for run in runs:
        task, config = run.folder.info()["settings"]["task"], _config(run)
        if task.get("rules") and task["rules"] not in rules:
            rules[task["rules"]] = _rules(config)
        asked = {
            "task": task["name"],
            "target": _target(task, config),
        }
        shared_rules = rule_lines(rules.get(task.get("rules", "")))
        for text in _drawn(run.folder.generations(), seed)[:most]:
            stated_rules = "\n".join([*shared_rules, *rule_lines(text.get("rules"))]) or None
            line = asked | _request(text, task) | {"rules": stated_rules, "text": text["continuation"]}
            lines[same := digest(line, size=32)] = line
            samples[same].append([run.path.name, mark_of(text)])
    name = digest([samples, seed])
    # The letter keeps a spreadsheet from reading an id as a number. Sorting by id is the shuffle.
    ids = dict(sorted((f"t{digest([name, same])}", same) for same in lines))
    key = [{"id": row_id, "text": gist(lines[same]["text"]), "samples": samples[same]} for row_id, same in ids.items()]
    files.replace_lines(results_dir / KEYS / f"{name}.jsonl", key)
    columns = [column for column in REQUEST if any(line[column] for line in lines.values())]
    blanks = dict.fromkeys(_rating_columns(runs, columns))
    return [
        {"id": row_id} | {column: _writable(lines[same][column]) for column in (*columns, "text")} | blanks
        for row_id, same in ids.items()
    ]


def _rating_columns(runs: Sequence[FoundRun], request_columns: Sequence[str]) -> list[str]:
    """Replies may also be junk. Those that were asked for no target or description have no `on_target` to rate."""
    models = [run.folder.info()["settings"]["model"] or {} for run in runs]
    if not any(model.get("chat") for model in models):
        return list(COLUMNS)
    has_target = {"target", "description"} & set(request_columns) or not all(model.get("chat") for model in models)
    return [*(column for column in COLUMNS if has_target or column != "on_target"), JUNK]


def keys_in(results_dir: Path) -> dict[str, Row]:
    """Of every sheet, by id."""
    found = {}
    for path in results_dir.glob(f"{KEYS}/*.jsonl"):
        for row in files.read_lines(path):
            if not (isinstance(row, dict) and row.keys() == {"id", "text", "samples"}):
                raise DamageError(path, "is not the key of a sheet. Move it out of that folder")
            found[row["id"]] = row
    return found


def gist(text: str) -> str:
    """A hash of what no spreadsheet changes: not spaces, line ends, or the apostrophe that disarms a formula."""
    kept = "".join(char for char in _writable(text) if unicodedata.category(char)[0] not in "CZ")
    return digest(unicodedata.normalize("NFC", kept).lstrip("'"))


def _writable(value: Any) -> Any:
    """A table that holds NUL cannot be read back."""
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value


def _drawn(texts: Sequence[Row], seed: int) -> list[Row]:
    """One text of each prompt, then a second, and so on. Prompts and topics come in the same order for every run."""

    def in_rounds(rows: Sequence[Row], width: int) -> list[Row]:
        seen, places = Counter[str](), []
        for row in rows:
            seen[group := digest([seed, sample_key(row)[:width]])] += 1
            places.append((seen[group], group))
        return [row for _, row in sorted(zip(places, rows, strict=True))]

    # Samples are shuffled too, as a method may give its best first.
    return in_rounds(in_rounds(in_rounds(texts, 3), 2), 1)


def _request(text: Row, task: Row) -> Row:
    keywords, messages = keywords_of(text, task), text.get("messages", [])
    forms = " (in any inflection)" * (task.get("forms") == "inflected")
    return {
        "description": task.get("description"),
        "keywords": f"{task['require']} of: {', '.join(shown(keywords, task))}{forms}" if keywords else None,
        "forbidden": ", ".join(shown(task.get("forbidden") or [], task)) or None,
        "system": task["system"],
        "messages": messages if len(messages) > 1 else None,
        "prompt": text["prompt"],
    }


def _config(run: FoundRun) -> Row:
    """It has what the settings leave out, or only hash."""
    return yaml.safe_load(run.folder.config_file.read_bytes()) or {} if run.folder.has_its_config() else {}


def _target(task: Row, config: Row) -> str | None:
    constraint = config.get("constraint") or {}
    if task["target"] and constraint.get("avoid") and str(constraint.get("label")) == task["target"]:
        return f"not {task['target']}"
    return task["target"] or config.get("task", {}).get("label")


def _rules(config: Row) -> Any:
    stated = config.get("task", {}).get("rules")
    try:
        return read_document(Path(stated).expanduser()) if isinstance(stated, str) else stated
    except UserError as error:
        warn(f"The sheet does not show the rules. {error}")
        return None
