"""The ways to back up that docs/operations.md gives."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.server import Server

MANUAL = (Path(__file__).parents[2] / "docs/operations.md").read_text()
NAMES = ["acme", "../租户"]


def predictions(server, id):
    questions = [{"tenant": name, "id": id, "advice": {"a": 0.2, "b": 0.9}} for name in NAMES]
    return server.call("POST", "/v1/questions", questions).body


@pytest.mark.slow
def test_an_export_and_a_copy_of_the_folder_both_bring_the_tenants_back(tmp_path):
    def python(*arguments):
        return subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, check=True).stdout

    with Server(tmp_path / "old") as old:
        old.call("PUT", "/v1/tenants/db", {"task": "paging", "cache_size": 77})
        old.call("PUT", "/v1/tenants/acme", {"learner": "hedge", "eta": 3})
        for id in range(3):
            predictions(old, id)
            old.call("POST", "/v1/labels", [{"tenant": name, "id": id, "label": 1} for name in NAMES])
        backup = tmp_path / "tenants.jsonl"
        backup.write_bytes(python("-c", re.search(r"```python\n(.*?)```", MANUAL, re.S)[1], old.url))
        expected = predictions(old, "next")
    assert all(answer["rounds"] == 3 and answer["prediction"] > 0.6 for answer in expected)

    with Server(tmp_path / "imported") as imported:
        python("-m", "hedgerow", "send", backup, "--url", imported.url)
        assert predictions(imported, "next") == expected
        assert imported.call("GET", "/v1/tenants/db/policy").body["cache_size"] == 77

    shutil.copytree(old.data, tmp_path / "copied/data")
    with Server(tmp_path / "copied") as copied:
        assert (
            copied.call("POST", "/v1/labels", {"tenant": "acme", "id": "next", "label": 1}).body["status"] == "applied"
        )
        assert copied.call("GET", "/v1/tenants/acme").body["rounds"] == 4
