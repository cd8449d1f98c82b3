"""What a worker makes of the folder and the changelog that it finds."""

import json
import resource
import shutil
import signal
import time

import pytest
from confluent_kafka import TopicPartition

from hedgerow.runtime.rocks import RocksStore
from tests.kafka.support import HEDGE, assert_answered_once, play, total
from tests.support.deployment import Deployment, until

pytestmark = pytest.mark.slow


def stored(worker):
    """Every entry of a stopped worker's databases."""
    entries = {}
    for path in sorted(worker.folder.rglob("*.db")):
        store = RocksStore(path)
        entries |= {(path.name, key): value for key, value in store.scan(b"")}
        store.close()
    return entries


def test_kill_mid_stream_with_and_without_the_folder_loses_and_repeats_nothing(site):
    site.configure('[defaults]\nlearner = "hedge"', session_timeout=2)
    worker, sent = site.worker().start(), 0
    for delete in (False, True):
        worker.ready()
        site.drain()
        worker.process.send_signal(signal.SIGSTOP)
        before = sum(site.ends("predictions").values())
        play(site, range(sent, sent := sent + 100_000))
        worker.process.send_signal(signal.SIGCONT)
        until(lambda before=before: sum(site.ends("predictions").values()) > before + 15_000, "work", pause=0.005)
        worker.kill()
        assert sum(site.ends("predictions").values()) < before + 100_000, "the kill came too late to prove anything"
        if delete:
            shutil.rmtree(worker.folder)
        worker.start()
    worker.ready()
    site.drain()
    assert_answered_once(site, range(sent))
    assert total(site) == sent


def test_sigterm_commits_and_pending_questions_expire_after_the_restart_and_free_their_storage(site):
    site.configure('[defaults]\nlearner = "hedge"\nlabel_timeout = "4s"\ndedupe_window = "1s"', session_timeout=60)
    worker = site.worker().start().ready()
    for id in range(100):
        site.send("questions", {"tenant": "acme", "id": id, "advice": {f"e{number}": 0.5 for number in range(50)}})
    site.flush()
    until(lambda: sum(site.ends("predictions").values()) >= 100, "answers", pause=0.01)
    assert worker.stop() == 0
    assert site.assignments() == []  # It has left the group, and did not wait to be dropped.
    assert site.lag(site.ends("questions")) == 0
    assert site.latest()["acme"]["pending"] == 100
    assert "Traceback" not in worker.log.read_text()
    before = sum(map(len, stored(worker).values()))
    worker.start().ready()
    until(lambda: site.latest()["acme"]["expired"] == 100, "expiry", pause=0.5)
    time.sleep(3)
    assert worker.stop() == 0
    assert sum(map(len, stored(worker).values())) < before / 4


def test_a_folder_from_another_service_or_older_than_the_changelogs_deletions_is_not_trusted(site, broker, tmp_path):
    retention = 8
    site.create("changelog", cleanup_policy="compact", delete_retention_ms=1000 * retention)
    worker = site.worker().start().ready()
    play(site, range(100))
    site.drain()
    worker.stop()
    outdated = time.monotonic() + retention
    with Deployment(broker, tmp_path / "other") as other:
        stranger = other.worker().start().ready()
        for id in range(50):  # Its changelog must be the longer, for the offsets alone to give nothing away.
            play(other, range(id * 40, id * 40 + 40))
        other.drain()
        stranger.stop()
        shutil.rmtree(stranger.folder / "kafka" / other.prefix)
        shutil.copytree(worker.folder / "kafka" / site.prefix, stranger.folder / "kafka" / other.prefix)
        stranger.start().ready()
        play(other, range(2000, 2020))
        other.drain()
        assert total(other) == 2020
        assert "belongs to another changelog" in stranger.log.read_text()
    until(lambda: time.monotonic() > outdated, "the folder to outlive the changelog's deletions")
    worker.start().ready()
    play(site, range(100, 120))
    site.drain()
    assert total(site) == 120
    assert "may have forgotten deletions" in worker.log.read_text()


@pytest.fixture
def used(site):
    """A service that has run, and its stopped worker."""
    site.configure(partitions=1)
    worker = site.worker().start().ready()
    play(site, range(10))
    site.drain()
    worker.stop()
    return worker


def refusal(worker, **options):
    worker.log.unlink()
    assert worker.start(**options).process.wait(120) == 1
    assert "Traceback" not in worker.log.read_text()
    return worker.log.read_text()


def test_a_full_disk_stops_the_worker_with_a_message_and_loses_nothing(site, used):
    used.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, 2**22))).ready()
    advice, sent = {f"e{number}": 0.5 for number in range(1000)}, 0
    while used.alive:
        assert sent < 50_000
        for id in range(sent, sent := sent + 500):
            site.send("questions", {"tenant": "wide", "id": id, "advice": advice})
        site.flush()
        until(lambda: not (used.alive and site.lag(site.ends("questions")) > 3000), "the worker")
    assert used.process.returncode == 1
    assert "File too large" in used.log.read_text() and "Traceback" not in used.log.read_text()
    used.start().ready()
    site.drain()
    assert site.latest()["wide"]["pending"] == sent == len(site.read("predictions")) - 10


def test_a_newer_format_in_the_changelog_is_refused_untouched(site, used):
    site.send("changelog", b"99", key=b"f", partition=0)
    site.flush()
    before = stored(used), site.ends("changelog")
    assert "format 99" in refusal(used)
    assert (stored(used), site.ends("changelog")) == before


def test_an_emptied_changelog_is_refused_rather_than_old_questions_answered_again(site, used):
    site.admin.delete_topics([site.topic("changelog")])[site.topic("changelog")].result()
    until(lambda: site.topic("changelog") not in site.admin.list_topics(timeout=30).topics, "the deletion")
    before = stored(used)
    assert "is empty, although this service has run" in refusal(used)
    assert stored(used) == before
    assert len(site.read("predictions")) == 10


def test_input_that_retention_deleted_unread_is_reported_and_the_rest_is_read(site, used):
    play(site, range(10, 30))
    for deletion in site.admin.delete_records([TopicPartition(site.topic("questions"), 0, 15)]).values():
        deletion.result()
    used.start().ready()
    site.drain()
    assert [json.loads(it.value())["id"] for it in site.records("predictions")][10:] == list(map(str, range(15, 30)))
    assert "were deleted unread" in used.log.read_text()


def test_many_shards_are_served_under_a_low_soft_limit_of_files_and_refused_under_a_hard_one(site):
    def limited(soft, hard):
        return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))

    site.configure(HEDGE, partitions=160)
    # A broker is slow to make partitions, and only the two internal topics need one for each shard.
    site.create("control", "questions", "labels", "accesses", "predictions", "regret", "policies", "rejected")
    worker = site.worker().start(preexec_fn=limited(1024, 2048)).ready()
    play(site, range(100))
    site.drain()
    assert (total(site), worker.stop()) == (100, 0)
    before = stored(worker)
    assert "160 shards need 1700 open files, and the limit is 1024" in refusal(worker, preexec_fn=limited(1024, 1024))
    assert stored(worker) == before
