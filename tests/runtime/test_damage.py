"""An embedded service's folder is the only copy of its state, so damage to it is refused and never passed over."""

import random
import re
import shlex
import shutil
from contextlib import closing

import pytest
from click.testing import CliRunner

from hedgerow.cli import main
from hedgerow.errors import DamagedStateError
from hedgerow.runtime.rocks import SYNC_MARK, RocksStore
from hedgerow.runtime.wal import PADDING
from tests.support.server import Server
from tests.support.services import question

WRITES = 400


@pytest.fixture(scope="module")
def crashed(tmp_path_factory):
    """The files of a store that was never closed, so that all its writes are in the log alone."""
    folder = tmp_path_factory.mktemp("crashed")
    with closing(RocksStore(folder / "live")) as store:
        for number in range(WRITES):
            store.write({b"k%04d" % number: bytes([1 + number % 255]) * 200}, sync=True)
        return shutil.copytree(store.path, folder / "copy")


@pytest.fixture
def path(crashed, tmp_path):
    return shutil.copytree(crashed, tmp_path / "my data" / "embedded")


def log_of(path):
    return max(path.glob("*.log"))


def contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}


def flip(data, bit):
    return data[: bit // 8] + bytes([data[bit // 8] ^ 1 << bit % 8]) + data[bit // 8 + 1 :]


def record_size(log):
    return 7 + int.from_bytes(log[4:6], "little")


def keys(path):
    with closing(RocksStore(path)) as store:
        return [key for key, _ in store.scan(b"k")]


def refusal(path):
    before = contents(path)
    with pytest.raises(DamagedStateError) as refused:
        RocksStore(path)
    assert contents(path) == before
    return str(refused.value)


def test_a_flipped_bit_anywhere_in_the_log_is_refused(path):
    whole = log_of(path).read_bytes()
    size = record_size(whole)
    late_header = range(8 * (len(whole) - 3 * size), 8 * (len(whole) - 3 * size + 7))
    for bit in [*random.Random(1).sample(range(8 * len(whole)), 30), *late_header, 8 * len(whole) - 1]:
        log_of(path).write_bytes(flip(whole, bit))
        assert "hedgerow recover" in refusal(path)


@pytest.mark.parametrize("harm", [lambda data: data[:9000], lambda data: bytes(len(data)), lambda data: b""])
def test_a_log_that_has_lost_many_writes_is_refused(path, harm):
    log_of(path).write_bytes(harm(log_of(path).read_bytes()))
    assert "hedgerow recover" in refusal(path)


@pytest.mark.parametrize("pattern", ["*.log", "CURRENT", "MANIFEST-*"])
def test_a_missing_file_is_refused(path, pattern):
    max(path.glob(pattern)).unlink()
    assert "Put back a copy" in refusal(path)


def test_a_folder_with_no_sync_mark_is_checked_too(path):
    (path / SYNC_MARK).unlink()
    whole = log_of(path).read_bytes()
    log_of(path).write_bytes(flip(whole, 8000))
    assert "hedgerow recover" in refusal(path)
    log_of(path).write_bytes(whole[:-5])
    assert len(keys(path)) == WRITES - 1


@pytest.mark.parametrize(
    ("tear", "left"),
    [
        (lambda data: data[:-5], WRITES - 1),
        (lambda data: data + data[:100], WRITES),
        (lambda data: data + bytes(5000), WRITES),
        (lambda data: data + data[:100] + bytes(5000), WRITES),
    ],
)
def test_a_torn_tail_opens(path, tear, left):
    log_of(path).write_bytes(tear(log_of(path).read_bytes()))
    assert len(keys(path)) == len(keys(path)) == left


@pytest.fixture
def padded(tmp_path):
    """A crashed store that has written over zeros, with a few large writes among the small."""
    with closing(RocksStore(tmp_path / "live")) as store:
        for number in range(WRITES):
            store.write({b"k%04d" % number: b"\xff" * (90_000 if number % 100 == 50 else 4000)}, sync=True)
        return shutil.copytree(store.path, tmp_path / "copy")


def test_small_writes_go_over_zeros_and_outlast_a_crash(padded):
    log = log_of(padded).read_bytes()
    assert 0 < len(log) - len(log.rstrip(b"\0")) < PADDING
    assert bytes(100) not in log.rstrip(b"\0")
    assert len(keys(padded)) == len(keys(padded)) == WRITES


def test_a_crash_while_a_log_that_ends_in_zeros_is_being_flushed_loses_nothing(tmp_path):
    with closing(RocksStore(tmp_path / "live")) as store:
        for number in range(60):
            store.write({b"k%04d" % number: b"\xff" * 50_000}, sync=True)
            if number == 29:
                copy = shutil.copytree(store.path, tmp_path / "copy")
                store.db.flush()
        for file in (log_of(store.path), store.path / SYNC_MARK):
            shutil.copy(file, copy)
    assert [log.read_bytes()[-1000:] for log in copy.glob("*.log")] == [bytes(1000)] * 2
    assert len(keys(copy)) == 60


def test_damage_before_the_zeros_is_refused(padded):
    log = log_of(padded).read_bytes()
    end = len(log.rstrip(b"\0"))
    for harmed in (flip(log, 8 * end - 1), log[: end - 20_000] + bytes(len(log) - end + 20_000)):
        log_of(padded).write_bytes(harmed)
        assert "hedgerow recover" in refusal(padded)


@pytest.mark.parametrize("sectors", ["first", "last"])
def test_a_write_over_zeros_of_which_only_some_sectors_were_kept_opens(padded, sectors):
    log = log_of(padded).read_bytes()
    torn = log[:512] if sectors == "first" else bytes(512) + b"\5" * 512
    log_of(padded).write_bytes((log.rstrip(b"\0") + torn).ljust(len(log), b"\0"))
    assert len(keys(padded)) == WRITES


@pytest.mark.parametrize("bit", [8 * 6 + 2, 8 * 100], ids=["in a header", "in a value"])
def test_the_command_that_the_refusal_names_keeps_what_came_before_the_damage(path, bit):
    whole = log_of(path).read_bytes()
    log_of(path).write_bytes(flip(whole, 8 * 45 * record_size(whole) + bit))
    damaged = contents(path)
    command = shlex.split(re.search("`hedgerow (.*)`", refusal(path))[1])
    assert "last intact commit" in CliRunner().invoke(main, command).output
    assert keys(path) == [b"k%04d" % number for number in range(45)]
    assert [contents(kept) for kept in path.parent.glob("*-damaged-*")] == [damaged]
    assert "nothing was changed" in CliRunner().invoke(main, command).output


@pytest.mark.slow
def test_a_service_refuses_to_start_and_serves_after_recovery(tmp_path):
    with Server(tmp_path) as server:
        answers = [server.call("POST", "/v1/questions", question("acme", id, a=id)).body for id in range(100)]
        server.kill()
        log = log_of(server.data / "embedded")
        log.write_bytes(flip(log.read_bytes(), 4 * log.stat().st_size))
        with pytest.raises(AssertionError, match="Error: the write-ahead log"):
            server.start()
        assert CliRunner().invoke(main, ["recover", "--data", str(server.data)]).exit_code == 0
        server.start()
        assert 10 < server.call("GET", "/v1/tenants/acme").body["pending"] < 90
        assert [server.call("POST", "/v1/questions", question("acme", id, a=id)).body for id in range(100)] == answers
        assert server.call("GET", "/v1/tenants/acme").body["pending"] == 100
