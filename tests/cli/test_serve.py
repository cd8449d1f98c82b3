import json
import os
import resource
import signal
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import psutil
import pytest
import trustme
from click.testing import CliRunner

from hedgerow.cli import main
from hedgerow.client import Client
from hedgerow.errors import HedgerowError
from tests.support.deployment import until
from tests.support.server import Server
from tests.support.services import ADMIN, question


def refusal_to_start(tmp_path, *arguments, config="", **env):
    (tmp_path / "settings.toml").write_text(config)
    arguments = [
        "serve",
        "--data",
        tmp_path / "data",
        "--port",
        "0",
        "--config",
        tmp_path / "settings.toml",
        *arguments,
    ]
    command = [sys.executable, "-m", "hedgerow", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | env, timeout=120)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return done.stderr


def test_it_needs_no_flags_and_stops_on_ctrl_c(tmp_path):
    command, env = [sys.executable, "-m", "hedgerow", "serve"], os.environ | {"HEDGEROW_SERVE_PORT": "0"}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            with Client(process.stdout.readline().split()[-1]) as client:
                assert client.ask("acme", 1, {"a": 1, "b": 0}).prediction == 0.5
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert (tmp_path / "hedgerow-data" / "embedded").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_it_will_not_leave_loopback_without_keys(tmp_path, host):
    assert "needs API keys" in refusal_to_start(tmp_path, "--host", host)
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ('[[http.keys]]\nname = "a"\nenv = "SHORT"\nadmin = true', "at least 16"),
        ('[[http.keys]]\nname = "a"\nenv = "UNSET"\nadmin = true', "at least 16"),
        ('[[http.keys]]\nname = "a"\nfile = "hunter2"\nadmin = true', "cannot be read"),
        ('[[http.keys]]\nname = "a"\nsecret = "hunter2"\nadmin = true', "http.keys.0.secret"),
        ('[[http.keys]]\nname = "a"\nenv = "LONG"', "admin = true or a list of tenants"),
        ('[[http.keys]]\nname = "a"\nenv = "LONG"\ntenants = ["*-shop"]', "star"),
        ('[[http.keys]]\nname = "a"\nenv = "LONG"\nadmin = true\n' * 2, "same secret"),
        ("[http]\nreqest_bytes = 1", "http.reqest_bytes"),
        ('[http]\ncert_file = "absent.pem"', "certificate"),
        ("[http", "not TOML"),
    ],
)
def test_a_bad_settings_file_is_explained(tmp_path, config, words):
    (tmp_path / "settings.toml").write_text(config)
    arguments = ["serve", "--data", f"{tmp_path}/data", "--port", "0", "--config", f"{tmp_path}/settings.toml"]
    result = CliRunner().invoke(main, arguments, env={"SHORT": "hunter2", "LONG": ADMIN})
    assert (result.exit_code, words in result.output, "hunter2" in result.output) == (1, True, False)


def test_sigterm_under_load_and_a_second_server(tmp_path):
    def load(name):
        with suppress(OSError):
            for id in count():
                assert server.call("POST", "/v1/questions", question(name, id)).status == 200
        return id

    with Server(tmp_path) as server, ThreadPoolExecutor() as pool:
        assert "another Hedgerow process" in refusal_to_start(tmp_path)
        assert "--port" in refusal_to_start(tmp_path, "--port", str(server.port))
        answered = pool.map(load, "abcd")
        until(lambda: len(server.call("GET", "/v1/tenants").body["tenants"]) == 4, "the load")
        assert server.stop() == 0
        answered = list(answered)
        server.start()
        assert [record["questions"] for record in server.call("GET", "/v1/tenants").body["tenants"]] == answered


@pytest.mark.skipif(not psutil.LINUX, reason="limits another process")
def test_a_disk_that_fills_refuses_writes_until_there_is_room(tmp_path):
    with Server(tmp_path) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (300_000, resource.RLIM_INFINITY))
        for answered in count(0, 200):
            questions = [question("acme", id) for id in range(answered, answered + 200)]
            if (status := server.call("POST", "/v1/questions", questions).status) != 200:
                break
        assert status == 503
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        until(lambda: server.call("GET", "/readyz").status == 200, "the server to recover")
        assert server.call("GET", "/v1/tenants/acme").body["questions"] == answered > 0
        assert server.call("POST", "/v1/questions", questions).status == 200
        server.kill()
        assert server.start().call("GET", "/v1/tenants/acme").body["questions"] == answered + 200


def test_logs_are_json_and_hold_no_key(tmp_path):
    (tmp_path / "key").write_text(ADMIN + "\n")
    env = {"HEDGEROW_ADMIN_KEY_FILE": str(tmp_path / "key")}
    with Server(tmp_path, "--log-level", "debug", env=env, key=ADMIN) as server:
        server.call("PUT", "/v1/tenants/acme", {})
        server.call("GET", f"/v1/tenants/{ADMIN}?key={ADMIN}", key="mistyped-0123456789abcdef")
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            connection.sendall(b"GET / HTTP/1.1\r\nAuthorization Bearer mistyped-0123456789abcdef\r\n\r\n")
            assert b" 400 " in connection.recv(100)
    assert "0123456789abcdef" not in server.log()
    lines = [json.loads(line) for line in server.log().splitlines()]
    assert [line["key"] for line in lines if line.get("method") == "PUT"] == ["HEDGEROW_ADMIN_KEY_FILE"]
    assert lines[-1]["message"] == "stopped"


def test_https(tmp_path):
    authority, trusting = trustme.CA(), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    authority.configure_trust(trusting)
    with Server(tmp_path, config=f'[http]\ncert_file = "{tmp_path}/server.pem"') as server:
        with Client(server.url, tls=trusting) as client:
            assert client.ask("acme", 1, {"a": 2}).prediction == 2
        with Client(server.url) as client, pytest.raises(HedgerowError, match="TLS"):
            client.record("acme")
