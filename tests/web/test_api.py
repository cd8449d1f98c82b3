"""The HTTP API, on the embedded server and on two Kafka workers."""

import base64
import json
from urllib.parse import quote

import pytest

from hedgerow.web.routes import ROUTES
from tests.support.deployment import until
from tests.support.services import ACME, ADMIN, SHOPS, VIEWER, label, question
from tests.support.services import embedded as embedded
from tests.support.services import service as service
from tests.support.services import tenant as tenant
from tests.support.services import worker as worker


def ask(service, body, **options):
    return service.call("POST", "/v1/questions", body, **options)


def tell(service, body, **options):
    return service.call("POST", "/v1/labels", body, **options)


def show(service, tenant, part="", **options):
    return service.call("GET", f"/v1/tenants/{quote(tenant, safe='')}{part}", **options)


def refusal(answer):
    return answer.status, answer.body["reason"]


def teach(service, tenant, rounds):
    ask(service, [question(tenant, id) for id in range(rounds)])
    tell(service, [label(tenant, id) for id in range(rounds)])


def test_a_question_and_its_label(service, tenant):
    answer = ask(service, question(tenant, "q1", gbm=0.8, rules=0.3))
    assert (answer.status, answer.body) == (200, {"tenant": tenant, "id": "q1", "prediction": 0.55, "rounds": 0})
    assert show(service, tenant, "/questions/q1").body["state"] == "pending"
    assert tell(service, label(tenant, "q1")).body == {"tenant": tenant, "id": "q1", "status": "applied"}
    record, found = show(service, tenant).body, show(service, tenant, "/questions/q1").body
    assert (record["rounds"], record["pending"], record["best_expert"]) == (1, 0, "gbm")
    assert record["loss"] == pytest.approx(0.45**2)
    assert (found["state"], found["prediction"]) == ("labelled", 0.55)
    assert refusal(show(service, tenant, "/questions/q2")) == (404, "not_found")


def test_repeats_get_the_first_answer_and_count_once(service, tenant):
    first = ask(service, question(tenant, 7))
    tell(service, label(tenant, 7))
    again = ask(service, question(tenant, "7"))
    assert (again.body, again.headers["Hedgerow-Status"]) == (first.body, "duplicate")
    assert tell(service, label(tenant, 7)).body["status"] == "duplicate"
    assert refusal(tell(service, label(tenant, 7, 0))) == (409, "conflicting_label")
    record = show(service, tenant).body
    assert (record["questions"], record["rounds"], record["duplicates"]) == (1, 1, 2)


def test_a_label_waits_for_its_question(service, tenant):
    assert tell(service, label(tenant, 1)).body["status"] == "waiting"
    assert ask(service, question(tenant, 1)).body["prediction"] == 0.5
    assert show(service, tenant).body["rounds"] == 1


def test_questions_expire_with_no_traffic(service, tenant):
    service.call("PUT", f"/v1/tenants/{tenant}", {"label_timeout": "200ms"})
    ask(service, question(tenant, 1))
    until(lambda: show(service, tenant).body["expired"] == 1, "the expiry", timeout=30)
    assert refusal(tell(service, label(tenant, 1))) == (409, "orphan")


def test_a_list_gets_a_list_in_order_across_tenants(service, tenant):
    events = [question(f"{tenant}-{id % 9}", id, a=id) for id in range(100)]
    answers = ask(service, events).body
    assert [(it["tenant"], it["prediction"]) for it in answers] == [(it["tenant"], it["id"]) for it in events]
    assert ask(service, []).body == []
    assert ask(service, [question(tenant, 1)]).body == [ask(service, question(tenant, 1)).body]


def test_a_list_of_several_kinds_is_taken_in_order(service, tenant):
    events = [question(tenant, 1), label(tenant, 1) | {"advice": None}, question(tenant, 2) | {"label": 1}]
    events += [question(tenant, 3), {"tenant": tenant, "action": "reset"}, question(tenant, 4), question(tenant, 4), 5]
    answer = service.call("POST", "/v1/events", events)
    outcomes = [it.get("rounds", it.get("status")) for it in answer.body]
    assert outcomes == [0, "applied", "rejected", 1, None, 0, 0, "rejected"]
    assert answer.headers["Hedgerow-Duplicates"] == "1"


def test_a_bad_event_in_a_list_is_rejected_alone(service, tenant):
    bad = [question(tenant, 1, a=float("nan")), question(tenant, 2, a=float("-inf")), {"id": 3}, None, [], "NaN"]
    members = [json.dumps(event).encode() for event in bad]
    members += [b'{"tenant":"\xff"}', json.dumps(question(tenant, "NaN Infinity")).encode()]
    answer = ask(service, b" [%b]" % b" , ".join(members))
    assert (answer.status, answer.headers["Hedgerow-Rejected"]) == (200, "7")
    assert [it.get("status") for it in answer.body] == ["rejected"] * 7 + [None]
    assert answer.body[-1]["id"] == "NaN Infinity"
    assert show(service, tenant).body["questions"] == 1


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("questions", b"", 400, "no value"),
        ("questions", b'{"tenant": ', 400, "JSON"),
        ("questions", b"[{}", 400, "JSON"),
        ("questions", b"tenant=acme&id=1", 400, "JSON"),
        ("questions", {"id": 1, "advice": {"a": 1}}, 422, "tenant: Field required"),
        ("questions", {"tenant": "x", "id": 1, "advice": {"gbm": "high"}}, 422, "advice"),
        ("questions", {"tenant": "x", "id": 1, "advice": {}}, 422, "advice"),
        ("labels", {"tenant": "x", "id": 1}, 422, "exactly one of label"),
        ("labels", {"tenant": "x", "id": 1, "label": 1e308}, 422, "label"),
        ("accesses", {"tenant": "x", "id": 1, "pages": [0.5]}, 422, "pages"),
        ("control", {"tenant": "x", "action": "reset"}, 404, "tenant"),
    ],
)
def test_errors_name_the_fault(service, path, body, status, words):
    answer = service.call("POST", f"/v1/{path}", body)
    assert answer.status == status
    assert words in answer.body["detail"]
    assert refusal(show(service, "x")) == (404, "unknown_tenant")


def test_wrong_routes_and_parameters_get_json_errors(service):
    assert refusal(service.call("GET", "/v1/tenants/a/b")) == (404, "not_found")
    wrong_method = service.call("GET", "/v1/labels")
    assert (refusal(wrong_method), wrong_method.headers["Allow"]) == ((405, "method_not_allowed"), "POST")
    for query in ("limit=0", "limit=1001", "limit=ten", "limit=" + "9" * 5000, "after=" + "x" * 257):
        assert service.call("GET", f"/v1/tenants?{query}").body["detail"].startswith(query.split("=")[0])


def test_a_body_saved_with_a_byte_order_mark(service, tenant):
    assert ask(service, json.dumps(question(tenant, 1)).encode("utf-8-sig")).body["prediction"] == 0.5


NAMES = [
    "a/b",
    "..",
    ".",
    "-",
    "<script>",
    "=1+1",
    'a"b',
    "租户",
    "a b+c",
    "%2F",
    "%",
    "{x}",
    "?#",
    "a\nb\0",
    "𝕏" * 256,
]


@pytest.mark.parametrize("name", NAMES, ids=range(len(NAMES)))
def test_any_name_works_in_a_url(service, name):
    quoted = quote(name, safe="")
    ask(service, question(name, name))
    assert show(service, name).body["tenant"] == name
    assert show(service, name, f"/questions/{quoted}").body["id"] == name
    assert service.call("GET", f"/v1/tenants/-/questions/-?tenant={quoted}&id={quoted}").body["id"] == name
    assert service.call("DELETE", f"/v1/tenants/{quoted}").body == {"tenant": name, "settings": None}
    assert show(service, name).status == 404


def test_pages_list_every_tenant_once_in_order(service, tenant):
    names = [tenant, *(f"{tenant}{suffix}" for suffix in [*range(20), "é", "\uffff", "𝕏"])]
    ask(service, [question(name, 1) for name in names])
    listed, after = [], ""
    while after is not None:
        page = service.call("GET", f"/v1/tenants?prefix={tenant}&limit=6&after={quote(after)}").body
        listed.append([record["tenant"] for record in page["tenants"]])
        after = page["next"]
    assert listed == [sorted(names)[start : start + 6] for start in range(0, 24, 6)]


def test_configure_changes_only_what_it_names(service, tenant):
    path = f"/v1/tenants/{tenant}"
    assert service.call("PUT", path, {"learner": "hedge", "eta": 2}).body["settings"]["eta"] == 2
    teach(service, tenant, 3)
    settings = service.call("PUT", path, {"label_timeout": "5m"}).body["settings"]
    assert (settings["learner"], settings["eta"], settings["label_timeout"]) == ("hedge", 2, 300)
    for body, field in (({"learner": "none"}, "learner"), ({"etta": 1}, "etta"), ([], "settings")):
        answer = service.call("PUT", path, body)
        assert (answer.status, field in answer.body["detail"]) == (422, True)
    assert show(service, tenant, "/settings").body == settings
    assert show(service, tenant).body["rounds"] == 3


def test_export_reset_and_import(service, tenant):
    teach(service, tenant, 5)
    snapshot, learned = show(service, tenant, "/export").body, ask(service, question(tenant, "x")).body
    assert service.call("POST", f"/v1/tenants/{tenant}/reset").status == 200
    assert ask(service, question(tenant, "y")).body["prediction"] == 0.5 != learned["prediction"]
    assert service.call("POST", f"/v1/tenants/{tenant}2/import", snapshot).status == 200
    assert ask(service, question(tenant + "2", "x")).body == learned | {"tenant": tenant + "2"}
    damaged = service.call("POST", f"/v1/tenants/{tenant}2/import", snapshot | {"state": snapshot["state"][:-8]})
    assert refusal(damaged) == (422, "invalid_state")


def test_a_repeated_reset_does_not_undo_what_came_between(service, tenant):
    teach(service, tenant, 1)
    once = {"Idempotency-Key": "r1"}
    service.call("POST", f"/v1/tenants/{tenant}/reset", headers=once)
    ask(service, question(tenant, "later"))
    tell(service, label(tenant, "later"))
    again = service.call("POST", f"/v1/tenants/{tenant}/reset", headers=once)
    assert (again.status, again.headers["Hedgerow-Status"]) == (200, "duplicate")
    assert show(service, tenant).body["rounds"] == 1
    service.call("DELETE", f"/v1/tenants/{tenant}", headers=once)
    assert show(service, tenant).status == 404


def test_deleting_a_tenant_clears_its_rejections_and_history(service, tenant):
    teach(service, tenant, 2)
    for value in (0, 0.5):
        tell(service, label(tenant, 1, value))
    found = show(service, tenant, "/rejections").body["rejections"]
    assert [json.loads(base64.b64decode(it["original"]))["label"] for it in found] == [0.5, 0]
    assert found[0] in service.call("GET", "/v1/rejections").body["rejections"]
    assert show(service, tenant, "/history").body["history"][-1] == show(service, tenant).body
    service.call("DELETE", f"/v1/tenants/{tenant}")
    assert show(service, tenant, "/rejections").body == {"rejections": [], "reasons": []}
    assert tenant not in str(service.call("GET", "/v1/rejections").body)
    assert [show(service, tenant, part).status for part in ("", "/history", "/export", "/questions/1")] == [404] * 4


def test_accesses_return_the_policy(service, tenant):
    service.call("PUT", f"/v1/tenants/{tenant}", {"task": "paging", "cache_size": 2})
    batch = {"tenant": tenant, "id": "b1", "pages": [17, 4, 17]}
    policy = service.call("POST", "/v1/accesses", batch).body
    assert (policy["accesses"], policy["miss_ratios"]["LRU"]) == (3, pytest.approx(2 / 3))
    assert show(service, tenant, "/policy").body == policy
    assert service.call("POST", "/v1/accesses", [batch]).body[0]["accesses"] == 3
    assert refusal(show(service, tenant, "/export")) == (422, "invalid")


def keyed_routes(tenant):
    for route in ROUTES:
        if route.path.startswith("/v1"):
            event = question(tenant, 1) | {"label": 1, "pages": [1], "action": "delete"}
            yield route, route.path.format(tenant=tenant, id=1), event if route.takes else None


@pytest.mark.parametrize("key", ["", "wrong-0123456789abcdef", ADMIN[:-1], "\xff"])
def test_no_route_shows_tenant_data_without_a_key(service, key):
    for route, path, body in keyed_routes("acme"):
        assert refusal(service.call(route.method, path, body, key=key)) == (401, "unauthorized"), route
    assert service.call("GET", "/metrics", key=key).status == 401
    for path in ("/", "/healthz", "/readyz", "/openapi.json"):
        assert service.call("GET", path, key=key).status == 200


@pytest.mark.parametrize("key", [ACME, SHOPS])
def test_a_key_reaches_nothing_of_another_tenant(service, tenant, key):
    teach(service, tenant, 2)
    tell(service, label(tenant, 1, 0))
    before = show(service, tenant).body
    for name in (tenant, "absent", "acme2", "shop", "depot-1"):
        for route, path, body in keyed_routes(name):
            answer = service.call(route.method, path, body, key=key)
            if route.path in ("/v1/tenants", "/v1/rejections"):
                assert answer.status == 200
                assert tenant not in str(answer.body)
            else:
                assert refusal(answer) == (403, "forbidden"), route
    assert service.call("GET", f"/v1/tenants/-?tenant={tenant}", key=key).status == 403
    assert service.call("GET", f"/v1/tenants?prefix={tenant}", key=key).body["tenants"] == []
    assert service.call("GET", "/metrics", key=key).status == 403
    assert show(service, tenant).body == before


@pytest.mark.parametrize(
    ("method", "path", "template"),
    [
        ("POST", "questions", '[{"tenant":"acme","id":9,"advice":{"a":1}},{"tenant":"%s","id":9,"advice":{"a":1}}]'),
        ("POST", "questions", '{"tenant":"%s","id":9,"advice":{"a":1},"note":NaN}'),
        ("POST", "questions", '{"tenant":"acme","ten\\u0061nt":"%s","id":9,"advice":{"a":1}}'),
        ("POST", "questions", '{"tenant":"acme","tenant":"%s","id":9,"advice":{"a":true}}'),
        ("POST", "questions", '{"tenant":"%s","tenant":"acme","id":9,"advice":{"a":true}}'),
        ("POST", "questions", '{"tenant":1,"tenant":"%s","id":9,"advice":{"a":1}}'),
        ("POST", "control", '{"tenant":"%s","tenant":"acme","action":"reset"}'),
        ("POST", "control", '{"tenant":"%s","action":"delete","note":NaN}'),
        ("POST", "control", '{"tenant":"%s","action":"delete","note":NaN' + " " * 2**20 + "}"),
        ("PUT", "tenants/acme", '{},"tenant":"%s"'),
    ],
    ids=lambda value: value[:40],
)
def test_the_key_check_and_the_engine_read_the_same_tenant(service, tenant, method, path, template):
    service.call(method, f"/v1/{path}", (template % f"{tenant}-new").encode(), key=ACME)
    assert show(service, f"{tenant}-new").status == 404
    teach(service, tenant, 1)
    before = show(service, tenant).body
    service.call(method, f"/v1/{path}", (template % tenant).encode(), key=ACME)
    assert show(service, tenant).body == before


def test_a_scoped_key_works_on_its_own_tenants(service):
    own = ["depot", "shop-", "shop-1", "shop-2"]
    ask(service, [question(name, 1) for name in ("shop", "shop.", "depot2")])
    assert ask(service, [question(name, 1) for name in own], key=SHOPS).headers["Hedgerow-Rejected"] == "0"
    assert refusal(ask(service, question("shop-1", 2, a="x"), key=SHOPS)) == (422, "invalid")
    page = service.call("GET", "/v1/tenants?limit=3", key=SHOPS).body
    rest = service.call("GET", f"/v1/tenants?after={page['next']}", key=SHOPS).body
    assert [record["tenant"] for record in page["tenants"] + rest["tenants"]] == own
    assert [it["tenant"] for it in service.call("GET", "/v1/rejections", key=SHOPS).body["rejections"]] == ["shop-1"]


def test_a_read_only_key_changes_nothing(service):
    for route, path, body in keyed_routes("acme"):
        assert (service.call(route.method, path, body, key=VIEWER).status == 403) == (route.method != "GET")
    assert b"hedgerow_events_total" in service.call("GET", "/metrics", key=VIEWER).body
