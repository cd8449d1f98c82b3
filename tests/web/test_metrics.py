import json
import re
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from hedgerow.events.batches import Result
from hedgerow.events.inputs import Kind
from hedgerow.runtime import embedded
from hedgerow.runtime.backend import Stats, UnavailableError
from hedgerow.runtime.queries import Query
from hedgerow.runtime.rocks import RocksStore, StorageError
from hedgerow.web.metrics import IDLE_SECONDS, Metrics, TenantSeries

HEALTHY = b'{"rounds": 500, "regret": 1, "bound": 10}'
NEAR = b'{"rounds": 500, "regret": 9.5, "bound": 10}'


class Idle:
    """A backend that only has figures."""

    def __init__(self, **stats):
        self.stats, self.observers, self.ready = Stats(**stats), [], False


def scrape(metrics):
    families = text_string_to_metric_families(metrics.text().decode())
    return {(it.name, *it.labels.values()): it.value for family in families for it in family.samples}


def tenants_of(series):
    return {it.labels["tenant"] for family in series.collect() for it in family.samples if it.labels}


async def send(backend, kind, *events):
    return await backend.submit(kind, [(event["tenant"], json.dumps(event).encode()) for event in events])


async def publish(backend, tenant):
    """Commit with the regret records now, rather than within a second."""
    backend._publish_at = time.monotonic()
    await send(backend, Kind.CONTROL, {"tenant": tenant, "action": "configure", "settings": {"window": 9}})


@pytest.fixture
async def backend(tmp_path):
    async with embedded.Embedded(tmp_path) as running:
        yield running


@pytest.mark.parametrize("tenant", ["acme", '<b>"\\\n租户} 1'])
async def test_series_follow_the_events_and_go_with_their_tenant(backend, tenant):
    metrics = Metrics(backend)
    questions = [{"tenant": tenant, "id": id, "advice": {"a": 0, "b": 1}} for id in (1, 2, 3, 3)]
    await send(backend, Kind.QUESTION, *questions, {"tenant": tenant, "id": 4, "advice": {"a": "text"}})
    await send(backend, Kind.LABEL, {"tenant": tenant, "id": 1, "label": 1}, {"tenant": tenant, "id": 9, "label": 1})
    statuses = {name[1]: value for name, value in scrape(metrics).items() if name[0] == "hedgerow_events_total"}
    assert statuses == {"answered": 3, "duplicate": 1, "rejected": 1, "applied": 1, "held": 0, "waiting": 1}

    await publish(backend, tenant)
    seen, [record] = scrape(metrics), await backend.query(Query("record", tenant))
    assert seen["hedgerow_rejections_total", "invalid"] == 1
    assert seen["hedgerow_rejections_total", "orphan"] == 0
    assert seen["hedgerow_pending", "0"] == seen["hedgerow_tenant_pending", tenant] == 2
    assert seen["hedgerow_tenant_regret", tenant] == record["regret"] == 0.25
    assert seen["hedgerow_tenant_bound", tenant] == record["bound"]

    await send(backend, Kind.CONTROL, {"tenant": tenant, "action": "delete"})
    assert not [name for name in scrape(metrics) if tenant in name]


async def test_a_failed_commit_moves_nothing(backend, monkeypatch):
    def full(*_, **__):
        raise StorageError("the disk is full")

    metrics = Metrics(backend)
    before = scrape(metrics)
    with monkeypatch.context() as patch, pytest.raises(UnavailableError):
        patch.setattr(RocksStore, "write", full)
        await send(backend, Kind.QUESTION, {"tenant": "acme", "id": 1, "advice": {"a": 0}})
    assert [name for name, value in scrape(metrics).items() if before[name] != value and "hedgerow" in name[0]] == []


def test_latency_is_in_seconds_and_a_clock_ahead_counts_as_none():
    metrics = Metrics(Idle())
    metrics.committed(Result(), [10_000, 9_990, 7_000, 99_000], 10_000.0)
    seen = scrape(metrics)
    buckets = {edge: seen["hedgerow_latency_seconds_bucket", edge] for edge in ("0.005", "0.01", "2.5", "10.0", "+Inf")}
    assert buckets == {"0.005": 2, "0.01": 3, "2.5": 3, "10.0": 4, "+Inf": 4}
    assert seen["hedgerow_latency_seconds_sum",] == pytest.approx(3.01)


def test_a_restore_shows_by_partition():
    seen = scrape(Metrics(Idle(tenants={0: 5}, lag={0: 7}, restoring={1: 900})))
    assert [seen["hedgerow_restore_records", partition] for partition in "01"] == [0, 900]
    assert (seen["hedgerow_lag_records", "0"], seen["hedgerow_ready",]) == (7, 0)


def test_a_tenant_with_no_bound_has_no_series_for_it():
    metrics = Metrics(Idle())
    metrics.committed(Result(regret=[(b"t", b'{"rounds": 1, "regret": 2, "bound": null}')]), [], 0)
    assert ("hedgerow_tenant_regret", "t") in scrape(metrics)
    assert ("hedgerow_tenant_bound", "t") not in scrape(metrics)


def test_past_the_cap_only_the_idle_and_the_healthy_give_way():
    series = TenantSeries(2)
    for tenant, record, now, kept in [
        (b"a", HEALTHY, 0, "a"),
        (b"b", HEALTHY, 1, "ab"),
        (b"c", HEALTHY, 2, "ab"),
        (b"a", HEALTHY, IDLE_SECONDS, "ab"),
        (b"c", HEALTHY, IDLE_SECONDS + 2, "ac"),
        (b"a", NEAR, IDLE_SECONDS + 3, "ac"),
        (b"c", HEALTHY, IDLE_SECONDS + 4, "ac"),
        (b"d", NEAR, IDLE_SECONDS + 5, "ad"),
        (b"e", NEAR, IDLE_SECONDS + 6, "ad"),
    ]:
        series.see(tenant, record, now)
        assert tenants_of(series) == set(kept)
    assert series.left_out == 2


@given(st.integers(0, 3), st.lists(st.tuples(st.sampled_from("abcde"), st.sampled_from([HEALTHY, NEAR, None]))))
def test_the_cap_always_holds_and_the_deleted_never_show(most, records):
    series = TenantSeries(most)
    for step, (tenant, record) in enumerate(records):
        series.see(tenant.encode(), record, step * IDLE_SECONDS / 3)
    assert len(tenants_of(series)) <= most
    assert tenants_of(series) <= {tenant for tenant, record in dict(records).items() if record}


def test_health_has_a_series_for_each_code_and_the_unhealthy_get_past_the_cap():
    def record(*codes):
        return json.dumps({"health": [{"code": code, "detail": "text"} for code in codes]}).encode()

    metrics = Metrics(Idle(), most_tenants=1)
    for tenant, codes, kept, raised in [
        ("a", [], "a", set()),
        ("b", ["bad_advice", "rejections"], "b", {"bad_advice", "rejections"}),
        ("c", ["unknown_fields"], "b", {"bad_advice", "rejections"}),
        ("d", ["quarantined"], "d", {"quarantined"}),
        ("d", [], "d", set()),
    ]:
        metrics.committed(Result(regret=[(tenant.encode(), record(*codes))]), [], 0)
        health = {name[1:]: value for name, value in scrape(metrics).items() if name[0] == "hedgerow_tenant_health"}
        assert len(health) == 7 and {name for _, name in health} == {kept}
        assert {code for (code, _), value in health.items() if value} == raised


def test_the_manual_names_every_metric_and_no_other():
    text = Metrics(Idle()).text().decode()
    manual = (Path(__file__).parents[2] / "docs/metrics.md").read_text()
    assert set(re.findall(r"# TYPE (hedgerow_\w+)", text)) == set(re.findall(r"^\| `(hedgerow_\w+)", manual, re.M))
