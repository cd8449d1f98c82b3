"""docs/kafka.md, followed as it is written."""

import json
import re
import shlex
from pathlib import Path

import pytest

from hedgerow.runtime.kafka.security import KafkaSecurity
from hedgerow.runtime.kafka.settings import KafkaSettings
from tests.support import manual
from tests.support.broker import local_broker, or_skip
from tests.support.programs import need

PAGE = (Path(__file__).parents[2] / "docs" / "kafka.md").read_text("utf-8")
REAL = Path(__file__).parents[3] / "shared" / "data" / "experts" / "electric_load.csv"


def blocks(language, holding):
    return [block for block in re.findall(rf"```{language}\n(.*?)```", PAGE, re.S) if holding in block]


def test_every_setting_is_listed():
    names = KafkaSettings.model_fields.keys() - KafkaSecurity.model_fields.keys()  # Those are in security.md.
    assert [name for name in names if f"`{name}`" not in PAGE] == []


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
