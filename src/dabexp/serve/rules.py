"""The rules that a client may state. What is not listed here is refused, at any depth."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from dabexp.constraints import Constraint
from dabexp.constraints.notation import RuleReader
from dabexp.errors import UserError, require, require_choice
from dabexp.serve.limits import MAX_RULES

# Each rule's arguments. None of them is read as the name of a file, of code or of a model, but a classifier's `model`.
ALLOWED = {
    "choice": ["options"],
    "classifier": ["model", "label", "threshold", "avoid", "between"],
    "count": ["unit", "min", "max", "language"],
    "each": ["unit", "rule", "in_order", "language"],
    "ends_with": ["text"],
    "forbid": ["words", "patterns", "forms"],
    "grammar": ["lark"],
    "json": ["schema", "fields"],
    "keywords": ["words", "forms", "forbidden", "require", "match", "times"],
    "occurs": ["pattern", "min", "max"],
    "quote": ["source"],
    "regex": ["pattern"],
    "starts_with": ["text"],
}


def client_rules(stated: Any, classifiers: Collection[tuple[str, str]]) -> list[Constraint]:
    """`classifiers` are the operator's, each a model and a label."""
    try:
        return _ClientReader(folder=None, classifiers=classifiers).rules(stated, 0)
    except UserError as error:
        raise UserError(f"rules: {error}") from None


@dataclass
class _ClientReader(RuleReader):
    classifiers: Collection[tuple[str, str]] = ()

    def rule(self, name: str, given: Any, depth: int) -> Constraint:
        require_choice("rule", name, ALLOWED)
        require(self.rules_read < MAX_RULES, f"There are over {MAX_RULES} rules.")
        if name == "classifier":
            named = ", ".join(f"{model} with the label {label}" for model, label in self.classifiers) or "none"
            require(
                isinstance(given, dict) and (given.get("model"), given.get("label")) in list(self.classifiers),
                f"A classifier's model and label must be among those that this server was started with: {named}.",
            )
        return super().rule(name, given, depth)

    def argument(self, name: str, key: str, value: Any, hint: Any, depth: int) -> Any:
        require_choice(f"{name}: setting", key, [*ALLOWED[name], "weight"])
        if key == "model":
            return value  # the operator's, which may be a folder
        if key == "schema":
            require(not isinstance(value, str), "json: a request cannot name a schema. Write it out.")
            require_interruptible(value)
        if key == "lark":  # its schema would go to llguidance unchecked
            require("%json" not in str(value), "grammar: a request cannot use %json. Take the rule json.")
        return super().argument(name, key, value, hint, depth)


def require_interruptible(schema: Any) -> None:
    """In these two cases jsonschema matches patterns with `re`, which has no timeout and stops every thread."""
    parts = list(_objects(schema))
    keys = {key for part in parts for key in part}
    require(
        not {"unevaluatedProperties", "patternProperties"} <= keys,
        "A request's schema cannot have both unevaluatedProperties and patternProperties. Take additionalProperties.",
    )
    require(
        not any(isinstance(part.get("$schema"), str) for part in parts if part is not schema),
        "A request's schema can have $schema only at its top level.",
    )


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    for member in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _objects(member)
