"""A later release that adds fields opens today's state and backups with no migration of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hedgerow
from hedgerow.runtime.rocks import RocksStore
from tests.support.driving import DAY, Driver, label, question
from tests.support.moving import Shards

ADDITIONS = {
    "engine/head.py": ('    "delays",', '    "novelty",\n    "delays",'),
    "engine/storage/rows.py": ("    tenant=int,\n", "    novelty=int,\n    tenant=int,\n"),
    "model/layout.py": ("    mean=float,", "    novelty=float,\n    mean=float,"),
}
LATER = """
import json, sys
from pathlib import Path
from hedgerow.runtime.rocks import RocksStore
from tests.engine.formats.test_new_fields import go_on
from tests.support.driving import Driver
from tests.support.moving import Shards
restored = Shards()
restored.restore(Path(sys.argv[2]).read_bytes())
print(json.dumps([go_on(Driver(RocksStore(Path(sys.argv[1])))), go_on(restored.of())]))
"""


def asked(id):
    return question(id, {f"e{i}": (id * i) % 5 for i in range(16)})


def go_on(driver):
    replies = driver.send(asked(0), label(1, 2), label(2, 3), asked(9), asked(5), label(9, 1))
    driver.restart()
    driver.wait(2 * DAY)
    return [replies, driver.record(), driver.rejected]


@pytest.mark.slow
def test_fields_are_added_to_heads_rows_and_tickets(tmp_path):
    later = shutil.copytree(Path(hedgerow.__file__).parent, tmp_path / "later" / "hedgerow")
    for path, (old, new) in ADDITIONS.items():
        assert (later / path).read_text().count(old) == 1
        (later / path).write_text((later / path).read_text().replace(old, new))
    ours, theirs = Driver(), Driver(RocksStore(tmp_path / "state"))
    for event in (*map(asked, range(4)), label(0, 1), label(1, 2), label(5, 4), label(6, 0)):
        ours.send(event), theirs.send(event)
    theirs.store.close()
    (tmp_path / "backup").write_bytes(Shards(drivers=[ours]).backup())
    ours.offset, root = 0, Path(__file__).parents[3]
    environment = os.environ | {"PYTHONPATH": f"{later.parent}{os.pathsep}{root}"}
    printed = subprocess.check_output(
        [sys.executable, "-c", LATER, tmp_path / "state", tmp_path / "backup"], env=environment
    )
    assert json.loads(printed) == json.loads(json.dumps([go_on(ours)] * 2))
