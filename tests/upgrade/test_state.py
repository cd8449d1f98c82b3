"""State that the earlier release stored is all there after the upgrade.

Each tenant has a twin, which lives its whole life on the earlier release. The two must end alike.
"""

import json
import os
import random
import subprocess
import threading
import time
from collections import Counter
from contextlib import suppress
from http.client import HTTPException

import pytest

from hedgerow import Predictor
from hedgerow.events.settings import Snapshot
from tests.support.deployment import Deployment, until
from tests.support.server import Server

pytestmark = pytest.mark.slow

EARLIER = {"PYTHONPATH": ""}
TENANTS = {
    "default": {},
    "classes": {"task": "classes"},
    "hedge": {"learner": "hedge", "eta": 2, "label_timeout": "3d", "prior": {"a": 1, "b": 2, "c": 3}},
    "votes": {"learner": "halving-wm"},
    "spam": {"learner": "perceptron"},
    "cache": {"task": "paging", "cache_size": 16},
}
TUNED = "default", "classes", "cache"  # A release may improve how these go on from what they have learned.
COUNTS = "learner", "task", "rounds", "questions", "pending", "early_labels", "expired", "orphaned"
LEARNED, WAITING, EARLY, NEW = range(200), range(200, 900), range(900, 905), range(905, 920)


def round_of(name, id):
    """A question and its label. The expert `a` is the best."""
    dice = random.Random(id)
    truth = dice.randrange(2)
    votes = {expert: truth ^ (dice.random() < wrong) for expert, wrong in zip("abc", (0.05, 0.3, 0.4), strict=True)}
    if name == "classes":
        return {"advice": {expert: "xy"[vote] for expert, vote in votes.items()}}, {"label": "xy"[truth]}
    if name == "spam":
        return {"features": {expert: 2 * vote - 1 for expert, vote in votes.items()}}, {"label": truth}
    if name == "votes":
        return {"advice": votes}, {"label": truth}
    return {"advice": {expert: 0.1 + 0.8 * vote for expert, vote in votes.items()}}, {"label": truth}


def events(name, tenant, steps):
    """`steps` are pairs of an id and 0 for its question, or 1 for its label."""
    if name == "cache":
        dice = [(id, random.Random(id)) for id, part in steps if part == 0 and id % 5 == 0]
        return [
            {"tenant": tenant, "id": id, "pages": [int(60 * it.random() ** 3) for _ in range(40)]} for id, it in dice
        ]
    return [{"tenant": tenant, "id": id, **round_of(name, id)[part]} for id, part in steps]


def whole(ids):
    return [(id, part) for id in ids for part in (0, 1)]


BEFORE = [*whole(LEARNED), *((id, 0) for id in WAITING), *((id, 1) for id in EARLY)]
AFTER = [*((id, 1) for id in WAITING[:-10]), *((id, 0) for id in EARLY), *whole(NEW)]


def send(server, steps, suffix=""):
    replies = {}
    for name in TENANTS:
        answer = server.call("POST", "/v1/events", events(name, name + suffix, steps))
        assert answer.status == 200 and not any("reason" in reply for reply in answer.body), answer.body
        replies[name] = answer.body
    return replies


def get(server, path):
    answer = until(lambda: (answer := server.call("GET", f"/v1/tenants{path}")).status != 503 and answer, path)
    assert answer.status == 200, (path, answer.body, server.log()[-3000:])
    return answer.body


def records(server, suffix=""):
    return {name: get(server, f"/{name}{suffix}") for name in TENANTS}


def assert_alike(found, expected, loosely=()):
    for name, record in expected.items():
        assert {field: found[name][field] for field in COUNTS} == {field: record[field] for field in COUNTS}, name
        for expert, loss in record["expert_losses"].items():
            changed = name in loosely and expert == "LHD"  # This policy's rule is no longer that of the twin.
            assert found[name]["expert_losses"][expert] == pytest.approx(loss, rel=0.01 if changed else 1e-6), name
        assert found[name]["loss"] == pytest.approx(record["loss"], rel=0.1 if name in loosely else 1e-9), name
        if name != "cache":
            assert found[name]["weights"] == pytest.approx(record["weights"], abs=0.1 if name in TUNED else 1e-9), name


class Stored:
    """Fills a service of the earlier release, and notes all that it then says."""

    def __init__(self, server):
        for name, settings in TENANTS.items():
            for tenant in (name, f"{name}-twin"):
                assert server.call("PUT", f"/v1/tenants/{tenant}", settings).status == 200
        send(server, BEFORE, "-twin")
        send(server, AFTER, "-twin")
        self.replies = send(server, BEFORE)
        self.records, self.twins = records(server), records(server, "-twin")
        ids = LEARNED[0], WAITING[0], WAITING[-1], EARLY[0]
        paths = [f"/{name}/questions/{id}" for name in TENANTS if name != "cache" for id in ids] + ["/cache/policy"]
        self.pages = {path: get(server, path) for path in paths}
        self.exports = {name: get(server, f"/{name}/export") for name in TENANTS if name != "cache"}

    def is_found_in(self, server):
        assert_alike(records(server), self.records)
        assert len(get(server, "")["tenants"]) == 2 * len(TENANTS)
        for path, page in self.pages.items():
            kept = {"policy", "accesses"} if path == "/cache/policy" else page.keys()
            assert {field: get(server, path)[field] for field in kept} == {field: page[field] for field in kept}, path
        settings = get(server, "/hedge/settings")
        assert (settings["eta"], settings["label_timeout"], settings["prior"]["c"]) == (2, 3 * 86400, 3)

    def goes_on_in(self, server):
        for name, replies in send(server, BEFORE).items():  # Every id is remembered, with its answer.
            answers = [reply.get("prediction") for reply in replies]
            assert answers == [reply.get("prediction") for reply in self.replies[name]], name
        other = {"tenant": "hedge", "id": 0, "label": 0.5}
        assert server.call("POST", "/v1/labels", other).body["reason"] == "conflicting_label"
        send(server, AFTER)
        assert_alike(records(server), self.twins, loosely=TUNED)
        assert get(server, "/cache/policy")["accesses"] == get(server, "/cache-twin/policy")["accesses"]


def interrupt(server):
    """Kill the new release at moments throughout its start, and while it first writes to each tenant."""
    dice = random.Random(1)

    def files():
        with suppress(FileNotFoundError):
            return {file: file.stat().st_size for file in server.data.rglob("*")}

    for pause in (0, 0.02, 0.1, 0.5, 1.5):
        before = files()
        with subprocess.Popen(server.command(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                until(lambda before=before: files() != before, "the data folder to be opened", pause=0.005)
                time.sleep(pause)
            finally:
                process.kill()
    for name in TENANTS:
        server.start()
        killer = threading.Timer(dice.uniform(0, 0.15), server.kill)
        killer.start()
        with suppress(OSError, HTTPException):
            server.call("POST", "/v1/events", events(name, name, AFTER))
        killer.join()


@pytest.fixture(params=["embedded", pytest.param("kafka", marks=pytest.mark.kafka)])
def site(request, tmp_path):
    if request.param == "embedded":
        yield None
        return
    with Deployment(request.getfixturevalue("broker"), tmp_path) as site:
        yield site


def service(site, folder, **options):
    if site is None:
        return Server(folder, **options)
    return Server(folder, broker=site.broker, config=(site.folder / "settings.toml").read_text(), **options)


def assert_answered_once(site):
    if site is not None:
        answers = Counter((answer["tenant"], answer["id"]) for answer in site.read("predictions"))
        assert set(answers.values()) == {1} and len(answers) == 2 * (len(TENANTS) - 1) * NEW.stop


def test_everything_is_found_after_the_upgrade(release, site, tmp_path):
    with service(site, tmp_path / "one", python=release.python, env=EARLIER) as earlier:
        stored = Stored(earlier)
    # A worker that has no folder finds it all in the changelog.
    with service(site, tmp_path / ("two" if site else "one")) as server:
        stored.is_found_in(server)
        stored.goes_on_in(server)
    with service(site, tmp_path / "one") as server:
        assert_alike(records(server), stored.twins, loosely=TUNED)
        for name, snapshot in stored.exports.items():
            assert server.call("POST", f"/v1/tenants/{name}-copy/import", snapshot).status == 200
            found = get(server, f"/{name}-copy")
            assert [found["rounds"], found["loss"]] == [len(LEARNED), pytest.approx(stored.records[name]["loss"])]
            assert found["expert_losses"] == pytest.approx(stored.records[name]["expert_losses"])
    assert_answered_once(site)


def test_nothing_is_lost_when_both_releases_are_killed(release, site, tmp_path):
    with service(site, tmp_path / "one", python=release.python, env=EARLIER) as earlier:
        stored = Stored(earlier)
        earlier.kill()
    server = service(site, tmp_path / "one")
    interrupt(server)
    with server:
        stored.goes_on_in(server)
    assert_answered_once(site)


SAVE = """
import json, sys
from hedgerow import Predictor

settings, rounds = json.load(sys.stdin)
predictor = Predictor(**settings)
for id, (question, outcome) in enumerate(rounds):
    last = predictor.predict(id, **question)
    if id < len(rounds) - 1:
        predictor.learn(id, **outcome)
saved, snapshot = predictor.save().decode(), predictor.export().model_dump(mode="json")
predictor.learn(id, **outcome)
json.dump([saved, snapshot, last, predictor.record()], sys.stdout)
"""


@pytest.mark.parametrize("name", [name for name in TENANTS if name != "cache"])
def test_a_saved_predictor_and_its_export_load(release, name):
    rounds = [round_of(name, id) for id in range(100)]
    given = json.dumps([TENANTS[name], rounds])
    printed = subprocess.check_output([release.python, "-c", SAVE], input=given, env=os.environ | EARLIER, text=True)
    saved, snapshot, last, record = json.loads(printed)
    predictor = Predictor.load(saved.encode())
    assert predictor.predict(99, **rounds[99][0]) == last
    predictor.learn(99, **rounds[99][1])
    found = Predictor.load(predictor.save()).record()
    assert (found["rounds"], found["loss"]) == (100, pytest.approx(record["loss"]))
    assert found["weights"] == pytest.approx(record["weights"], abs=0.1 if name in TUNED else 1e-9)
    assert Predictor.from_snapshot(Snapshot(**snapshot)).record()["rounds"] == 99
