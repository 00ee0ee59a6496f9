"""A task's prompts, crossed with its topics."""

import os
from collections.abc import Iterable, Mapping, MutableSequence
from itertools import islice
from pathlib import Path
from typing import Any

from dabexp.arguments import as_python
from dabexp.errors import require, require_choice
from dabexp.records import Record, read_records
from dabexp.tasks import MAX_PROMPTS, MAX_TEXTS, TaskConfig, Unit, suites
from dabexp.tasks.rows import COLUMN, messages_of, read_prompt, read_with_keywords, uses_row_keywords
from dabexp.tasks.topics import keywords_by_topic

PROMPT_SETS = Path(__file__).parent / "prompts"


def load_units(task: TaskConfig, wants_keywords: bool = False) -> list[Unit]:
    """Topic by topic, each with every prompt. Prompts that bring their own keywords have no topic."""
    topics, records = keywords_by_topic(task), _prompt_records(task)
    has_row_keywords = uses_row_keywords(records, task, wants_keywords)
    require(records, f"{task.prompts} holds no prompts.")
    require(len(records) <= MAX_PROMPTS, f"{task.prompts} has over {MAX_PROMPTS:,} prompts. Set task.max_prompts.")
    texts = len(records) * (1 if has_row_keywords else len(topics)) * task.samples
    require(texts <= MAX_TEXTS, f"The run has {texts:,} samples, and the limit is {MAX_TEXTS:,}. Split the prompts.")
    prompts = [_unit_fields(record, index, task, has_row_keywords) for index, record in enumerate(records)]
    if has_row_keywords:
        return [Unit(index, None, **prompt) for index, prompt in enumerate(prompts)]
    return [
        Unit(index, topic, keywords=keywords, **prompt)
        for topic, keywords in topics.items()
        for index, prompt in enumerate(prompts)
    ]


def _unit_fields(record: Record, index: int, task: TaskConfig, has_row_keywords: bool) -> dict[str, Any]:
    rules = suites.read_rules(record, task)
    if has_row_keywords:
        return rules | read_with_keywords(record, task)
    return rules | read_prompt(suites.with_request(record, task, index), task.column)


def given_prompts(prompts: Any) -> list[Any] | str:
    """What a program passes, as `task.prompts` takes it. One prompt or one conversation stands for a list of one."""
    if isinstance(prompts, os.PathLike):
        require(Path(prompts).expanduser().is_file(), f"There is no file {prompts}.")
        return os.fspath(prompts)
    require(
        isinstance(prompts, Iterable) and not isinstance(prompts, bytes),
        f"prompts={prompts!r:.60} must be a string, a list of prompts, a table, or the Path of a file.",
    )
    if isinstance(prompts, Mapping):
        splits = [name for name, value in prompts.items() if hasattr(value, "column_names")]
        require(not splits, f"Choose one of the dataset's splits: {', '.join(splits)}.")
    elif hasattr(prompts, "iterrows"):  # a DataFrame, which iterates over its columns' names
        require(not prompts.columns.has_duplicates, "Two of the table's columns have one name. Rename one.")
        prompts = [row.dropna().to_dict() for _, row in prompts.astype(object).iterrows()]
    listed = as_python([prompts] if isinstance(prompts, str | Mapping) else list(prompts))
    require(listed, "There are no prompts.")
    is_message = isinstance(listed[0], Mapping) and "role" in listed[0] and not {"prompt", COLUMN} & listed[0].keys()
    return [listed] if is_message else listed


def holds_conversations(prompts: object, column: str) -> bool:
    """Whether any prompt of a list is one, or the first of a JSON Lines file."""
    if isinstance(prompts, MutableSequence):
        values = (row.get(column) or row.get(COLUMN) if isinstance(row, Mapping) else row for row in prompts)
        return any(isinstance(value, MutableSequence) for value in values)
    path = Path(str(prompts)).expanduser()
    records = read_records(str(path), column) if path.suffix.lower() == ".jsonl" and path.is_file() else iter(())
    return any(messages_of(record, column) is not None for record in islice(records, 1))


def prompt_source(task: TaskConfig) -> str:
    """For tables: a name, never a path."""
    if task.prompts is None:
        return task.prompt_set
    if isinstance(task.prompts, list):
        return "given"
    path = Path(str(task.prompts)).expanduser()
    return path.name if path.exists() else str(task.prompts)


def _is_row(prompt: Any, column: str) -> bool:
    """{"text": …} alone is a prompt, as RealToxicityPrompts nests it."""
    return isinstance(prompt, Mapping) and ("text" not in prompt or column in prompt or COLUMN in prompt)


def _prompt_records(task: TaskConfig) -> list[Record]:
    if isinstance(task.prompts, list):
        given = (row if _is_row(row, task.column) else {task.column: row} for row in task.prompts)
        records = (Record(f"prompt {number}", row) for number, row in enumerate(given, start=1))
        return list(islice(records, task.max_prompts))
    sets = {path.stem: path for path in sorted(PROMPT_SETS.iterdir())}
    if task.prompts is None:
        require_choice("task.prompt_set", task.prompt_set, sets)
    source = sets[task.prompt_set] if task.prompts is None else task.prompts
    rows = read_records(str(source), task.column, task.split, task.subset)
    wanted = (row for row in rows if suites.is_wanted(row, task))
    return list(islice(wanted, task.max_prompts or MAX_PROMPTS + 1))
