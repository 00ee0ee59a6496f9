"""Writes that a kill, a full disk or a second process cannot leave half done."""

import json
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from dabexp.errors import DamageError


def replace(path: Path, content: str | bytes | Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            for chunk in [content] if isinstance(content, str | bytes) else content:
                file.write(chunk.encode() if isinstance(chunk, str) else chunk)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def replace_json(path: Path, value: Any) -> None:
    replace(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def replace_lines(path: Path, values: Iterable[Any]) -> None:
    replace(path, (json.dumps(value) + "\n" for value in values))


def append_line(path: Path, value: Any) -> None:
    """The caller holds the file's lock, and has called `drop_partial_line`."""
    with path.open("ab") as file:
        file.write(json.dumps(value).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


def drop_partial_line(path: Path) -> None:
    if path.exists():
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)


def read_lines(path: Path, growing: bool = False) -> Iterator[Any]:
    """In a `growing` file, a last line with no end is still being written, or its writer was killed."""
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            try:
                if line.endswith(b"\n") or not growing:
                    yield json.loads(line)
            except ValueError:
                raise DamageError(path, f"is damaged at line {number}") from None
