"""Finding tenants and their history over HTTP, on the embedded server and on two Kafka workers."""

import json
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest
from click.testing import CliRunner

from hedgerow.cli import main
from hedgerow.client import Client
from tests.support.deployment import Deployment, until
from tests.support.server import Server
from tests.support.services import ADMIN, SHOPS, label, question
from tests.support.services import embedded as embedded
from tests.support.services import service as service
from tests.support.services import worker as worker

pytestmark = pytest.mark.slow
SHOP_COUNT = 12


def get(service, path, key=None, **query):
    return service.call("GET", f"/v1/{path}?{urlencode(query)}", key=key)


def rounds(tenant, count):
    return [event for id in range(count) for event in (question(tenant, id), label(tenant, id, id % 2))]


@pytest.fixture(scope="module")
def shops(service):
    """The shop numbered n has had n rounds. One has had a rejection, and the labels of another have stopped."""
    events = [it for n in range(1, SHOP_COUNT + 1) for it in rounds(f"shop-{n:02}:Köln", n)]
    events += [question("shop-03:Köln", 0, a=7), *(question("shop-11:Köln", id) for id in range(20, 50))]
    service.call("POST", "/v1/events", [*events, question("other", 1), {"tenant": "cache", "id": 1, "pages": [1, 2]}])
    until(lambda: get(service, "tenants", health="labels_stalled").body["total"], "the labels to be overdue")
    return service


def numbers(body):
    return [int(record["tenant"][5:7]) for record in body["tenants"]]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, list(range(1, 13))),
        ({"order": "desc"}, list(range(12, 0, -1))),
        ({"sort": "attention"}, [11, 3, 1, 2, 4, 5, 6, 7, 8, 9, 10, 12]),
        ({"sort": "rounds"}, list(range(12, 0, -1))),
        ({"sort": "pending", "order": "asc"}, [*range(1, 11), 12, 11]),
        ({"sort": "gap"}, list(range(1, 13))),
        ({"health": "ok", "sort": "rounds", "order": "asc"}, [1, 2, 4, 5, 6, 7, 8, 9, 10, 12]),
        ({"health": "rejections"}, [3]),
    ],
)
def test_an_order_holds_from_one_reply_to_the_next_across_shards(shops, query, expected):
    listed, after = [], ""
    while after is not None:
        body = get(shops, "tenants", search=":KÖL", limit=5, after=after, **query).body
        assert (body["total"], body["offset"], body["unindexed"]) == (len(expected), len(listed), 0)
        assert body["counts"] == {"all": SHOP_COUNT, "attention": 2, "labels_stalled": 1, "rejections": 1}
        listed, after = listed + numbers(body), body["next"]
    assert listed == expected


def test_a_key_counts_and_finds_only_what_it_reaches(shops):
    assert get(shops, "tenants").body["total"] == SHOP_COUNT + 2
    assert get(shops, "tenants", SHOPS).body["counts"]["all"] == SHOP_COUNT
    assert get(shops, "tenants", SHOPS, search="other").body["total"] == 0
    assert [it["tenant"] for it in get(shops, "tenants", task="paging").body["tenants"]] == ["cache"]
    assert get(shops, "tenants/other/details", SHOPS).status == 403


@pytest.mark.parametrize(
    "query", [{"sort": "size"}, {"order": "up"}, {"health": "bad"}, {"task": "x"}, {"after": "nan:a", "sort": "gap"}]
)
def test_a_bad_parameter_is_named(embedded, query):
    answer = get(embedded, "tenants", **query)
    assert answer.status == 422 and answer.body["detail"].startswith(next(iter(query)))


def test_the_client_and_the_command_put_attention_first(shops):
    with Client(shops.url, ADMIN) as client:
        found = client.overview(limit=2)
        assert ([it.tenant[:7] for it in found.tenants], found.total) == (["shop-11", "shop-03"], SHOP_COUNT + 2)
        assert [it.rounds for it in client.tenants(search="p-1", sort="rounds")] == [12, 11, 10]
        assert [it.rounds for it in client.details("shop-05:Köln").experts] == [5, 5]
        assert client.marks("shop-05:Köln") == []

    def run(*arguments):
        env = {"HEDGEROW_URL": shops.url, "HEDGEROW_API_KEY": ADMIN, "COLUMNS": "200"}
        return CliRunner().invoke(main, ["tenants", "list", *arguments], env=env, catch_exceptions=False).output

    text = run("--limit", "2")
    assert text.index("shop-11") < text.index("shop-03") and "The first 2 of 14 tenants" in text
    lines = run("--json", "--health", "any", "--sort", "rounds", "--order", "asc").splitlines()
    assert [json.loads(line)["rounds"] for line in lines] == [3, 11]


def test_a_flood_of_rejections_hides_no_tenant_in_any_shard(service):
    service.call("POST", "/v1/questions", [{"tenant": f"Typo-{n}", "id": 1} for n in range(6)])
    service.call("POST", "/v1/questions", [{"tenant": "typo-flood", "id": id} for id in range(300)])
    body = get(service, "rejections", search="TYPO", limit=8).body
    assert sorted(it["tenant"] for it in body["rejections"]) == [*(f"Typo-{n}" for n in range(6)), *["typo-flood"] * 2]
    assert [(it["count"], it["exists"]) for it in body["reasons"]] == [(300, False), *[(1, False)] * 6]
    assert get(service, "tenants/Typo-2/rejections").body["reasons"][0]["detail"].startswith("advice")
    assert get(service, "rejections", SHOPS, search="typo").body == {"rejections": [], "reasons": []}


def teach(server):
    """Tenants enough to reach every shard, and to give each a stored index."""
    for n in range(8):
        server.call("POST", "/v1/events", [*rounds(f"t{n}", 300), label(f"t{n}", 0, 5)])
        server.call("POST", f"/v1/tenants/t{n}/reset")
    server.call("POST", "/v1/questions", [question(f"quiet-{n}", 1) for n in range(400)])


def everything(server):
    def is_current():
        """The index follows the regret records, and each tenant's last change is a reset, which leaves it healthy."""
        listing = get(server, "tenants").body
        return not (listing["unindexed"] or listing["counts"]["attention"])

    until(is_current, "every tenant to be indexed")
    found = [get(server, f"tenants/t{n}/{part}").body for n in range(8) for part in ("history", "rejections")]
    assert all(len(it["history"]) > 20 and it["marks"] for it in found[::2]) and all(
        it["reasons"] for it in found[1::2]
    )
    return found, get(server, "tenants", sort="pending", order="asc", limit=20).body, get(server, "rejections").body


def test_history_outlasts_a_crash(tmp_path):
    with Server(tmp_path) as server:
        teach(server)
        before = everything(server)
        server.kill()
        server.start()
        assert everything(server) == before


@pytest.mark.kafka
def test_history_moves_with_its_shard(tmp_path, broker):
    with Deployment(broker, tmp_path) as deployment, ExitStack() as stack:
        deployment.configure()
        options = {"broker": broker, "config": (tmp_path / "settings.toml").read_text()}
        first = stack.enter_context(Server(tmp_path / "first", **options))
        teach(first)
        before = everything(first)
        first.stop()
        assert everything(stack.enter_context(Server(tmp_path / "second", **options))) == before
