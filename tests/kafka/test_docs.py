"""docs/kafka.md, followed as it is written."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import trustme

from hedgerow.agent import declare
from hedgerow.errors import HedgerowError
from hedgerow.events.config import EngineConfig
from hedgerow.runtime.kafka.settings import PASSWORD_VARIABLE, KafkaSettings
from hedgerow.runtime.kafka.worker import KafkaWorker
from tests.support.broker import PASSWORD, USERNAME, local_broker, or_skip
from tests.support.deployment import Deployment, until

PAGE = (Path(__file__).parents[2] / "docs" / "kafka.md").read_text("utf-8")


def blocks(language, holding):
    return [block for block in re.findall(rf"```{language}\n(.*?)```", PAGE, re.S) if holding in block]


def test_every_setting_is_listed():
    assert [name for name in KafkaSettings.model_fields if f"`{name}`" not in PAGE] == []


@pytest.mark.skipif(not shutil.which("kcat"), reason="kcat is not installed")
def test_kcat_with_its_defaults_sends_events_and_reads_the_results(site):
    def run(script):
        script = script.replace("localhost:9092", site.broker).replace("hedgerow.", f"{site.prefix}.")
        printed = subprocess.run(["sh", "-ec", script], check=True, stdout=subprocess.PIPE, timeout=60).stdout
        return [json.loads(line) for line in printed.splitlines()]

    site.worker().start().ready()
    [sending], [reading] = blocks("sh", "kcat -P"), blocks("sh", "kcat -C")
    run(sending)
    site.drain()
    prediction, *_, regret = run(reading)
    assert prediction == json.loads(blocks("json", "prediction")[0])
    assert (regret["tenant"], regret["rounds"], regret["best_expert"]) == ("acme", 1, "gbm")


@pytest.fixture(scope="module")
def secured():
    with or_skip(), local_broker(secure=True) as node:
        yield node


@pytest.mark.kafka
def test_a_worker_runs_over_sasl_ssl_and_keeps_its_password_out_of_its_log(secured, tmp_path):
    with Deployment(secured.address, tmp_path) as site:
        [table] = blocks("toml", "SASL_SSL")
        table = table.replace("/etc/hedgerow/ca.pem", str(secured.ca_file)).replace("SCRAM-SHA-512", "PLAIN")
        (tmp_path / "settings.toml").write_text(f'{table}prefix = "{site.prefix}"\n')
        site.broker = secured.secure_address  # for the worker alone
        worker = site.worker()
        worker.arguments += ["--log-level", "debug"]
        worker.start(env=os.environ | {PASSWORD_VARIABLE: PASSWORD}).ready()
        status, answer = worker.request("POST", "/v1/questions", {"tenant": "acme", "id": 1, "advice": {"a": 0.25}})
        assert (status, answer["prediction"]) == (200, 0.25)
        site.send("labels", {"tenant": "acme", "id": 1, "label": 1})
        until(lambda: site.latest().get("acme", {}).get("rounds"), "the label")
        assert worker.stop() == 0
        assert PASSWORD not in worker.log.read_text()


@pytest.mark.kafka
async def test_a_wrong_password_certificate_or_protocol_is_named(secured, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    right = {"security_protocol": "SASL_SSL", "sasl_username": USERNAME, "sasl_password": PASSWORD}
    right |= {"ca_file": secured.ca_file}
    for settings, message in [
        (right | {"sasl_password": "guess"}, "cannot log in .*Invalid username or password"),
        (right | {"sasl_mechanism": "SCRAM-SHA-256"}, "cannot log in .*Mechanism"),
        (right | {"ca_file": tmp_path / "other.pem"}, "cannot log in .*certificate verify failed"),
        (right | {"ca_file": tmp_path / "absent.pem"}, "cannot load the certificates"),
        ({}, "that its listener speaks PLAINTEXT"),
    ]:
        kafka = KafkaSettings(connect_timeout=0, **settings)
        with pytest.raises(HedgerowError, match=message):
            async with KafkaWorker(declare, secured.secure_address, tmp_path, EngineConfig(), kafka):
                pass
