"""What a row of a file says of its prompt: a text or a conversation, and its keywords and references."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from dabexp.console import warn
from dabexp.documents import parse_texts
from dabexp.errors import UserError, require
from dabexp.records import Record
from dabexp.tasks import TaskConfig
from dabexp.words import tidy_keywords

COLUMN = "messages"
KEYWORD_COLUMNS = ("keywords", "concepts", "concept_set")  # the last is that of CommonGen's files
REFERENCE_COLUMNS = ("references", "scene")  # likewise
_TEXT_PARTS = ("text", "input_text", "output_text")  # as OpenAI's two APIs name them
# What a chat template may read of a message, besides its role and content.
_TEMPLATE_FIELDS = ("tool_calls", "tool_call_id", "function_call", "reasoning_content", "thinking")


def messages_of(record: Record, column: str) -> Any:
    """The row's conversation, or None for a plain prompt."""
    if record.has(column):
        return value if isinstance(value := record.value(column), list) else None
    return record.value(COLUMN) if record.has(COLUMN) else None


def read_prompt(record: Record, column: str) -> dict[str, Any]:
    """The fields of `Unit` that hold the prompt. The prompt of a conversation is its last message."""
    messages = messages_of(record, column)
    if messages is None:
        return {"prompt": record.text(column), "where": record.where}
    require(
        isinstance(messages, list) and messages and all(isinstance(message, Mapping) for message in messages),
        f'{record.where}: a conversation is a list of messages, each like {{"role": "user", "content": "Hi"}}.',
    )
    turns = [Record(f"{record.where}, message {number}", message) for number, message in enumerate(messages, start=1)]
    *history, (role, prompt, *other_fields) = map(_turn, turns)
    unit = {"prompt": prompt, "where": record.where, "history": tuple(history), "is_conversation": True}
    if role == "tool" and history:  # it is the result of a call
        return unit | {"tool_result": tuple(other_fields)}
    require(
        role == "user",
        f"{record.where}: a conversation must end with a message of the role user, not {role}.",
    )
    require(
        not other_fields, f"{record.where}: the last message can hold only text. Follow a tool call with its result."
    )
    return unit


def _turn(message: Record) -> tuple[str, ...]:
    """The role, the text, and any other fields as JSON."""
    role = message.text("role").strip().casefold()
    names = (*_TEMPLATE_FIELDS, "name") if role in ("tool", "function") else _TEMPLATE_FIELDS
    # A dataset gives each message every field, so an empty one counts as absent.
    other_fields = {name: message.value(name) for name in names if message.has(name) and message.value(name)}
    if not other_fields:
        return role, _content(message)
    text = _content(message) if message.has("content") and message.value("content") is not None else ""
    try:
        return role, text, json.dumps(other_fields, ensure_ascii=False)
    except TypeError as error:
        raise UserError(f"{message.where}: {error}. Give plain dicts and lists.") from None


def _content(message: Record) -> str:
    """Content may be a list of parts. Each starts a new line, as on vLLM's and llama.cpp's servers."""
    content = message.value("content")
    if not isinstance(content, list | Mapping):
        return message.text("content")
    texts = []
    for part in content if isinstance(content, list) else [content]:
        fields = part if isinstance(part, Mapping) else {"text": part}
        kind = fields.get("type") or "text"
        require(kind in _TEXT_PARTS, f"{message.where} has a part of the type {kind!r:.40}. Only text can be read.")
        texts.append(Record(message.where, fields).text("text"))
    return "\n".join(texts)


def uses_row_keywords(records: Sequence[Record], task: TaskConfig, wanted: bool) -> bool:
    """Whether each prompt takes its keywords from its row. `wanted` says whether the constraint reads keywords."""
    found = [(record, column) for record in records for column in KEYWORD_COLUMNS if record.has(column)]
    if found and task.keywords is not None:
        warn(f"{found[0][0].where} has '{found[0][1]}', which are left aside, as task.keywords is set.")
    elif found and not wanted and task.topic is None:
        warn(f"{found[0][0].where} has '{found[0][1]}', which are left aside. To use them, set constraint=combined.")
    else:
        return bool(found)
    return False


def read_with_keywords(record: Record, task: TaskConfig) -> dict[str, Any]:
    """The fields of `Unit` for a row with keywords. It may have no prompt, as in CommonGen."""
    columns = [column for column in KEYWORD_COLUMNS if record.has(column)]
    require(len(columns) == 1, f"{record.where} needs one of 'keywords' and 'concepts', as other rows have them.")
    has_prompt = record.has(task.column) or record.has(COLUMN)
    require(
        has_prompt or task.preamble,
        f"{record.where} has no column '{task.column}'. It has: {', '.join(record.fields)}.",
    )
    try:
        keywords = tidy_keywords(_keyword_entries(record.value(columns[0])), forms=task.forms)
    except UserError as error:
        raise UserError(f"{record.where}, '{columns[0]}': {error}") from None
    prompt = read_prompt(record, task.column) if has_prompt else {"prompt": "", "where": record.where}
    return prompt | {"keywords": keywords, "has_own_keywords": True, "references": _references(record)}


def _keyword_entries(value: Any) -> Any:
    """A table's cell holds a list in brackets, or words between commas. CommonGen writes `catch_V#ball_N`."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = parse_texts(value, "The list")
    elif isinstance(value, str):
        value = [word.strip() for word in re.split(r"[,;]|(?<=\w)#(?=\w)", value) if word.strip()]
    if isinstance(value, list | tuple):
        return [re.sub(r"_[NV]$", "", word) if isinstance(word, str) else word for word in value]
    return value if isinstance(value, Mapping | int) else []


def _references(record: Record) -> tuple[str, ...]:
    given = next((record.value(column) for column in REFERENCE_COLUMNS if record.has(column)), None) or []
    if isinstance(given, str):
        is_list = given.lstrip().startswith("[")
        given = parse_texts(given, f"{record.where}: the list in 'references'") if is_list else [given]
    require(isinstance(given, list), f"{record.where}: 'references' must be a list of texts.")
    return tuple(Record(record.where, {"references": entry}).text("references") for entry in given)
