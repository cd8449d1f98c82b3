"""A Protobuf schema from the registry, as a descriptor. Registries give it compiled or as text."""

import base64
import binascii
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool

_IMPORT = re.compile(r"""\bimport\s*(?:public|weak)?\s*["']([^"']+)["']\s*;""")
_GOOGLE = re.compile(r"google/(protobuf|type)/\w+\.proto")
_DECIMAL = """syntax = "proto3"; package confluent.type;
    message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"""
# Confluent's registry knows these files and Google's by itself, so a schema imports them without a reference.
_CONFLUENT = {
    "confluent/type/decimal.proto": _DECIMAL,
    "confluent/types/decimal.proto": _DECIMAL,
    "confluent/meta.proto": """syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }""",
}
_ROOT = "hedgerow-root.proto"


def load(schema: str, references: Mapping[str, str]) -> tuple[FileDescriptorProto, FileDescriptor]:
    """The schema as it was written, and as a pool has linked it. `references` are the files that it imports."""
    files: dict[str, FileDescriptorProto] = {}
    _add(_ROOT, {**_CONFLUENT, **references, _ROOT: schema}, files)
    pool = DescriptorPool()
    for file in files.values():
        pool.Add(file)
    return files[_ROOT], pool.FindFileByName(_ROOT)


def _add(name: str, sources: Mapping[str, str], files: dict[str, FileDescriptorProto]) -> None:
    """Put a file in `files`, after those that it imports."""
    if name in files:
        return
    file = _compiled(name, sources)
    imports = file.dependency if file else _IMPORT.findall(sources[name])
    for imported in imports:
        if imported in sources or _GOOGLE.fullmatch(imported):  # Any other is in a comment, or is reported later.
            _add(imported, sources, files)
    files[name] = file or _compile(sources[name], FileDescriptorSet(file=files.values()))
    files[name].name = name


def _compiled(name: str, sources: Mapping[str, str]) -> FileDescriptorProto | None:
    if _GOOGLE.fullmatch(name):
        module = import_module(name.removesuffix(".proto").replace("/", ".") + "_pb2")
        return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
    try:
        return FileDescriptorProto.FromString(base64.b64decode(sources[name], validate=True))
    except (binascii.Error, ValueError):
        return None


def _compile(text: str, imports: FileDescriptorSet) -> FileDescriptorProto:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, _ROOT).write_text(text, "utf-8")
        Path(folder, "imports").write_bytes(imports.SerializeToString())
        options = ["--proto_path=.", "--descriptor_set_in=imports", "--descriptor_set_out=out", _ROOT]
        program = "import sys; from grpc_tools import protoc; sys.exit(protoc.main(sys.argv))"
        protoc = subprocess.run([sys.executable, "-c", program, *options], cwd=folder, capture_output=True, text=True)
        if protoc.returncode == 1 and "Traceback" not in protoc.stderr:
            raise ValueError(protoc.stderr.strip()[:300])
        if protoc.returncode:  # That is no fault of the schema.
            raise OSError(f"the Protobuf compiler failed with status {protoc.returncode}: {protoc.stderr[-300:]}")
        return FileDescriptorSet.FromString(Path(folder, "out").read_bytes()).file[0]
