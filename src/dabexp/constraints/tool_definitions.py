"""A tool as a model is shown it, from a Python function or from a definition in OpenAI's form."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, get_type_hints

import pydantic
from transformers.utils.chat_template_utils import parse_google_format_docstring

from dabexp.constraints.json import Json
from dabexp.constraints.schema import Path, rewritten
from dabexp.errors import UserError, require

_FORMATS = {"iso-time": "time"} | {f"{kind}-date-time": "date-time" for kind in ("iso", "local", "offset")}


@dataclass(frozen=True)
class Tool:
    name: str
    definition: dict[str, Any]  # in OpenAI's form, which chat templates take
    arguments: Json

    def parse(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """A function gets them in the types of its annotations."""
        if isinstance(self.arguments.schema, Mapping):
            return arguments
        model = self.arguments.schema.model_validate_json(json.dumps(arguments))
        typed = {field.alias: getattr(model, name) for name, field in type(model).model_fields.items()}
        return {name: typed.get(name, value) for name, value in arguments.items()}


def read_tool(stated: Any) -> Tool:
    is_function = callable(stated) and not isinstance(stated, Mapping)
    require(
        is_function or isinstance(stated, Mapping), f"{stated!r:.60} is no tool. Give a function, or its definition."
    )
    fields = {"name": getattr(stated, "__name__", None)} if is_function else stated.get("function", stated)
    name = fields.get("name") if isinstance(fields, Mapping) else None
    require(isinstance(name, str) and name and name != "<lambda>", f"The tool {stated!r:.80} needs a name.")
    try:
        return _from_function(stated) if is_function else _from_definition(fields)
    except UserError as error:
        raise UserError(f"The tool {name:.60}: {error}") from None


def _from_definition(fields: Mapping[str, Any]) -> Tool:
    for key in sorted(fields.keys() - {"type", "name", "description", "parameters", "strict", "return"}):
        raise UserError(f"It has {key!r:.40}. A definition has a name, a description and parameters.")
    parameters = fields.get("parameters") or {}
    is_object = isinstance(parameters, Mapping) and parameters.get("type", "object") == "object"
    require(is_object, "Its parameters must be the schema of an object.")
    shown = {key: value for key, value in fields.items() if key != "type"}
    return Tool(fields["name"], {"type": "function", "function": shown}, Json(schema={"type": "object", **parameters}))


def _from_function(function: Callable[..., Any]) -> Tool:
    description, notes, _ = parse_google_format_docstring(inspect.getdoc(function) or "")
    arguments = Json(schema=_model_of(function))
    parameters = rewritten(json.loads(arguments.schema_text), _as_shown)
    for name, note in (notes or {}).items():
        parameters["properties"].get(name, {}).setdefault("description", note)
    shown = {"name": function.__name__, "description": description or "", "parameters": parameters}
    return Tool(function.__name__, {"type": "function", "function": shown}, arguments)


def _model_of(function: Callable[..., Any]) -> type[pydantic.BaseModel]:
    """Its fields are numbered, as a parameter may have a name that pydantic keeps for itself."""
    try:
        hints = get_type_hints(function, include_extras=True)
    except NameError as error:
        raise UserError(f"In its annotations, {error}. Define that at the top of its module.") from None
    fields: dict[str, Any] = {}
    config = pydantic.ConfigDict(extra="forbid", arbitrary_types_allowed=True)
    for number, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
        if parameter.kind is parameter.VAR_KEYWORD:
            config["extra"] = "allow"
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[f"field_{number}"] = Annotated[hints.get(name, Any), pydantic.Field(alias=name)], default
    return pydantic.create_model(function.__name__, __config__=config, **fields)


def _as_shown(schema: dict[str, Any], path: Path) -> dict[str, Any]:
    """Without pydantic's titles, which only repeat the names, and with the formats that a model knows."""
    shown = {key: schema[key] for key in sorted(schema, key=lambda key: key != "type") if key != "title"}
    return shown | ({"format": _FORMATS[shown["format"]]} if shown.get("format") in _FORMATS else {})
