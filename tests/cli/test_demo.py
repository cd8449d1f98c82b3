import json
import os
import signal
import subprocess
import sys
import urllib.request

import pytest

from hedgerow.cli import showcase, simulation
from hedgerow.events.inputs import Kind
from tests.support.deployment import until


@pytest.fixture
def demo(tmp_path):
    """Starts the command in an empty folder, which is also its temporary one, and must be empty again at the end."""
    started = []

    def start(*arguments, **env):
        command = [sys.executable, "-m", "hedgerow", "demo", *arguments]
        env = {name: value for name, value in os.environ.items() if not name.startswith("HEDGEROW_")} | env
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=env | {"TMPDIR": str(tmp_path)}, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
    assert list(tmp_path.iterdir()) == []


def outcome(process):
    printed, errors = process.communicate()
    assert process.returncode == 0, errors
    return printed


@pytest.mark.slow
def test_it_beats_the_best_expert_and_says_so_in_80_columns(demo):
    records = [json.loads(line) for line in outcome(demo("--json")).splitlines()]
    text = outcome(demo())
    assert [record["tenant"] for record in records] == list(simulation.STORIES)
    for record in records:
        assert record["questions"] == record["rounds"] + record["pending"] == 2000
        assert record["regret"] < 0 < record["bound"]
        assert f"{-record['regret'] / record['best_loss']:.0%} less" in text  # So two runs agree, too.
    assert max(map(len, text.splitlines())) <= 80


def test_the_stream_is_seeded_and_its_labels_are_late_disordered_and_sometimes_lost():
    steps = list(simulation.steps(1, 250, 500))
    assert steps == list(simulation.steps(1, 250, 500)) != list(simulation.steps(2, 250, 500))
    mine = [
        (at, kind, event) for at, step in enumerate(steps) for kind, event in step if event["tenant"] == "card-fraud"
    ]
    labels = [(at, int(event["id"][1:])) for at, kind, event in mine if kind == Kind.LABEL]
    assert {at - asked for at, asked in labels} == set(range(1, simulation.LONGEST_DELAY + 1))
    assert 470 < len(labels) < 500


def test_a_cold_start_is_explained_and_a_signal_leaves_nothing(demo, tmp_path_factory):
    process = demo("--json", NUMBA_CACHE_DIR=str(tmp_path_factory.mktemp("kernels")))
    assert "first use only" in process.stderr.readline()
    process.terminate()
    assert process.communicate()[0] == ""
    assert process.returncode == 128 + signal.SIGTERM


def test_the_live_stream_reaches_the_dashboard_and_stops_on_ctrl_c(demo):
    process = demo("--serve", "--port", "0", "--json")
    url = json.loads(process.stdout.readline())["url"]

    def get(path):
        with urllib.request.urlopen(url + path) as response:
            return response.read()

    def has_learned():
        return json.loads(get("/v1/tenants/delivery-time"))["rounds"] > 20

    until(has_learned, "a tenant to learn")
    assert {it["tenant"] for it in json.loads(get("/v1/rejections"))["rejections"]} == {showcase.BROKEN}
    assert b"<title>Hedgerow" in get("/")
    process.send_signal(signal.SIGINT)
    assert outcome(process) == ""


@pytest.mark.slow
def test_the_live_stream_has_a_tenant_of_each_kind_and_one_that_needs_attention(demo):
    process = demo("--serve", "--port", "0", "--json")
    url = json.loads(process.stdout.readline())["url"]

    def learning():
        with urllib.request.urlopen(f"{url}/v1/tenants") as response:
            return {it["tenant"]: it for it in json.load(response)["tenants"] if it["rounds"]}

    kinds = {"house-prices", "energy-load", "ticket-topic", "llm-router", "churn-risk", "page-cache"}
    until(lambda: kinds <= learning().keys(), "each kind to learn", timeout=600)
    until(lambda: "labels_stalled" in str(learning()["churn-risk"]["health"]), "the labels to be missed")
    records = learning()
    assert {it["task"] for it in records.values()} == {"number", "classes", "choice", "paging"}
    assert records["energy-load"]["coverage"] and records["house-prices"]["shadow"]
    process.send_signal(signal.SIGINT)
    assert outcome(process) == ""


def test_a_port_without_serve_is_refused(demo):
    process = demo("--port", "0")
    assert "--serve" in process.communicate()[1]
    assert process.returncode == 2
