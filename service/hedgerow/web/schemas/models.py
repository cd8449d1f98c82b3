"""The models as JSON Schema."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core.core_schema import DictSchema, ModelSchema

from hedgerow.events.inputs import Control, Label, Question

Document = dict[str, Any]
_COMPONENT = "#/components/schemas/{model}"


def _given(field: str) -> Document:
    return {"required": [field], "properties": {field: {"not": {"type": "null"}}}}


def _only_with(action: str, field: str) -> Document:
    return {"if": {"properties": {"action": {"const": action}}}, "then": _given(field), "else": {"not": _given(field)}}


_ADDRESSED = {"anyOf": [_given("id"), {"allOf": [_given("series"), _given("target_time")]}]}
# What the models' validators require of their fields together.
_RULES: dict[type, Document] = {
    Question: _ADDRESSED,
    Label: _ADDRESSED | {"oneOf": [_given("label"), _given("losses"), _given("loss"), _given("reward")]},
    Control: {"allOf": [_only_with("configure", "settings"), _only_with("import", "snapshot")]},
}


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        return super().model_schema(schema) | _RULES.get(schema["cls"], {})

    def dict_schema(self, schema: DictSchema) -> JsonSchemaValue:
        """Keys are strings in JSON, even where an id may also be a number."""
        found = super().dict_schema(schema)
        if "anyOf" in found.get("propertyNames", ()):
            found["propertyNames"] = found["propertyNames"]["anyOf"][0]
        return found


def standalone(model: type[BaseModel]) -> Document:
    return {"$schema": _Generator.schema_dialect} | model.model_json_schema(schema_generator=_Generator)


def components(models: Iterable[type[BaseModel]]) -> Document:
    _, schemas = models_json_schema(
        [(model, "validation") for model in dict.fromkeys(models)], ref_template=_COMPONENT, schema_generator=_Generator
    )
    return schemas["$defs"]


def reference(model: type[BaseModel]) -> Document:
    return {"$ref": _COMPONENT.format(model=model.__name__)}
