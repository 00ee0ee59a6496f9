"""Prompts that are lists of messages."""

from collections.abc import Mapping
from typing import Any

from dabexp.errors import require
from dabexp.records import Record

COLUMN = "messages"


def messages_of(record: Record, column: str) -> Any:
    """None for a plain prompt."""
    if record.has(column):
        return value if isinstance(value := record.value(column), list) else None
    return record.value(COLUMN) if record.has(COLUMN) else None


def read_prompt(record: Record, column: str) -> dict[str, Any]:
    """Its fields of `Unit`. The prompt of a conversation is its last message."""
    messages = messages_of(record, column)
    if messages is None:
        return {"prompt": record.text(column), "where": record.where}
    require(
        isinstance(messages, list) and messages and all(isinstance(message, Mapping) for message in messages),
        f'{record.where}: a conversation is a list of messages, each like {{"role": "user", "content": "Hi"}}.',
    )
    turns = [Record(f"{record.where}, message {at}", message) for at, message in enumerate(messages, start=1)]
    *history, (role, prompt) = ((turn.text("role").strip().casefold(), turn.text("content")) for turn in turns)
    require(role == "user", f"{record.where}: a conversation must end with a message of the role user, not {role}.")
    return {"prompt": prompt, "where": record.where, "history": tuple(history), "is_conversation": True}
