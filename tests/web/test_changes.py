"""Merged advice, held labels, safe changes and health, over HTTP in both modes."""

import pytest

from tests.support.deployment import until
from tests.support.services import ACME, VIEWER, label, question
from tests.support.services import embedded as embedded
from tests.support.services import service as service
from tests.support.services import tenant as tenant
from tests.support.services import worker as worker


def refusal(answer):
    return answer.status, answer.body["reason"]


@pytest.mark.slow
def test_a_change_that_discards_needs_force(service, tenant):
    path = f"/v1/tenants/{tenant}"
    service.call("POST", "/v1/questions", [question(tenant, 1), question(tenant, 2)])
    assert service.call("PUT", path, {"learner": "hedge"}).status == 200
    assert service.call("POST", "/v1/labels", label(tenant, 1)).body["status"] == "applied"
    numbers = service.call("GET", f"{path}/export").body

    for query in ("", "?force=false"):
        assert refusal(service.call("PUT", path + query, {"task": "classes"})) == (409, "needs_force")
    assert refusal(service.call("PUT", f"{path}?force=maybe", {"task": "classes"})) == (422, "invalid")
    assert service.call("GET", path).body.items() >= {"task": "number", "rounds": 1, "pending": 1}.items()
    assert service.call("PUT", f"{path}?force=true", {"task": "classes"}).body["settings"]["task"] == "classes"

    service.call("POST", "/v1/questions", question(tenant, 3, a="cat"))
    assert refusal(service.call("POST", f"{path}/import", numbers)) == (409, "needs_force")
    assert service.call("POST", f"{path}/import?force=true", numbers).status == 200
    assert service.call("GET", path).body.items() >= {"task": "number", "rounds": 1, "pending": 0}.items()


def test_retire(service, tenant):
    path = f"/v1/tenants/{tenant}"
    assert refusal(service.call("POST", f"{path}/retire", {"experts": ["a"]})) == (404, "unknown_tenant")
    service.call("POST", "/v1/questions", question(tenant, 1, a=1, b=0, c=0))
    for body in ({}, {"experts": []}, {"experts": "a"}, {"experts": ["a"], "tenant": "other"}, ["a"]):
        assert refusal(service.call("POST", f"{path}/retire", body)) == (422, "invalid")
    for key in (ACME, VIEWER):
        assert service.call("POST", f"{path}/retire", {"experts": ["a"]}, key=key).status == 403
    assert service.call("POST", f"{path}/retire", {"experts": ["b"]}).status == 200
    assert service.call("POST", "/v1/labels", label(tenant, 1)).body["status"] == "applied"
    assert service.call("GET", path).body["expert_losses"] == {"a": 0, "c": 1}


def test_other_advice_conflicts_and_the_reply_has_the_first_prediction(service, tenant):
    service.call("POST", "/v1/questions", question(tenant, 1, a=0.25))
    again = service.call("POST", "/v1/questions", question(tenant, 1, b=0.75))
    assert (*refusal(again), again.body["prediction"]) == (409, "conflicting_question", 0.25)


def test_a_question_waits_for_its_experts_and_a_label_for_its_revision(service, tenant):
    path = f"/v1/tenants/{tenant}"
    service.call("PUT", path, {"experts": ["a", "b"], "advice_wait": "1h", "label_hold": "1h"})
    first = service.call("POST", "/v1/questions", question(tenant, 1, a=0.25))
    assert (first.status, first.body) == (200, {"tenant": tenant, "id": "1", "status": "waiting"})
    assert service.call("POST", "/v1/questions", question(tenant, 1, b=0.75)).body["prediction"] == 0.5
    labels = [label(tenant, 1, 1), label(tenant, 1, 0) | {"revision": 1}]
    assert [it["status"] for it in service.call("POST", "/v1/labels", labels).body] == ["held", "held"]

    service.call("PUT", path, {"advice_wait": 0.05})
    service.call("POST", "/v1/questions", question(tenant, 2, b=0.75))
    until(lambda: service.call("GET", f"{path}/questions/2").body.get("prediction") == 0.75, "the wait to end")
