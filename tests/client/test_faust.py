"""`hedgerow.faust` in real Faust workers, on a real broker."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.deployment import Deployment, until

pytestmark = pytest.mark.slow

APP = """
import os, faust
from hedgerow.faust import Label, Question, Topics

app = faust.App(os.environ["HEDGEROW_PREFIX"] + "-app", broker="kafka://" + os.environ["HEDGEROW_BROKER"],
                topic_disable_leader=True)
hedgerow = Topics(app, os.environ["HEDGEROW_PREFIX"])

@app.task
async def write():
    for number in range(20):
        await hedgerow.questions.send(value=Question(tenant=f"shop-{number}", id="q", advice={"a": number}))
    await hedgerow.labels.send(value=Label(tenant="shop-0", id="q", label=1))
    await hedgerow.ask("shop-1", "bad", {"a": 1}, weight=-1)

@app.agent(hedgerow.predictions)
async def answers(stream):
    async for tenant, answer in stream.items():
        print(f"seen {type(answer).__name__} {tenant} {answer.id} {answer.prediction}.")

@app.agent(hedgerow.regret)
async def records(stream):
    async for tenant, record in stream.items():
        if record is None:
            print(f"seen deleted {tenant}.")
        elif record.rounds:
            await hedgerow.delete(tenant)

@app.agent(hedgerow.rejected)
async def rejections(stream):
    async for rejection in stream:
        print(f"seen {type(rejection).__name__} {rejection.id}.")

app.main()
"""


@pytest.fixture
def site(broker, tmp_path):
    with Deployment(broker, tmp_path) as site:
        yield site


@contextmanager
def running(script, site):
    """A function that gives what the app has printed."""
    log = site.folder / "app.log"
    environment = os.environ | {"HEDGEROW_BROKER": site.broker, "HEDGEROW_PREFIX": site.prefix}
    command = [sys.executable, script, "worker", "--without-web"]
    with log.open("w") as output:
        app = subprocess.Popen(command, cwd=site.folder, env=environment, stdout=output, stderr=output)

    def printed():
        assert app.poll() is None, log.read_text()
        return log.read_text()

    try:
        yield printed
    finally:
        print(log.read_text()[-3000:])
        app.kill()
        app.wait()


def test_the_example_waits_for_the_service_and_learns_which_model_is_better(site):
    with running(Path(__file__).parents[2] / "examples/faust_app.py", site) as printed:
        until(lambda: "waiting for the topic" in printed(), "the app to look for its topics", 60)
        assert not [name for name in site.admin.list_topics(timeout=30).topics if name.startswith(site.prefix)]
        site.worker().start().ready()
        weights = until(lambda: re.findall(r"after \d{3,} labels, gbm has weight (.*)\n", printed()), "100 labels", 90)
    assert float(weights[-1]) > 0.6
    assert site.read("rejected") == []


def test_the_program_in_the_docs_asks_and_labels(site):
    page = (Path(__file__).parents[2] / "docs/client.md").read_text()
    program = re.search(r"```python\n(import faust\n.*?)```", page, re.DOTALL)[1]
    program = program.replace("127.0.0.1:9092", site.broker).replace('"hedgerow"', f'"{site.prefix}"')
    (site.folder / "shop.py").write_text(program)
    site.worker().start().ready()
    with running("shop.py", site) as printed:
        until(lambda: "q1: 0.55" in printed() and site.latest().get("shop", {}).get("rounds"), "the label", 90)


def test_an_app_writes_typed_events_and_reads_only_what_was_committed(site):
    site.worker().start().ready()
    crashed = site.producer(transactional_id=f"{site.prefix}-crashed")
    crashed.init_transactions()
    crashed.begin_transaction()
    for partition in range(4):
        answer = {"tenant": "shop-0", "id": "aborted", "prediction": 1, "rounds": 0}
        site.send("predictions", answer, crashed, partition=partition)
    crashed.flush()
    crashed.abort_transaction()
    (site.folder / "app.py").write_text(APP)
    with running("app.py", site) as printed:
        until(lambda: printed().count("seen ") >= 22, "the results", 90)
        seen = re.findall(r"seen (.*)\.", printed())
    answers = [f"Prediction shop-{number} q {number}.0" for number in range(20)]
    assert sorted(seen) == sorted([*answers, "deleted shop-0", "Rejection bad"])
    assert all(record.key().decode() == json.loads(record.value())["tenant"] for record in site.records("questions"))
    assert not any(b"advice" in (record.value() or b"") for record in site.records("forwarded"))
