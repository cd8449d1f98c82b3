"""The other ways to keep a tenant that docs/operations.md gives."""

import shutil
import subprocess
import sys

import pytest

from tests.support.server import Server


def prediction(server, id):
    return server.call("POST", "/v1/questions", {"tenant": "acme", "id": id, "advice": {"a": 0.2, "b": 0.9}}).body


@pytest.mark.slow
def test_an_export_and_a_copy_of_the_folder_both_bring_a_tenant_back(tmp_path):
    def tenants(action, server):
        arguments = ["tenants", action, "acme", tmp_path / "acme.json", "--url", server.url]
        subprocess.run([sys.executable, "-m", "hedgerow", *arguments], check=True)

    with Server(tmp_path / "old") as old:
        old.call("PUT", "/v1/tenants/acme", {"learner": "hedge", "eta": 3})
        for id in range(3):
            prediction(old, id)
            old.call("POST", "/v1/labels", {"tenant": "acme", "id": id, "label": 1})
        tenants("export", old)
        expected = prediction(old, "next")
    assert expected["rounds"] == 3 and expected["prediction"] > 0.6

    with Server(tmp_path / "imported") as imported:
        tenants("import", imported)
        assert prediction(imported, "next") == expected

    shutil.copytree(old.data, tmp_path / "copied/data")
    with Server(tmp_path / "copied") as copied:
        assert (
            copied.call("POST", "/v1/labels", {"tenant": "acme", "id": "next", "label": 1}).body["status"] == "applied"
        )
        assert copied.call("GET", "/v1/tenants/acme").body["rounds"] == 4
