"""A row's rules: those of its own column, or those that a published suite's row stands for."""

import json
from typing import Any

from dabexp.documents import parse_document
from dabexp.errors import UserError
from dabexp.records import Record
from dabexp.tasks import TaskConfig, collie, ifeval

COLUMN = "rules"
_PUBLISHED = {"ifeval": ("prompt", "instruction_id_list", "kwargs"), "collie": ("kind", "targets")}


def is_wanted(record: Record, task: TaskConfig) -> bool:
    """No rule keeps a reply in a language, so IFEval's prompts that ask for one are left out unless asked for."""
    return task.suite != "ifeval" or bool(task.languages) or ifeval.LANGUAGE not in dict(ifeval.instructions_of(record))


def read_rules(record: Record, task: TaskConfig) -> dict[str, Any]:
    """The fields `rules` and `published` of `Unit`."""
    if task.suite is None:
        rules = _structured(record, COLUMN) if record.has(COLUMN) else None
        return {"rules": _as_json(rules, record)} if rules else {}
    if task.suite == "schemas":
        published = {"schema": _schema(record)}
        return {"rules": _as_json({"json": published}, record), "published": json.dumps(published)}
    if task.suite == "extraction":
        return _with_known_answer(record)
    rules = (ifeval if task.suite == "ifeval" else collie).rules_of(record)
    published = {column: record.value(column) for column in _PUBLISHED[task.suite]}
    return {"rules": _as_json(rules, record), "published": json.dumps(published)}


def _with_known_answer(record: Record) -> dict[str, Any]:
    """For a row with an `answer`, and either a `schema` or `tools`."""
    stated = (
        {"tools": _structured(record, "tools", is_json=True)} if record.has("tools") else {"schema": _schema(record)}
    )
    rules = stated if "tools" in stated else {"json": stated}
    return {"rules": _as_json(rules, record), "published": json.dumps(stated | {"answer": record.value("answer")})}


def with_request(record: Record, task: TaskConfig, number: int) -> Record:
    """With the prompt that the model reads, where the row has none, or `task.subjects` asks for another."""
    if task.suite == "schemas" and not record.has(task.column):
        schema = json.dumps(_schema(record), ensure_ascii=False)
        request = f"Here is a JSON schema:\n{schema}\n\nWrite one realistic example of JSON that is valid for it."
    elif task.suite == "collie" and task.subjects:
        request = collie.request_of(record, number)
    else:
        return record
    others = {name: value for name, value in record.fields.items() if name.strip().casefold() != task.column}
    return Record(record.where, others | {task.column: request})


def _schema(record: Record) -> Any:
    """JSONSchemaBench's files hold the schema as text, under `json_schema`."""
    return _structured(record, "json_schema" if record.has("json_schema") else "schema", is_json=True)


def _structured(record: Record, column: str, is_json: bool = False) -> Any:
    """A list or a mapping, which a table's cell holds as YAML or JSON."""
    value = record.value(column)
    return parse_document(value, f"{record.where}, '{column}'", is_json) if isinstance(value, str) else value


def _as_json(rules: Any, record: Record) -> str:
    try:
        return json.dumps(rules)
    except (TypeError, ValueError, RecursionError):
        raise UserError(
            f"{record.where}: '{COLUMN}' must be plain data, such as {{'count': {{'unit': 'words', 'max': 9}}}}."
        ) from None
