"""The image's health check, against real servers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import trustme

from tests.support.server import Server


def healthy(port):
    command = [sys.executable, Path(__file__).parents[2] / "deploy/healthcheck.py"]
    return subprocess.run(command, env=os.environ | {"HEDGEROW_SERVE_PORT": str(port)}).returncode == 0


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.slow
def test_it_passes_only_while_the_server_is_ready(tmp_path, tls):
    certificate = tmp_path / "server.pem"
    trustme.CA().issue_cert("hedgerow.example").private_key_and_cert_chain_pem.write_to_path(certificate)
    with Server(tmp_path, config=f"[http]\ncert_file = {json.dumps(str(certificate))}" if tls else "") as server:
        assert healthy(server.port)
    assert not healthy(server.port)
