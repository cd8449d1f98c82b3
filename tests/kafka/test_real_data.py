"""Real advice with late labels gives the same results through Kafka, replay and the embedded server."""

import csv
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.deployment import JAVA, C
from tests.support.server import Server

SETS = sorted((Path(__file__).parents[3] / "shared" / "data" / "experts").glob("*.csv"))
BLOCK = 40  # A block of questions is labelled after the next block is asked.


def blocks(path):
    """(stream, events) in the order of arrival."""
    with path.open(newline="") as file:
        rows = [{name: float(cell) for name, cell in row.items() if cell} for row in csv.DictReader(file)]
    labels = [{"tenant": path.stem, "id": str(id), "label": row.pop("label")} for id, row in enumerate(rows)]
    questions = [{"tenant": path.stem, "id": str(id), "advice": row} for id, row in enumerate(rows)]
    for start in range(0, len(rows) + BLOCK, BLOCK):
        yield "questions", questions[start : start + BLOCK]
        yield "labels", labels[max(start - BLOCK, 0) : start]


def by_id(predictions):
    found = {(it["tenant"], it["id"]): (it["prediction"], it["rounds"]) for it in predictions}
    assert len(found) == len(predictions)
    return found


def assert_same(found, expected):
    """pytest would take many minutes to show the difference between two such dicts."""
    assert len(found) == len(expected)
    for key, value in expected.items():
        assert found[key] == value, key


def untimed(records):
    times = {"time", "label_delay", "last_question_time", "last_label_time"}
    return {it["tenant"]: {name: it[name] for name in it.keys() - times} for it in records}


@pytest.mark.slow
@pytest.mark.skipif(not SETS, reason="the real sets of expert advice are not beside this checkout")
def test_three_drivers_agree_exactly(site, tmp_path):
    arrivals = [block for path in SETS for block in blocks(path) if block[1]]
    events = [(stream, event) for stream, block in arrivals for event in block]

    # Two topics, whose stamps alone fix the order. Half of the tenants are hashed as C clients do, and so forwarded.
    site.create("questions", "labels", clock="CreateTime")
    producers = {path.stem: site.producer([JAVA, C][number % 2]) for number, path in enumerate(SETS)}
    for stamp, (stream, event) in enumerate(events, int(time.time() * 1000) - len(events) - 1000):
        if event["id"] == "0":  # Or one producer could overtake the other, and a partition's stamps would fall.
            site.flush()
        site.send(stream, event, producers[event["tenant"]], timestamp=stamp)
    site.flush()
    site.worker().start().ready()
    site.drain()
    predictions, regret = by_id(site.read("predictions")), untimed(site.latest().values())
    assert len(predictions) == sum(record["rounds"] for record in regret.values()) == len(events) // 2
    assert regret.keys() == {path.stem for path in SETS}

    (tmp_path / "events.jsonl").write_text("".join(json.dumps(event) + "\n" for _, event in events))
    command = [sys.executable, "-m", "hedgerow", "replay", "events.jsonl", "--json", "--predictions", "out.jsonl"]
    printed = subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout
    assert_same(by_id(list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))), predictions)
    for tenant, record in untimed(map(json.loads, printed.splitlines())).items():
        assert {name: record[name] for name in regret[tenant]} == regret[tenant]  # Replay adds its oracles.

    with Server(tmp_path / "embedded") as server:
        replies = [(stream, server.call("POST", f"/v1/{stream}", block).body) for stream, block in arrivals]
        assert_same(by_id([it for stream, block in replies if stream == "questions" for it in block]), predictions)
        assert untimed(server.call("GET", f"/v1/tenants/{tenant}").body for tenant in regret) == regret
