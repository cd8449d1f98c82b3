"""The pages on the API, the client and security: their examples run, and their tables are complete."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from hedgerow.cli.serve import ServiceConfig
from hedgerow.web.replies import STATUSES
from hedgerow.web.routes import ROUTES
from hedgerow.web.settings import HttpSettings
from tests.support.deployment import Deployment
from tests.support.programs import need
from tests.support.server import Server

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("docs")) as server:
        yield server


def test_the_commands_run(server, tmp_path):
    script = "".join(blocks("http.md", "sh")).replace("localhost:8080", server.url)
    script = script.replace("curl ", f"{need('curl')} --fail --silent --noproxy '*' ")
    env = os.environ | {"HEDGEROW_URL": server.url, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert '"prediction":0.55' in done.stdout


def test_the_http_clients_examples_run(server, capsys):
    for code in blocks("client.md", "python")[:2]:
        exec(code.replace("http://127.0.0.1:8080", server.url), {})
    assert "shop 101 " in capsys.readouterr().out


def test_the_kafka_clients_example_runs(broker, tmp_path, capsys):
    with Deployment(broker, tmp_path) as site:
        site.worker().start().ready()
        code = blocks("client.md", "python")[2].replace("127.0.0.1:9092", broker)
        exec(code.replace('"hedgerow"', repr(site.prefix)), {})
    assert "depot q1 0.55" in capsys.readouterr().out


def test_the_settings_examples_are_valid():
    settings = [ServiceConfig.model_validate(tomllib.loads(text)) for text in blocks("security.md", "toml")]
    assert [key.name for key in settings[0].http.keys] == ["shops", "prometheus"]


def test_every_route_reason_and_setting_is_documented():
    page = (DOCS / "http.md").read_text()
    names = [*(f"{route.method} {route.path}" for route in ROUTES), *STATUSES, *HttpSettings.model_fields]
    assert [name for name in names if f"`{name}`" not in page] == []
