"""The Dockerfile's own steps, run without Docker: in an empty folder that stands for the image's root.

To save minutes it compiles one learner besides the default. HEDGEROW_TEST_FULL_IMAGE=1 compiles them all.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path
from string import Template

import pytest

from hedgerow.learners import registry
from tests.support.broker import free_port

ROOT = Path(__file__).parents[2]
FULL = bool(os.environ.get("HEDGEROW_TEST_FULL_IMAGE"))
KEY = "the-key-of-this-test"
pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]


class Image:
    def __init__(self, root):
        self.root, self.last = root, {}
        (root / "bin").mkdir()
        (root / "tmp").mkdir()
        (root / "bin/python").symlink_to(Path(sys.executable).resolve())
        # Of this machine's environment it keeps only the way to its package index.
        wanted = re.compile(r"PIP_|HOME$|.*(PROXY|CERT|CA_BUNDLE)", re.I)
        self.env = {name: value for name, value in os.environ.items() if wanted.match(name)}
        self.env["PATH"] = f"{root}/bin:/usr/bin:/bin"

    def build(self, **arguments):
        text = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", " ")
        text = re.sub(r'(?<=[ ="])/(opt|src|data|tmp)\b', lambda path: f"{self.root}{path[0]}", text)
        for word, rest in re.findall(r"^([A-Z]+) (.*)", text, re.M):
            self.last[word] = rest
            if word in ("ARG", "ENV"):
                for name, value in (pair.split("=", 1) for pair in shlex.split(rest) if "=" in pair):
                    self.env[name] = arguments.get(name, Template(value).substitute(self.env))
            elif word == "COPY" and not rest.startswith("--from"):
                copy_context(Path(rest.split()[1]))
            elif word == "RUN":
                step = re.sub(r"-[og] \d+", "", rest)  # Only root could give a folder away.
                subprocess.run(step, shell=True, check=True, env=self.env, cwd=self.root)
        shutil.rmtree(self.root / "src")  # The last stage does not have it.
        for file in self.files("opt"):
            os.utime(self.root / "opt" / file, (1, 1), follow_symlinks=False)

    def files(self, folder):
        top = self.root / folder
        return {path.relative_to(top) for path in top.rglob("*") if not path.is_dir()}


def copy_context(target):
    """.dockerignore excludes everything, and then names what goes in."""
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert (rules[0], rules[-1]) == ("*", "**/__pycache__")
    for name in (rule.removeprefix("!") for rule in rules[1:-1]):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, target / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, target / name)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the Dockerfile's steps are for Linux")
    built = Image(tmp_path_factory.mktemp("image"))
    built.build(**{} if FULL else {"LEARNERS": "hedge"})
    yield built
    shutil.rmtree(built.root)


def test_it_serves_with_no_compiling_and_writes_only_to_its_volumes(image):
    installed, port = image.files("opt"), free_port()
    command = json.loads(image.last["ENTRYPOINT"]) + json.loads(image.last["CMD"])
    local = {"HEDGEROW_SERVE_HOST": "127.0.0.1", "HEDGEROW_SERVE_PORT": str(port), "HEDGEROW_ADMIN_KEY": KEY}

    def call(method, path, body=None):
        data, headers = body and json.dumps(body).encode(), {"Authorization": f"Bearer {KEY}"}
        request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", data, headers, method=method)
        with urllib.request.urlopen(request, timeout=120) as response:
            return response.read()

    with subprocess.Popen(command, env=image.env | local, cwd=image.root, stdout=subprocess.PIPE) as server:
        try:
            assert str(port).encode() in server.stdout.readline()
            check = json.loads(image.last["HEALTHCHECK"].split("CMD")[1])
            subprocess.run(check, env=image.env | local, check=True)
            call("PUT", "/v1/tenants/hedge", {"learner": "hedge"})
            for tenant in ("default", "hedge"):
                answer = call("POST", "/v1/questions", {"tenant": tenant, "id": 1, "advice": {"a": 0, "b": 1}})
                assert json.loads(answer)["prediction"] == pytest.approx(0.5)
                call("POST", "/v1/labels", {"tenant": tenant, "id": 1, "label": 1})
                assert json.loads(call("GET", f"/v1/tenants/{tenant}"))["rounds"] == 1
            assert b"import" in call("GET", "/static/app.js")
        finally:
            server.terminate()
    assert server.returncode == 0
    assert image.last["USER"] == "10001:10001"
    assert image.files("data")
    assert image.files("opt") == installed  # A kernel that was compiled now would have been saved here.


def test_the_worker_imports_on_the_declared_dependencies_alone(image):
    code = "import hedgerow.runtime.kafka.worker as worker; print(worker.__file__)"
    found = subprocess.run(["python", "-c", code], env=image.env, cwd=image.root, capture_output=True, text=True)
    assert found.stdout.startswith(f"{image.root}/opt/"), found.stderr


def test_the_rehearsal_of_every_learner_is_accepted():
    """On this checkout's cache, which the other tests have mostly filled."""
    done = subprocess.run([sys.executable, ROOT / "deploy/precompile.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split()[1::2] == [*registry.names(), "paging"]
