"""docs/kafka.md, followed as it is written."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest
import trustme

from hedgerow.agent import declare
from hedgerow.errors import HedgerowError
from hedgerow.events.config import EngineConfig
from hedgerow.runtime.kafka.security import PASSWORD_VARIABLE
from hedgerow.runtime.kafka.settings import KafkaSettings
from hedgerow.runtime.kafka.worker import KafkaWorker
from tests.support import manual
from tests.support.broker import PASSWORD, USERNAME, local_broker, or_skip
from tests.support.deployment import Deployment, until
from tests.support.programs import need

PAGE = (Path(__file__).parents[2] / "docs" / "kafka.md").read_text("utf-8")
REAL = Path(__file__).parents[3] / "shared" / "data" / "experts" / "electric_load.csv"


def blocks(language, holding):
    return [block for block in re.findall(rf"```{language}\n(.*?)```", PAGE, re.S) if holding in block]


def test_every_setting_is_listed():
    assert [name for name in KafkaSettings.model_fields if f"`{name}`" not in PAGE] == []


@pytest.mark.kafka
@pytest.mark.slow
@pytest.mark.parametrize("table", ["generated", "real"])
def test_the_commands_send_a_table_through_kafka_and_get_the_regret_record_of_replay(table, tmp_path, monkeypatch):
    need("kcat")
    if table == "real":
        if not REAL.exists():
            pytest.skip("the real sets of expert advice are not beside this checkout")
        [making] = blocks("sh", ">history.csv")
        (tmp_path / "docs").mkdir()
        (tmp_path / "docs" / "kafka.md").write_text(PAGE.replace(making, f"cp {shlex.quote(str(REAL))} history.csv\n"))
        monkeypatch.setattr(manual, "ROOT", tmp_path)
    with or_skip(), local_broker(quick=True) as node:
        printed = manual.follow("docs/kafka.md", tmp_path, node.address)
    served, replayed = (json.loads(line) for line in printed.splitlines() if line.startswith('{"tenant":"shop"'))
    assert served["rounds"] == len((tmp_path / "work" / "history.csv").read_text().splitlines()) - 1
    compared = [name for name in served if not name.endswith(("time", "delay"))]
    assert {"loss", "regret", "bound", "weights", "expert_losses"} <= set(compared)
    assert {name: served[name] for name in compared} == {name: replayed[name] for name in compared}


@pytest.fixture(scope="module")
def secured():
    with or_skip(), local_broker(secure=True) as node:
        yield node


@pytest.mark.kafka
@pytest.mark.slow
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
@pytest.mark.slow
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
