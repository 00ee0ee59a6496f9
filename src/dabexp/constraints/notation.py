"""Constraints from plain data, as YAML and JSON give it: {"count": {"unit": "words", "max": 40}}.

Every function that `dabexp.constraints` exports is a rule, and its annotations say how its arguments are read.
"""

import inspect
import os
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dabexp import constraints
from dabexp.arguments import alternatives, has_type, hints_of, require_one_phrase, require_types
from dabexp.constraints.base import Combination, Constraint
from dabexp.constraints.function import Function
from dabexp.documents import read_document
from dabexp.errors import UserError, require, require_choice

MAX_RULES = 1_000
MAX_DEPTH = 20


def read_rules(stated: Any, where: str, folder: Path | None = None) -> list[Constraint]:
    """`folder` is where the files that they name lie. Rules without one are data, and may name no file and no code."""
    try:
        return RuleReader(folder).rules(stated, 0)
    except UserError as error:
        raise UserError(f"{where}: {error}") from None


def joined(rules: list[Constraint]) -> Constraint:
    return rules[0] if len(rules) == 1 else Combination.of(rules)


def rule_functions() -> dict[str, Callable[..., Constraint]]:
    exports = {name: getattr(constraints, name) for name in constraints.__all__}
    return {name: export for name, export in exports.items() if inspect.isfunction(export)}


@dataclass
class RuleReader:
    folder: Path | None
    rules_read: int = 0

    def rules(self, stated: Any, depth: int) -> list[Constraint]:
        """A list, and a mapping with several names, each mean all of them."""
        require(depth <= MAX_DEPTH, f"The rules are nested over {MAX_DEPTH} deep.")
        if isinstance(stated, list):
            return [rule for entry in stated for rule in self.rules(entry, depth + 1)]
        if isinstance(stated, str) and stated in rule_functions():  # a rule with no arguments
            stated = {stated: None}
        require(
            isinstance(stated, Mapping), f"{stated!r:.60} is no rule. Write one like count: {{unit: words, max: 40}}."
        )
        return [leaf for name, given in stated.items() for leaf in self.rule(name, given, depth + 1).leaves()]

    def rule(self, name: str, given: Any, depth: int) -> Constraint:
        functions = rule_functions()
        require_choice("rule", name, functions)
        self.rules_read += 1
        require(self.rules_read <= MAX_RULES, f"There are over {MAX_RULES:,} rules.")
        if name == "function":
            return self._function(_by_keyword(given, "name"))
        make = functions[name]
        stated = _by_keyword(given, next(iter(inspect.signature(make).parameters), ""))
        arguments = self._in_order(stated, depth) if name == "each" else {}
        for key, value in stated.items():
            arguments[key] = self.argument(name, key, value, hints_of(make).get(key, Any), depth)
        _require_complete(name, make, arguments)
        return make(**arguments)

    def argument(self, name: str, key: str, value: Any, hint: Any, depth: int) -> Any:
        """The value that a Python program would pass."""
        types = alternatives(hint)
        if Constraint in types:
            return self._nested(value, depth)
        if Mapping[str, Constraint] in types and isinstance(value, Mapping):
            return {path: self._nested(entry, depth) for path, entry in value.items()}
        if key == "schema" and isinstance(value, str):
            return self._schema(value)
        if self.folder is None and (os.PathLike[str] in types or key == "name"):  # `name` is a model's
            require(not _is_path(value), "A row of prompts cannot name a file or a folder. Put that in task.rules.")
        takes_text, takes_texts, takes_number = (has_type(example, hint) for example in ("text", ["text"], 1))
        if takes_number or value is None or not (takes_text or takes_texts):
            return value
        if takes_texts and key != "patterns":  # a pattern's commas are its syntax
            require_one_phrase(f"{name}: {key}", value)
        return [_as_text(entry) for entry in value] if isinstance(value, list) else _as_text(value)

    def _nested(self, stated: Any, depth: int) -> Constraint:
        rules = self.rules(stated, depth)
        require(rules, "A list of rules within a rule is empty.")
        return joined(rules)

    def _in_order(self, stated: dict[str, Any], depth: int) -> dict[str, Any]:
        """Takes `in_order` out of the arguments of `each`. It needs that key, as here a list under `rule` means all."""
        require(("rule" in stated) != ("in_order" in stated), "each takes `rule` for every unit, or a list `in_order`.")
        if "rule" in stated:
            return {}
        entries = stated.pop("in_order")
        require(isinstance(entries, list), "each: in_order must be a list.")
        return {"rule": [None if entry is None else self._nested(entry, depth) for entry in entries]}

    def _function(self, arguments: dict[str, Any]) -> Constraint:
        require(self.folder, "A row of prompts cannot name a function. Put that in task.rules.")
        for key in arguments:
            require_choice("function: setting", key, ["name", "prefix", "threshold", "weight", "kind"])
        require(isinstance(arguments.get("name"), str), "function needs `name`: MODULE.FUNCTION.")
        require_types("function", Function, arguments)
        return Function(**arguments)

    def _schema(self, name: str) -> Any:
        require(self.folder, "A row of prompts cannot name a file or a class. Write its schema out.")
        if self.folder and name.lower().endswith((".json", ".yaml", ".yml")):
            schema = read_document(self.folder / Path(name).expanduser())
            require(schema is not None, f"{name} holds no schema.")  # None would stand for any JSON
            return schema
        try:
            return pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise UserError(f"schema: {name:.80} is no .json file, and no MODULE.CLASS: {error!s:.100}.") from None


def _by_keyword(given: Any, first_parameter: str) -> dict[str, Any]:
    """A single value is the rule's first argument."""
    if isinstance(given, Mapping):
        return {str(key): value for key, value in given.items()}
    return {} if given is None else {first_parameter: given}


def _require_complete(name: str, make: Callable[..., Constraint], arguments: Mapping[str, Any]) -> None:
    require_types(name, make, arguments)  # first, as a key that is missing may only be misspelt
    for key, parameter in inspect.signature(make).parameters.items():
        is_optional = parameter.default is not parameter.empty or parameter.kind is parameter.VAR_KEYWORD
        require(key in arguments or is_optional, f"{name} needs `{key}`.")


def _is_path(value: Any) -> bool:
    if not isinstance(value, str):
        return False
    return value.startswith((".", "/", "~")) or os.path.exists(value)  # noqa: PTH110 - Path's raises for a long name


def _as_text(value: Any) -> Any:
    """Where text is wanted, a whole number means its digits. YAML has lost the spelling of 1.50, TRUE and ~."""
    require(not isinstance(value, bool | float | None), f"A text was read as {value}. Put it in quotes.")
    return str(value) if isinstance(value, int) else value
