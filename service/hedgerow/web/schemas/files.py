"""The files of the schemas folder."""

import json
from pathlib import Path

from pydantic import BaseModel

from hedgerow.events.settings import Snapshot, TenantSettings
from hedgerow.runtime.kafka.formats import definitions
from hedgerow.web.schemas import asyncapi, openapi
from hedgerow.web.schemas.models import standalone


def contents() -> dict[str, str]:
    models: dict[str, type[BaseModel]] = {**asyncapi.STREAMS, "settings": TenantSettings, "snapshot": Snapshot}
    documents = {f"{name}.schema.json": standalone(model) for name, model in models.items()}
    documents |= {"asyncapi.json": asyncapi.document(), "openapi.json": openapi.document()}
    texts = {name: json.dumps(document, indent=2) + "\n" for name, document in documents.items()}
    for stream in definitions.MODELS:
        texts |= {f"{stream}.avsc": definitions.avro(stream), f"{stream}.proto": definitions.protobuf(stream)}
    return texts


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in contents().items():
        (folder / name).write_text(text)
