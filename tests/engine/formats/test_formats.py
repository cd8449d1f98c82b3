"""What earlier releases stored still opens, whole, and goes on as it would have."""

import lzma
from pathlib import Path

import msgspec
import pytest

from hedgerow import Predictor
from hedgerow.events.settings import Snapshot
from hedgerow.runtime.rocks import RocksStore
from tests.engine.formats.write import Fixture
from tests.support.driving import Driver
from tests.support.moving import Shards


def assert_holds(found, stored):
    """Later releases may add fields, and another processor may round differently."""
    if isinstance(stored, dict):
        for name, value in stored.items():
            assert_holds(found[name], value)
    elif isinstance(stored, list | tuple):
        for pair in zip(found, stored, strict=True):
            assert_holds(*pair)
    else:
        assert found == (pytest.approx(stored, rel=1e-6, abs=1e-9) if isinstance(stored, float) else stored)


def read(format):
    return msgspec.json.decode(
        lzma.decompress(Path(__file__).with_name(f"{format}.json.xz").read_bytes()), type=Fixture
    )


@pytest.fixture(params=[1, pytest.param(2, marks=pytest.mark.slow)])
def stored(request):
    return read(request.param)


def test_stored_state_opens_and_goes_on(stored, tmp_path):
    store = RocksStore(tmp_path)
    store.write(dict(stored.entries))
    driver = Driver(store)
    driver.send(now=stored.now)
    assert_holds(driver.regret, stored.records)
    driver.send(*stored.events)
    assert_holds(driver.predictions, stored.predictions)
    if not stored.backup:  # The selector and LHD have been improved since format 1.
        cache = stored.final.pop("cache")
        del cache["expert_losses"]["LHD"]
        assert_holds(driver.regret["cache"], {field: cache[field] for field in ("rounds", "expert_losses")})
    assert_holds(driver.regret, stored.final)


@pytest.mark.slow
def test_a_stored_backup_is_restored_and_goes_on():
    stored = read(2)
    shards = Shards(3, stored.now)
    shards.restore(stored.backup)
    assert_holds(shards.records(), stored.records)
    shards.send(*stored.events)
    assert_holds(shards.records(), stored.final)


def test_exports_and_saved_predictors_open(stored):
    for name, export in stored.exports.items():
        record = Predictor.from_snapshot(Snapshot.model_validate(export), tenant=name).record()
        assert_holds(record, {field: stored.records[name][field] for field in ("rounds", "loss", "weights", "bound")})
    predictor = Predictor.load(stored.predictor)
    predictor.learn("pending", 1)
    assert predictor.record()["rounds"] == 1
