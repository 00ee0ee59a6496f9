"""A Python type as a JSON schema, and JSON as a value of that type. pydantic does both."""

from typing import Any

import pydantic
from pydantic.json_schema import GenerateJsonSchema

from dabexp.constraints.schema import Fault
from dabexp.errors import UserError

_DATE_TIMES = {None: "iso-date-time", "naive": "local-date-time"}  # by pydantic's rule on the offset


class _Schemas(GenerateJsonSchema):
    """JSON Schema's `date-time` and `time` need an offset, which a model would have to make up. Python's do not."""

    def datetime_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": "string", "format": _DATE_TIMES.get(schema.get("tz_constraint"), "offset-date-time")}

    def time_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": "string", "format": "iso-time"}

    def dict_schema(self, schema: Any) -> dict[str, Any]:
        is_numbered = schema.get("keys_schema", {}).get("type") == "int"
        return super().dict_schema(schema) | ({"propertyNames": {"pattern": "^-?[0-9]+$"}} if is_numbered else {})


class PythonType:
    def __init__(self, hint: Any) -> None:
        try:
            self._adapter = pydantic.TypeAdapter(hint)
            self.schema = self._adapter.json_schema(schema_generator=_Schemas)
        except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
            cause = error.message.splitlines()[0].rstrip(".")
            raise UserError(
                f"{hint!r:.60} has no JSON form: {cause:.300}. Give that field a type that has one."
            ) from None

    def parse(self, text: str) -> Any:
        return self._adapter.validate_json(text)

    def fault(self, text: str) -> Fault | None:
        """A type's validators are in no schema."""
        try:
            self.parse(text)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            return Fault(first["loc"], first["msg"])
        return None
