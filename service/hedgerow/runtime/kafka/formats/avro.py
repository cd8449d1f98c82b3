"""Records in Avro. Each is read with the schema that wrote it, so a field is found by its name in any version."""

import json
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader, schemaless_writer

from hedgerow.errors import InputError
from hedgerow.runtime.kafka.formats.columns import TYPE_NAME, Columns, Selection, walk


class Avro:
    """`references` are the schemas that this one names, by name, each after those that it names in turn."""

    def __init__(self, schema: str, references: Mapping[str, str]) -> None:
        named: dict[str, Any] = {}
        for text in references.values():
            parse_schema(json.loads(text), named)
        root = json.loads(schema)
        # fastavro keeps the definitions with a record only, so any other type is read as a record's one field.
        self._is_record = isinstance(root, dict) and root["type"] == "record"
        wrapper = {"type": "record", "name": "HedgerowValue", "fields": [{"name": "value", "type": root}]}
        parsed: Any = parse_schema(root if self._is_record else wrapper, named)
        self._schema, self._type = parsed, parsed if self._is_record else parsed["fields"][0]["type"]

    def read(self, payloads: Sequence[bytes], selection: Selection) -> Columns:
        records = list(map(self._decode, payloads))
        columns = walk(records if self._is_record else walk(records, [("value",)])["value",], selection.paths)
        if TYPE_NAME in columns:
            pairs = zip(records, payloads, strict=True)
            columns[TYPE_NAME] = [it if isinstance(it, InputError) else self._name(payload) for it, payload in pairs]
        return columns

    def write(self, record: dict[str, Any]) -> bytes:
        schemaless_writer(data := BytesIO(), self._schema, record)
        return data.getvalue()

    def _decode(self, payload: bytes) -> Any:
        data = BytesIO(payload)
        try:
            record = schemaless_reader(data, self._schema)
        except Exception as error:  # fastavro raises whatever a wrong byte leads to.
            return InputError(f"it does not fit its Avro schema ({type(error).__name__})", "malformed")
        if data.tell() < len(payload):
            return InputError("it is longer than its Avro schema allows, so its schema id is wrong", "malformed")
        return record

    def _name(self, payload: bytes) -> str:
        """A topic of several types of record has a union of them as its schema, and a payload starts with its place."""
        type = self._type
        if isinstance(type, list):
            place: Any = schemaless_reader(BytesIO(payload), "long")
            type = type[place]
        return type if isinstance(type, str) else type.get("name", type["type"])
