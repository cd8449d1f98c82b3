"""The chart, as Helm renders it. No cluster is used."""

import json
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

from tests.support.programs import run
from tests.support.server import Server

DEPLOY = Path(__file__).parents[2] / "deploy"
CHART = DEPLOY / "helm/hedgerow"
LEAST = {"image": {"repository": "registry.example/hedgerow"}, "existingSecret": "keys", "broker": "kafka:9092"}
MONITORED = {"monitoring": {"enabled": True, "grafana": True, "labels": {"release": "prometheus"}}}


def helm(*arguments, check=True, **values):
    return run("helm", *arguments, "--values", "-", input=json.dumps(LEAST | values), check=check)


def render(chart=CHART, **values):
    """The objects, by kind and name."""
    objects = filter(None, yaml.safe_load_all(helm("template", "hedgerow", chart, **values).stdout))
    return {(it["kind"], it["metadata"]["name"]): it for it in objects}


def pod(objects):
    return objects["StatefulSet", "hedgerow"]["spec"]["template"]


@pytest.mark.parametrize("values", [{}, MONITORED, {"broker": "", "embedded": True}])
def test_it_passes_lint(values):
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, **values).stdout


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"broker": ""}, "either broker"),
        ({"embedded": True}, "either broker"),
        ({"existingSecret": ""}, "existingSecret"),
        ({"image": {"repository": ""}}, "image.repository"),
        ({"replica": 3}, "replica"),
        ({"settings": "[http"}, "not TOML"),
    ],
)
def test_a_missing_or_misspelt_value_is_named(values, named):
    refused = helm("template", CHART, check=False, **values)
    assert refused.returncode != 0
    assert named in refused.stderr


def test_workers_have_a_volume_each_and_no_privileges():
    objects = render(
        replicas=3, serviceAccountName="msk", extraVolumes=[{"name": "ca", "secret": {"secretName": "ca"}}]
    )
    spec, template = objects["StatefulSet", "hedgerow"]["spec"], pod(objects)
    [container], [claim] = template["spec"]["containers"], spec["volumeClaimTemplates"]
    assert (spec["replicas"], container["args"][-1]) == (3, "--broker=kafka:9092")
    assert container["image"] == f"registry.example/hedgerow:{version('hedgerow')}"
    assert {"name": claim["metadata"]["name"], "mountPath": "/data"} in container["volumeMounts"]
    assert [volume["name"] for volume in template["spec"]["volumes"]] == ["tmp", "settings", "ca"]
    assert template["spec"]["securityContext"]["runAsNonRoot"]
    assert template["spec"]["serviceAccountName"] == "msk"
    assert container["securityContext"]["readOnlyRootFilesystem"]
    for name in ("hedgerow", spec["serviceName"]):
        assert objects["Service", name]["spec"]["selector"].items() <= template["metadata"]["labels"].items()


def test_embedded_is_one_pod():
    assert render(broker="", embedded=True, replicas=5)["StatefulSet", "hedgerow"]["spec"]["replicas"] == 1


def test_new_settings_restart_the_pods_and_the_probes_follow_https():
    plain, secure = pod(render()), pod(render(settings='[http]\ncert_file = "/tls/tls.pem"'))
    assert plain["metadata"]["annotations"] != secure["metadata"]["annotations"]
    schemes = [it["spec"]["containers"][0]["readinessProbe"]["httpGet"]["scheme"] for it in (plain, secure)]
    assert schemes == ["HTTP", "HTTPS"]


def test_the_packaged_chart_carries_the_alerts_and_the_grafana_dashboard(tmp_path):
    run("helm", "package", CHART, "--destination", tmp_path)
    objects = render(*tmp_path.glob("*.tgz"), **MONITORED)
    rules = objects["PrometheusRule", "hedgerow"]
    assert rules["spec"] == yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())
    assert rules["metadata"]["labels"]["release"] == "prometheus"
    shipped = objects["ConfigMap", "hedgerow-grafana"]["data"]["hedgerow.json"]
    assert shipped == (DEPLOY / "grafana/hedgerow.json").read_text()


def test_a_server_runs_on_the_rendered_settings_and_answers_the_probes_and_the_scrape(tmp_path):
    objects = render(broker="", embedded=True, settings='[defaults]\nlabel_timeout = "2h"', **MONITORED)
    settings = objects["ConfigMap", "hedgerow"]["data"]["settings.toml"]
    assert tomllib.loads(settings)["defaults"] == {"label_timeout": "2h"}
    secret = {"HEDGEROW_ADMIN_KEY": "a" * 16, "HEDGEROW_METRICS_KEY": "m" * 16}
    [container] = pod(objects)["spec"]["containers"]
    [endpoint] = objects["PodMonitor", "hedgerow"]["spec"]["podMetricsEndpoints"]
    with Server(tmp_path, config=settings, env=secret) as server:
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            assert server.call("GET", container[probe]["httpGet"]["path"], headers={"Host": "pod:8080"}).status == 200
        assert server.call("GET", "/metrics", key=secret[endpoint["authorization"]["credentials"]["key"]]).status == 200
