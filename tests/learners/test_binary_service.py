"""The binary learners through a real service."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from hedgerow.client import Client
from tests.support.server import Server
from tests.support.tables_of_hypotheses import declare, thresholds

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("service")) as running:
        yield running


def test_the_spam_example(server):
    command = [sys.executable, ROOT / "examples/spam.py", "--url", server.url]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    print(output)
    totals = re.findall(r"(\w+): (\d+) mistakes in 4000 messages", output)
    assert [learner for learner, _ in totals] == ["perceptron", "winnow"]
    for (_, total), line in zip(totals, re.findall("by day: (.*)", output), strict=True):
        days = [int(count) for count in line.split()]
        assert sum(days) == int(total)
        assert max(days[9], days[19]) <= 10 < days[10]  # It learns each campaign, and the second comes as a surprise.


def test_a_declared_class_survives_a_crash(server):
    with Client(server.url) as client:
        client.configure("gate", learner="soa-wm", horizon=100, hypotheses=declare(thresholds(16)))
        for x in range(15):
            client.ask("gate", x, instance=x)
        server.kill()
        server.start()
        for x in range(15):
            client.label("gate", x, x >= 4)
        record = client.record("gate").model_dump()
        assert (record["phase"], record["version_space"], record["best_hypotheses"]) == ("realizable", 1, ["h4"])
        assert record["regret"] <= record["bound"] == 4 + record["delay_cost"]
        assert client.ask("gate", "again", instance=4).prediction == 1
        client.label("gate", "again", 0)
        record = client.record("gate").model_dump()
        assert (record["phase"], record["emptied_at"], record["best_hypotheses"]) == ("agnostic", 16, ["h4", "h5"])
