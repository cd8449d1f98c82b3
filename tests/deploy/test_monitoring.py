"""A real Prometheus, set up as in Compose, scrapes real Kafka workers and runs every query that we ship."""

import json
import re
import subprocess
import urllib.request
import uuid
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from tests.support.broker import free_port
from tests.support.deployment import Deployment, until
from tests.support.programs import need, run
from tests.support.server import Server

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
RULES = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]
GRAFANA = json.loads((DEPLOY / "grafana/hedgerow.json").read_text())
KEYS = {"HEDGEROW_ADMIN_KEY": uuid.uuid4().hex, "HEDGEROW_METRICS_KEY": uuid.uuid4().hex}
TENANTS = {f"tenant-{number}" for number in range(12)} | {'"<租户>\\'}


class Prometheus:
    def __init__(self, folder, ports):
        config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        [job] = config["scrape_configs"]
        job["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
        job["authorization"]["credentials_file"] = str(folder / "key")
        (folder / "key").write_text(KEYS["HEDGEROW_METRICS_KEY"])
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        self.address = f"127.0.0.1:{free_port()}"
        options = [f"--web.listen-address={self.address}", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        self.process = subprocess.Popen([need("prometheus"), *options, "--log.level=warn"], cwd=folder)

    def get(self, path, **parameters):
        with urllib.request.urlopen(f"http://{self.address}/api/v1/{path}?{urlencode(parameters)}") as response:
            return json.load(response)["data"]

    def query(self, expression):
        return self.get("query", query=expression)["result"]

    def value(self, expression):
        assert self.process.poll() is None
        with suppress(OSError, IndexError):
            return float(self.query(expression)[0]["value"][1])


def a_round(worker):
    id = uuid.uuid4().hex
    questions = [{"tenant": tenant, "id": id, "advice": {"a": 0, "b": 1}} for tenant in TENANTS]
    worker.call("POST", "/v1/questions", [*questions, {"tenant": "tenant-0", "id": "bad", "advice": {"a": "x"}}])
    return worker.call("POST", "/v1/labels", [{"tenant": tenant, "id": id, "label": 1} for tenant in TENANTS])


def tenants_with_series(worker):
    text = worker.call("GET", "/metrics").body.decode()
    return {json.loads(name) for name in re.findall(r"^hedgerow_tenant_regret{tenant=(.*)} ", text, re.M)}


@pytest.fixture(scope="module")
def stack(broker, tmp_path_factory):
    """One worker runs, with every tenant. Prometheus scrapes it, and the second is yet to start."""
    need("prometheus")
    folder = tmp_path_factory.mktemp("monitoring")
    with Deployment(broker, folder) as topics:
        config = f'{(DEPLOY / "settings.toml").read_text()}\n[kafka]\nprefix = "{topics.prefix}"'
        first, second = (
            Server(folder / name, broker=broker, config=config, env=KEYS, key=KEYS["HEDGEROW_ADMIN_KEY"])
            for name in "ab"
        )
        with first:
            prometheus = Prometheus(folder, [first.port])
            try:
                until(lambda: prometheus.value("up") == 1, "the first scrape")
                for _ in range(3):
                    assert a_round(first).headers["Hedgerow-Rejected"] == "0"
                total = "sum(hedgerow_tenant_rounds_total)"
                until(lambda: prometheus.value(total) == 3 * len(TENANTS), "the last regret record")
                yield prometheus, first, second
            finally:
                prometheus.process.kill()
                prometheus.process.wait()


@pytest.mark.slow
def test_prometheus_sees_what_was_sent(stack):
    prometheus, worker, _ = stack
    assert prometheus.value('hedgerow_events_total{status="answered"}') == 3 * len(TENANTS)
    assert prometheus.value('hedgerow_rejections_total{reason="invalid"}') == 3
    assert prometheus.value("sum(hedgerow_tenants)") == len(TENANTS)
    assert prometheus.value("count(hedgerow_lag_records == 0)") == 4
    assert {series["metric"]["tenant"] for series in prometheus.query("hedgerow_tenant_bound")} == TENANTS
    regret = worker.call("GET", "/v1/tenants/tenant-1").body["regret"]
    assert prometheus.value('hedgerow_tenant_regret{tenant="tenant-1"}') == regret
    run("promtool", "check", "metrics", input=worker.call("GET", "/metrics").body.decode())


@pytest.mark.slow
def test_the_metrics_need_a_key_and_the_scrapers_changes_nothing(stack):
    _, worker, _ = stack
    assert worker.call("GET", "/metrics", key="").status == 401
    assert worker.call("DELETE", "/v1/tenants/tenant-1", key=KEYS["HEDGEROW_METRICS_KEY"]).status == 403


@pytest.mark.slow
def test_every_grafana_query_returns_data(stack):
    prometheus, _, _ = stack
    for panel in GRAFANA["panels"]:
        for target in panel["targets"]:
            query = re.sub(r"\$(job|tenant)", ".+", target["expr"]).replace("$__rate_interval", "5m")
            until(lambda query=query: prometheus.query(query), f"data in {panel['title']}", timeout=10)
            labels = prometheus.query(query)[0]["metric"]
            assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= labels.keys()
    for variable in GRAFANA["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert label in prometheus.query(selector.replace("$job", ".+"))[0]["metric"]


@pytest.mark.slow
def test_every_rule_reads_series_that_exist_and_a_healthy_service_fires_none(stack):
    prometheus, _, _ = stack
    for rule in RULES:
        selectors = re.findall(r"\b(?:hedgerow_\w+|up\b)(?:{.*?})?", rule["expr"])
        assert selectors
        assert [selector for selector in selectors if not prometheus.query(selector)] == []
    [group] = prometheus.get("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    assert prometheus.query('ALERTS{alertstate="firing"}') == []


@pytest.mark.slow
def test_the_series_of_a_tenant_move_with_it(stack):
    _, first, second = stack

    def shared_out():
        a_round(first)
        here, there = tenants_with_series(first), tenants_with_series(second)
        return here and there and not here & there and here | there == TENANTS

    with second:
        until(shared_out, "each tenant's series to be on one worker", pause=0.5)


def test_the_alerts_fire_when_they_should():
    run("promtool", "test", "rules", DEPLOY / "prometheus/alerts.test.yml")


def test_each_alert_has_a_test_and_a_remedy():
    alerts = {rule["alert"] for rule in RULES if "alert" in rule}
    assert alerts == set(re.findall(r"alertname: (\w+)", (DEPLOY / "prometheus/alerts.test.yml").read_text()))
    assert alerts == set(re.findall(r"^\| `(Hedgerow\w+)`", (ROOT / "docs/operations.md").read_text(), re.M))
