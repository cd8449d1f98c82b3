"""Hedgerow's own Avro and Protobuf schemas, generated from the models.

Neither format has a type for any JSON, so `meta` is JSON in a string. The numbers that some learners add to a
prediction are in the map `extra`.
"""

import json
from typing import Any, NamedTuple

from pydantic import BaseModel

from hedgerow.events.inputs import Label, Question
from hedgerow.events.outputs import Prediction
from hedgerow.events.paging import Accesses

MODELS: dict[str, type[BaseModel]] = {
    "questions": Question,
    "labels": Label,
    "accesses": Accesses,
    "predictions": Prediction,
}
# A field's place here fixes its numbers in Protobuf, which must never change. Add new fields at the end.
_ORDER = {
    "questions": "tenant id advice features instance weight series horizon target_time meta",
    "labels": "tenant id series target_time label losses loss reward action propensity revision",
    "accesses": "tenant id pages sizes access_time",
    "predictions": "tenant id prediction rounds probability probabilities quantiles series horizon target_time meta "
    "extra",
}
_IDS = ("id", "series", "action")  # JSON may give these as integers, which mean the same as their digits.
_AVRO = {"number": "double", "integer": "long", "string": "string", "boolean": "boolean", "null": "null"}
_PROTOBUF = {"number": "double", "integer": "int64", "string": "string", "boolean": "bool"}
SUFFIXES = {"number": "number", "integer": "integer", "string": "text", "boolean": "boolean", "array": "texts"}
"""By JSON's name for a type: how the name of that member of a Protobuf `oneof` ends."""

_Types = dict[str, Any]
"""The types that a value may have, by JSON's name. An array or an object has the types of its members."""


class _Field(NamedTuple):
    name: str
    types: _Types
    description: str


def _types(schema: dict[str, Any]) -> _Types:
    if "anyOf" in schema:
        return {name: inner for member in schema["anyOf"] for name, inner in _types(member).items()}
    members = schema.get("items") or schema.get("additionalProperties")
    return {schema["type"]: members and _types(members)}


def _fields(stream: str) -> list[_Field]:
    model = MODELS[stream]
    schema, fields = model.model_json_schema(), []
    for name, property in schema["properties"].items():
        types = {"string": None} if name in (*_IDS, "meta") else _types(property)
        if name not in schema["required"]:
            types = {"null": None} | types
        description = property.get("description", "") + " As JSON." * (name == "meta")
        fields.append(_Field(name, types, description.strip()))
    if model.model_config.get("extra") == "allow":
        fields.append(_Field("extra", {"null": None, "object": {"number": None}}, "What the learner adds, by name."))
    return sorted(fields, key=lambda field: _ORDER[stream].split().index(field.name))


def _summary(stream: str) -> str:
    return (MODELS[stream].__doc__ or "").splitlines()[0]


def avro(stream: str) -> str:
    fields = [
        {"name": name, "type": _avro_type(types)}
        | ({"default": None} if "null" in types else {})
        | ({"doc": description} if description else {})
        for name, types, description in _fields(stream)
    ]
    record = {"type": "record", "name": MODELS[stream].__name__, "namespace": "hedgerow", "doc": _summary(stream)}
    return json.dumps(record | {"fields": fields}, indent=2) + "\n"


def _avro_type(types: _Types) -> Any:
    union: list[Any] = []
    for name, inner in sorted(types.items(), key=lambda item: item[0] != "null"):
        if name == "array":
            union.append({"type": "array", "items": _avro_type(inner)})
        else:
            union.append({"type": "map", "values": _avro_type(inner)} if name == "object" else _AVRO[name])
    return union if len(union) > 1 else union[0]


def protobuf(stream: str) -> str:
    """The fields are numbered 10, 20 and so on, and the members of a `oneof` from there by their type."""
    lines = []
    for place, (name, types, description) in enumerate(_fields(stream), 1):
        lines += [f"// {description}"] * bool(description)
        given, number = {type: inner for type, inner in types.items() if type != "null"}, 10 * place
        if len(given) > 1:
            lines.append(f"oneof {name} {{")
            for offset, (type, suffix) in enumerate(SUFFIXES.items()):
                lines += [f"  {_PROTOBUF.get(type, 'Texts')} {name}_{suffix} = {number + offset};"] * (type in given)
            lines.append("}")
        else:
            lines.append(f"{_protobuf_type(given, 'null' in types)} {name} = {number};")
    body = "".join(f"  {line}\n" for line in lines)
    imports = 'import "google/protobuf/struct.proto";\n\n' * ("google.protobuf.Value" in body)
    texts = "\n  message Texts {\n    repeated string values = 1;\n  }\n" * (" Texts " in body)
    head = f'syntax = "proto3";\n\npackage hedgerow;\n\n{imports}// {_summary(stream)}\n'
    return f"{head}message {MODELS[stream].__name__} {{\n{body}{texts}}}\n"


def _protobuf_type(types: _Types, is_optional: bool) -> str:
    [(name, inner)] = types.items()
    if inner is None:
        return "optional " * is_optional + _PROTOBUF[name]
    if name == "array":  # A Value would round a page's id to a double, so those are text.
        return f"repeated {_PROTOBUF['string' if len(inner) > 1 else next(iter(inner))]}"
    return f"map<string, {'google.protobuf.Value' if len(inner) > 1 else _PROTOBUF[next(iter(inner))]}>"


def json_schema(stream: str) -> str:
    """In draft 7, which every registry takes."""
    schema = {"$schema": "http://json-schema.org/draft-07/schema#"} | MODELS[stream].model_json_schema()
    return json.dumps(schema).replace('"$defs"', '"definitions"').replace('"#/$defs/', '"#/definitions/')
