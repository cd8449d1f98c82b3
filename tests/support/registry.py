"""A real schema registry for the tests and the benchmarks, and confluent-kafka's serializers on it.

It is Apicurio Registry, in memory and on loopback, through its Confluent-compatible API. Maven fetches it once into the
user's cache folder.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from pathlib import Path

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext

from tests.support.broker import QUICK_START, NoBroker, free_port
from tests.support.deployment import until

VERSION = "2.3.1.Final"


def _program():
    if not (shutil.which("java") and shutil.which("mvn")):
        raise NoBroker("the schema registry needs Java and Maven (mvn)")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hedgerow"
    folder = cache / f"apicurio-{VERSION}"
    if not folder.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        print("Fetching Apicurio Registry with Maven, once...", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
            command = ["mvn", "-q", "-B", "dependency:copy", artifact, f"-DoutputDirectory={scratch}"]
            if (maven := subprocess.run(command, cwd=scratch, capture_output=True, text=True)).returncode:
                raise NoBroker(f"Maven could not fetch the schema registry: {maven.stdout[-500:]}")
            shutil.unpack_archive(next(Path(scratch).glob("*.tar.gz")), Path(scratch, "program"), filter="data")
            if not folder.is_dir():  # Another run may have got there first.
                Path(scratch, "program").rename(folder)
    return next(folder.glob("*-runner.jar"))


@contextmanager
def any_registry():
    """The URL of a running registry: the one that ``HEDGEROW_TEST_REGISTRY`` names, or else a new one."""
    if url := os.environ.get("HEDGEROW_TEST_REGISTRY"):
        yield url
        return
    port = free_port()
    url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
    options = ["-Xmx400m", "-XX:+UseSerialGC", "-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
    process = subprocess.Popen(["java", *QUICK_START, *options, "-jar", _program()], stdout=subprocess.DEVNULL)

    def answers():
        assert process.poll() is None, "the schema registry has exited"
        with suppress(OSError):
            return urllib.request.urlopen(f"{url}/subjects", timeout=30).status == 200

    try:
        until(answers, "the schema registry", timeout=300, pause=0.3)
        yield url
    finally:
        process.kill()
        process.wait()


class Front(ThreadingHTTPServer):
    """A way to a registry that can fail with a `status`, or ask for an `authorization`. It is a context."""

    def __init__(self, target, tls=None):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.status, self.authorization = target, None, None
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relay(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
        status, body = self.server.status, b"<html>away</html>"
        if self.server.authorization != self.headers.get("Authorization"):
            status = 401
        if status is None:
            headers = {name: self.headers[name] for name in ("Accept", "Content-Type") if name in self.headers}
            try:
                response = urllib.request.urlopen(urllib.request.Request(self.server.target + self.path, sent, headers))
            except urllib.error.HTTPError as error:
                response = error
            with response:
                status, body = response.status, response.read()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


def record(name, **fields):
    """An Avro record with fields of these types."""
    return {"type": "record", "name": name, "fields": [{"name": it, "type": type} for it, type in fields.items()]}


def compile_protobuf(folder, **files):
    """The modules that protoc makes of some files, which are given by the stem of their name."""
    for stem, text in files.items():
        Path(folder, f"{stem}.proto").write_text(text)
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--python_out=.", *(f"{it}.proto" for it in files)]
    subprocess.run(command, cwd=folder, check=True)
    sys.path.insert(0, str(folder))
    try:
        return [import_module(f"{stem}_pb2") for stem in files]
    finally:
        sys.path.remove(str(folder))


def serializer(url, topic, schema, part="value", references=()):
    """confluent-kafka's serializer for a Protobuf class, a JSON Schema or an Avro schema, as a function of a value."""
    client, context = SchemaRegistryClient({"url": url}), SerializationContext(topic, part)
    if isinstance(schema, type):
        serialize = ProtobufSerializer(schema, client)
    elif "$schema" in schema:
        serialize = JSONSerializer(json.dumps(schema), client)
    else:
        serialize = AvroSerializer(client, Schema(json.dumps(schema), "AVRO", list(references)))
    return lambda value: serialize(value, context)
