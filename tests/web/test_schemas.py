import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import openapi_spec_validator
import pytest

from hedgerow.web.schemas.files import contents
from tests.support.services import ADMIN, label, question
from tests.support.services import embedded as embedded

FOLDER = Path(__file__).parents[2] / "schemas"


def test_the_files_are_up_to_date():
    stored = {file.name: file.read_text() for file in FOLDER.iterdir()}
    stale = {name for name, _ in stored.items() ^ contents().items()}
    assert not stale, "run `python -m hedgerow.web.schemas`"


def test_the_documents_are_valid():
    documents = {name: json.loads(text) for name, text in contents().items() if name.endswith(".json")}
    openapi_spec_validator.validate(documents.pop("openapi.json"))
    channels = documents.pop("asyncapi.json")["channels"]
    assert {f"{stream}.schema.json" for stream in channels} <= documents.keys()
    for schema in documents.values():
        jsonschema.Draft202012Validator.check_schema(schema)


@pytest.mark.parametrize(
    ("stream", "good", "bad"),
    [
        ("questions", question("acme", 7), {"tenant": "acme", "id": 1.5, "advice": {"a": 1}}),
        ("labels", label("acme", "q"), {"tenant": "acme", "id": "q"}),
        ("labels", {"tenant": "acme", "id": "q", "label": None, "loss": 1}, label("acme", "q") | {"loss": 1}),
        ("accesses", {"tenant": "db", "id": "b", "pages": [1, "x"]}, {"tenant": "db", "id": "b", "pages": [0.5]}),
        ("control", {"tenant": "t", "action": "configure", "settings": {}}, {"tenant": "t", "action": "configure"}),
    ],
)
def test_a_schema_tells_good_events_from_bad(stream, good, bad):
    validator = jsonschema.Draft202012Validator(json.loads(contents()[f"{stream}.schema.json"]))
    assert (validator.is_valid(good), validator.is_valid(bad)) == (True, False)


@pytest.mark.slow
def test_schemathesis_finds_no_server_error_or_wrong_reply(embedded, tmp_path):
    embedded.call("POST", "/v1/questions", [question("acme", id) for id in ("q1", "q2")])
    embedded.call("POST", "/v1/labels", [label("acme", "q1"), label("acme", "q1", 0)])
    embedded.call("POST", "/v1/accesses", {"tenant": "db1", "id": "b1", "pages": [1, 2, 1]})
    command = [sys.executable, "-m", "schemathesis.cli", "--config-file", Path(__file__).with_name("schemathesis.toml")]
    command += ["run", f"{embedded.url}/openapi.json", "--header", f"Authorization: Bearer {ADMIN}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:]
    assert '"level": "error"' not in embedded.log()
