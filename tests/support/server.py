"""A real ``hedgerow serve`` in a process of its own, on loopback."""

import http.client
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

ROOT = Path(__file__).parents[2]


class Answer(NamedTuple):
    status: int
    body: Any  # decoded, if it is JSON
    headers: http.client.HTTPMessage


class Server:
    """``with Server(tmp_path) as server: server.call("POST", "/v1/questions", {...}).body``

    ``config`` is the text of a settings file. After ``kill`` or ``stop``, ``start`` takes the same port and data.
    """

    def __init__(
        self,
        folder,
        *arguments,
        broker=None,
        config="",
        env=None,
        key=None,
        before=None,
        module="hedgerow",
        python=sys.executable,
    ):
        self.folder, self.key, self.port = Path(folder).resolve(), key, 0
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data, self.log_file = self.folder / "data", self.folder / "server.log"
        (self.folder / "settings.toml").write_text(config)
        self._arguments = [*arguments, "--data", self.data, "--config", self.folder / "settings.toml"]
        self._arguments += ["--broker", broker] if broker else []
        self._env = {name: value for name, value in os.environ.items() if not name.startswith("HEDGEROW_")}
        self._env |= env or {}
        self._python = python  # that of another release
        self._module = module  # one that runs the command with a fault built in
        self._before = before  # runs in the new process, to set its limits

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def command(self):
        return [self._python, "-m", self._module, "serve", "--json", "--port", str(self.port), *self._arguments]

    def start(self):
        """Returns once the service is ready."""
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                self.command(), stdout=subprocess.PIPE, stderr=log, env=self._env, cwd=ROOT, preexec_fn=self._before
            )
        try:
            with self.process.stdout as output:
                line = output.readline()
            assert line, f"the server did not start:\n{self.log()}"
            self.url = json.loads(line)["url"]
            self.port = urlsplit(self.url).port
            deadline = time.monotonic() + 180
            while self.url.startswith("http:") and self.call("GET", "/readyz").status != 200:
                assert time.monotonic() < deadline, f"the server did not become ready:\n{self.log()}"
                time.sleep(0.1)
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        """Send SIGTERM, and return the exit status."""
        self.process.send_signal(signal.SIGTERM)
        try:
            return self.process.wait(60)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def log(self):
        return self.log_file.read_text()

    def call(self, method, path, body=None, headers=None, key=None):
        """One request, with the path as given. A body other than bytes is sent as JSON. ``key=""`` sends no key."""
        key = self.key if key is None else key
        headers = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=180)
        try:
            connection.request(method, path, body if isinstance(body, bytes | None) else json.dumps(body), headers)
            response = connection.getresponse()
            content = response.read()
        finally:
            connection.close()
        is_json = content and response.headers.get_content_type() == "application/json"
        return Answer(response.status, json.loads(content) if is_json else content, response.headers)
