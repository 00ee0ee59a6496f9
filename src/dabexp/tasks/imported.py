"""Other people's generations, for `dabexp score`."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from dabexp.errors import require, require_choice
from dabexp.records import Record, read_records
from dabexp.tasks import MAX_TEXTS, TaskConfig, Unit
from dabexp.tasks.rows import read_prompt, read_with_keywords, uses_row_keywords
from dabexp.tasks.topics import keywords_by_topic


def load_generations(source: str, task: TaskConfig, wants_keywords: bool = False) -> dict[Unit, list[str]]:
    """Each prompt's continuations. Equal prompts are one prompt, wherever they stand in the file."""
    topics = keywords_by_topic(task)
    indices: dict[object, int] = {}
    units: dict[tuple[int, str | None], Unit] = {}
    generations: dict[Unit, list[str]] = {}
    pairs = list(islice(_continuations(source, task), MAX_TEXTS + 1))
    require(pairs, f"{source} holds no generations.")
    require(len(pairs) <= MAX_TEXTS, f"{source} has over {MAX_TEXTS:,} generations. Split it.")
    has_row_keywords = uses_row_keywords([record for record, _ in pairs], task, wants_keywords)
    for record, continuation in pairs:
        topic = None if has_row_keywords else _topic(record, list(topics))
        prompt = read_with_keywords(record, task) if has_row_keywords else read_prompt(record, task.column)
        index = indices.setdefault((prompt["prompt"], prompt.get("history"), prompt.get("keywords")), len(indices))
        if task.max_prompts is None or index < task.max_prompts:
            fields: dict[str, Any] = {"keywords": topics.get(topic)} | prompt
            unit = units.setdefault((index, topic), Unit(index, topic, **fields))
            generations.setdefault(unit, []).append(continuation)
    return generations


def _continuations(source: str, task: TaskConfig) -> Iterator[tuple[Record, str]]:
    for record in read_records(source, task.column, task.split, task.subset):
        if record.has("generations"):
            entries = record.value("generations")
            require(isinstance(entries, list), f"{record.where}: 'generations' must be a list.")
            yield from ((record, Record(record.where, {"text": entry}).text("text")) for entry in entries)
        else:
            yield record, record.text("continuation")


def _topic(record: Record, topics: list[str | None]) -> str | None:
    stated = record.value("topic") if record.has("topic") else None
    if len(topics) == 1 and (stated is None or topics[0] in (None, "custom")):
        return topics[0]
    require_choice(f"{record.where}: with this task.topic, the column topic", stated, topics)
    return stated
