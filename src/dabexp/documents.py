"""Reads a user's YAML 1.2 or JSON. Text stays text: `no` is a word, and 007 and 2024-01-01 are as typed."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer, ComposerError
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from dabexp.errors import UserError, first_line, require

MAX_DOCUMENT = 1_000_000  # characters
_SYNTAX_ADVICE = "Indent with spaces, and put patterns and marks in 'single quotes'"
_TAG = "tag:yaml.org,2002:"


def read_text(path: Path, max_characters: int = -1) -> str:
    """A UTF-8 file, with or without a byte-order mark, and with any system's line ends."""
    advice = "Save it again with the UTF-8 encoding."
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(max_characters)
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. {advice}") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    require("\0" not in text, f"{path} is not UTF-8 text: it holds NUL characters. {advice}")
    return text


def read_document(path: Path) -> Any:
    return parse_document(read_text(path, MAX_DOCUMENT + 1), str(path), is_json=path.suffix.lower() == ".json")


def parse_document(text: str, where: str, is_json: bool = False) -> Any:
    require(len(text) <= MAX_DOCUMENT, f"{where} has over {MAX_DOCUMENT:,} characters.")
    if is_json:
        return parse_json(text, where)
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = _TextStaysText
    return _parse_yaml(reader, text, where)


def parse_texts(text: str, where: str) -> Any:
    """A list in brackets, in which every entry is text, even `true` and `1.50`."""
    return _parse_yaml(YAML(typ="base", pure=True), text, where)


def parse_json(text: str, where: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_unique_keys)
    except json.JSONDecodeError as error:
        place = f"its line {error.lineno}" if "\n" in text else f"its character {error.colno}"
        raise UserError(f"{where} is not JSON at {place}: {error.msg}.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{where} does not read as JSON: {first_line(error):.200}") from None


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """`json` would keep only the last of two equal keys."""
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"`{key}` stands twice in one object.")
    return mapping


def _parse_yaml(reader: YAML, text: str, where: str) -> Any:
    reader.Composer = _NoAliases
    try:
        return reader.load(text)
    except MarkedYAMLError as error:
        line = f" at its line {error.problem_mark.line + 1}" if error.problem_mark else ""
        is_duplicate = isinstance(error, DuplicateKeyError)
        advice = "For two rules of one kind, write a list" if is_duplicate else _SYNTAX_ADVICE
        raise UserError(f"{where} is not YAML{line}: {error.problem!s:.200}. {advice}.") from None
    # The library raises the built-in kinds for a value that does not fit its explicit tag, or an unknown version.
    except (YAMLError, ValueError, KeyError, TypeError, AssertionError, RecursionError) as error:
        raise UserError(f"{where} does not read as YAML: {first_line(error):.200}") from None


class _NoAliases(Composer):
    """A few aliases can stand for more than fits in memory."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.parser.peek_event()
        if event.anchor is not None:
            problem = "aliases are not read, so a text that starts with * or & needs quotes"
            raise ComposerError(None, None, problem, event.start_mark)
        return super().compose_node(parent, index)


class _TextStaysText(SafeConstructor):
    """Gives only what JSON has: keys that are text, no dates, and no numbers but those that JSON would write."""

    def flatten_mapping(self, node: Any) -> None:
        for key, _ in node.value:
            key.tag = f"{_TAG}str"

    def construct_number(self, node: Any) -> Any:
        try:
            return json.loads(node.value)
        except ValueError:  # such as 007, +44 or 0x1F
            return node.value


for _name in ("int", "float"):
    _TextStaysText.add_constructor(_TAG + _name, _TextStaysText.construct_number)
for _name in ("timestamp", "merge", "value"):  # the last two are the marks << and =
    _TextStaysText.add_constructor(_TAG + _name, SafeConstructor.construct_yaml_str)
