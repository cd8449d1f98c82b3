"""docker-compose.yml, as Compose itself reads it. No container is started."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from hedgerow.cli.serve import command as serve
from tests.support.programs import run

ROOT = Path(__file__).parents[2]
FILE = ROOT / "docker-compose.yml"


def compose(secrets, check=True):
    options = ["--file", FILE, "--env-file", secrets, "config", "--format", "json"]
    return run("docker-compose", *options, env={"PATH": os.environ["PATH"]}, check=check)


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    """Made by the command at the top of the file."""
    folder = tmp_path_factory.mktemp("compose")
    recipe = re.search(r"\(umask.*?\.env\)", FILE.read_text(), re.S)[0].replace("#", "")
    subprocess.run(["sh", "-c", recipe], cwd=folder, check=True)
    return folder / ".env"


@pytest.fixture(scope="module")
def project(secrets):
    return json.loads(compose(secrets).stdout)


def test_no_secret_has_a_default(secrets, tmp_path):
    lines = secrets.read_text().splitlines()
    assert len(lines) == 3
    assert secrets.stat().st_mode & 0o077 == 0
    for missing in lines:
        (tmp_path / "env").write_text("\n".join(line for line in lines if line != missing))
        refused = compose(tmp_path / "env", check=False)
        assert refused.returncode != 0
        assert missing.split("=")[0] in refused.stderr


def test_every_port_is_on_loopback(project):
    ports = [port for service in project["services"].values() for port in service["ports"]]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert len({port["published"] for port in ports}) == len(project["services"]) == 5


def test_every_mounted_file_exists(project):
    mounts = [mount for service in project["services"].values() for mount in service["volumes"]]
    files = [mount["source"] for mount in mounts if mount["type"] == "bind"] + [project["configs"]["settings"]["file"]]
    assert [file for file in files if not Path(file).exists()] == []


def test_the_services_find_each_other(project):
    services = project["services"]
    workers = {name: service for name, service in services.items() if "build" in service}
    assert len({worker["volumes"][0]["source"] for worker in workers.values()}) == 2
    for worker in workers.values():
        options, rest, _ = serve.make_parser(serve.make_context("serve", [])).parse_args(worker["command"][1:])
        assert (rest, options["config"]) == ([], worker["configs"][0]["target"])
        assert f"INSIDE://{options['broker']}" in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    [job] = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())["scrape_configs"]
    assert job["static_configs"][0]["targets"] == [f"{name}:{it['ports'][0]['target']}" for name, it in workers.items()]
    assert job["authorization"]["credentials_file"] == f"/run/secrets/{services['prometheus']['secrets'][0]['source']}"
