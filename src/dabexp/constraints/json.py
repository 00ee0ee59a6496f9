"""JSON for a schema or a Python type, with constraints of their own on its strings."""

import json as stdlib_json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Unpack

from dabexp.arguments import checked
from dabexp.constraints.base import Constraint, with_kind
from dabexp.constraints.grammar import require_within
from dabexp.constraints.json_matcher import JsonMatcher
from dabexp.constraints.json_parser import Parser
from dabexp.constraints.json_strings import escaped
from dabexp.constraints.json_types import PythonType
from dabexp.constraints.json_unescaped import reading_strings
from dabexp.constraints.json_wording import schema_statement
from dabexp.constraints.matcher import Matcher
from dabexp.constraints.protocols import Measurement
from dabexp.constraints.rule import Rule, holds, matcher_of
from dabexp.constraints.schema import MAX_SHORTEST, Fault, Schema, dotted, schema_of
from dabexp.constraints.schema_shapes import Shape, shapes_of
from dabexp.constraints.settings import Settings
from dabexp.engine import Chain, Engine
from dabexp.engine.vocabulary import Vocabulary
from dabexp.errors import UserError, require


@dataclass
class Json(Rule):
    kind: str = "json"
    schema: Any = None  # a mapping, or a type
    fields: dict[str, Any] = field(default_factory=dict)  # constraints, by dotted path

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            shapes = self._shapes
        except RecursionError:
            raise UserError("The schema's $refs lead in a circle, or too far. Write the schema out.") from None
        if not shapes:
            raise UserError(
                f"No JSON keeps the schema at {dotted(shapes_of(self._schema).dead_end())}: its limits contradict "
                f"each other, it requires itself, or it needs over {MAX_SHORTEST:,} characters. "
                "Loosen it, or make it optional."
            )
        keys = list(dict.fromkeys(key for shape in shapes for key in shape.listed))
        for path in self.fields:
            known = f" Its keys are {', '.join(keys):.200}." if keys else ""
            require(_leads_to_text(shapes, str(path)), f"json: the schema has no string at {path!r:.60}.{known}")

    @cached_property
    def _type(self) -> PythonType | None:
        if isinstance(self.schema, Mapping | bool | None):
            return None
        is_value = isinstance(self.schema, str | bytes | int | float | list | tuple)
        is_function = callable(self.schema) and hasattr(self.schema, "__code__")  # pydantic would call it
        require(
            not (is_value or is_function), f"json takes a schema as a dict, or a type, and not {self.schema!r:.60}."
        )
        return PythonType(self.schema)

    @cached_property
    def schema_text(self) -> str:
        stated = _holding(list(self.fields)) if self.schema is None else self.schema
        schema = self._type.schema if self._type else stated
        try:
            return stdlib_json.dumps(schema, allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise UserError(f"The schema must be plain data, as JSON has it: {error}.") from None

    @property
    def _schema(self) -> Schema:
        return schema_of(self.schema_text)

    @property
    def _shapes(self) -> tuple[Shape, ...]:
        return shapes_of(self._schema).top

    @property
    def _shortest(self) -> str:
        return min((shape.shortest or "" for shape in self._shapes), key=len)

    @property
    def closer(self) -> str:
        """Its last character, where the schema allows only one."""
        types = {shape.type for shape in self._shapes}
        return "}" if types == {"object"} else "]" if types == {"array"} else ""

    @property
    def unavoidable(self) -> list[str]:
        """Texts that any JSON for the schema holds."""
        first, *others = self._shapes
        keys = [key for key in first.required if self.closer == "}" and all(key in shape.required for shape in others)]
        marks = [self._shortest[0], self.closer] if self.closer else []
        return [*marks, *(f'"{escaped(key)}"' for key in keys), *[":", ","][: len(keys)]]

    def stands_for(self) -> dict[str, Any]:
        """As text, since the model is shown its keys in their order."""
        return {"schema": self.schema_text}

    def check(self, vocabulary: Vocabulary, length: int, keywords: Sequence[str]) -> None:
        require_within("The schema", self._shortest, vocabulary, length)
        for leaf in (leaf for rules in self.nested() for leaf in rules.leaves()):
            leaf.check(vocabulary, length, keywords)

    @property
    def is_streamable(self) -> bool:
        """At the limit on tokens, text is taken back to make room for the ending."""
        return False

    def nested(self) -> Sequence[Constraint]:
        return list(self.fields.values())

    def build(self, engine: Engine, keywords: Sequence[str]) -> Constraint:
        built = {path: rules.build(engine, keywords) for path, rules in self.fields.items()}
        return replace(self, fields=built) if built else self

    def adapt(self, other: Constraint) -> Constraint:
        return reading_strings(other)

    def statement(self, prompt: str, keywords: Sequence[str]) -> str:
        lines = [] if self._is_in(prompt) else [schema_statement(self._shapes)]
        for path, rules in self.fields.items():
            if said := " ".join(filter(None, (leaf.statement(prompt, keywords) for leaf in rules.leaves()))):
                lines.append(f'For "{path}": {said}')
        return "\n".join(lines)

    def _is_in(self, prompt: str) -> bool:
        """As JSON with any indentation, or as Python prints it."""
        schemas = [stdlib_json.loads(self.schema_text)]
        schemas += [self.schema.model_json_schema()] if hasattr(self.schema, "model_json_schema") else []
        forms = [
            form
            for schema in schemas
            for form in (repr(schema), stdlib_json.dumps(schema), stdlib_json.dumps(schema, ensure_ascii=False))
        ]
        return any("".join(form.split()) in "".join(prompt.split()) for form in forms)

    def syntax_fault(self, text: str) -> Fault | None:
        """What is wrong with a text, apart from the rules of its fields."""
        try:
            value = stdlib_json.loads(text, parse_constant=_finite, parse_float=_finite)
            is_any_json = self.schema is None and not self.fields
            fault = None if is_any_json else self._schema.fault(value)
        except (ValueError, RecursionError) as error:
            return Fault((), f"it is no JSON: {error}")
        return fault or (self._type.fault(text) if self._type else None)

    def _fault(self, chain: Chain, text: str) -> Fault | None:
        if fault := self.syntax_fault(text):
            return fault
        for path, content in _strings(stdlib_json.loads(text), "") if self.fields else ():
            for leaf in self.fields[path].leaves() if path in self.fields else ():
                if not holds(leaf, chain, content):
                    found = leaf.measure(chain, content)
                    return Fault((path,), found.summary if found else f"it misses {leaf.kind}")
        return None

    def holds(self, chain: Chain, text: str) -> bool:
        return self._fault(chain, text) is None

    def measure(self, chain: Chain, text: str) -> Measurement:
        fault = self._fault(chain, text)
        return Measurement(fault is None, True, f"not valid, {fault}" if fault else "valid JSON")

    def parse(self, chain: Chain, text: str) -> Any:
        return self._type.parse(text) if self._type else stdlib_json.loads(text)

    def start(self, chain: Chain) -> JsonMatcher:
        fields: dict[str, Matcher] = {path: matcher_of(rules, chain) for path, rules in self.fields.items()}
        return JsonMatcher(Parser(self._shapes, fields), self.syntax_fault)


@checked
def json(schema: Any = None, fields: Mapping[str, Constraint] | None = None, **settings: Unpack[Settings]) -> Json:
    """JSON for a schema, for a type that pydantic takes, or with neither any object or array.

    `fields` puts a constraint on the content of each string at a key, or at a path such as "author.name".
    """
    return Json(schema=schema, fields={str(path): with_kind(rule) for path, rule in (fields or {}).items()}, **settings)


def _finite(number: str) -> float:
    """Python reads NaN and Infinity, which are no JSON, and reads 1e999 as infinite."""
    if not math.isfinite(value := float(number)):
        raise ValueError(f"{number:.20} is no finite number")
    return value


def _holding(paths: list[str]) -> dict[str, Any]:
    """Where no schema is given: JSON with these strings. A bare number or string is not what anyone asks for."""
    if not paths:
        return {"type": ["object", "array"]}
    steps = [str(path).partition(".") for path in paths]
    below = {key: [rest for first, _, rest in steps if first == key and rest] for key, _, _ in steps}
    properties = {key: _holding(rests) if rests else {"type": "string"} for key, rests in below.items()}
    return {"type": "object", "properties": properties, "required": list(below), "additionalProperties": True}


def _strings(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _strings(item, f"{path}.{key}" if path else key)


def _leads_to_text(shapes: Sequence[Shape], path: str) -> bool:
    """Whether a string may stand at a dotted path. An array on the way stands for each of its items."""
    reached = list(shapes)
    for shape in reached:
        reached += [item for item in shape.child(0) if item not in reached] if shape.type == "array" else []
    if not path:
        return any(shape.type == "string" for shape in reached)
    for shape in (shape for shape in reached if shape.type == "object"):
        keys = [key for key in shape.keys if f"{path}.".startswith(f"{key}.")]
        keys = keys or ([path.partition(".")[0]] if shape.invites_keys else [])
        if any(_leads_to_text(shape.child(key), path[len(key) + 1 :]) for key in keys):
            return True
    return False
