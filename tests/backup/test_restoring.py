"""What a backup holds, what a restore refuses, and what is left when either is interrupted."""

import io
import lzma
import re
from itertools import count

import msgspec
import pytest

from hedgerow import register
from hedgerow.engine.backup import file, pieces, reading, requests, transfers
from hedgerow.engine.storage import store
from hedgerow.errors import DamagedStateError, InputError
from hedgerow.learners.draws import tenant_code
from hedgerow.runtime.backend import UnavailableError
from hedgerow.runtime.rocks import RocksStore
from tests.engine.formats.test_formats import assert_holds, read
from tests.engine.test_isolation import outcomes, stored_without_its_learner
from tests.engine.test_isolation import uninstall as uninstall
from tests.support.driving import DAY, HOUR, START, Driver, control, label, question
from tests.support.moving import Shards

ABOUT = {"series": "north", "target_time": START + HOUR}
BEFORE = [
    *(question(id) for id in range(80)),
    *(label(id) for id in (0, 1, "early")),
    question(0, {"a": 5}),
    control("configure", "held", settings={"label_hold": "1h"}),
    question(1, tenant="held"),
    label(1, 0, "held"),
    control("configure", "merged", id="once", settings={"experts": ["a", "b"], "advice_wait": "1h"}),
    question(1, {"a": 1}, "merged"),
    question(1, tenant="租户", **ABOUT),
    label(None, 3, "租户", **ABOUT | {"series": "south"}),
    {"tenant": "cache", "id": 1, "pages": [1, 2, 1, 3]},
]
AFTER = [
    *(question(id) for id in (0, 5, "early")),
    *(label(id) for id in range(40)),
    label(1, 1, "held", revision=1),
    control("configure", "merged", id="once", settings={"experts": ["c"]}),
    question(1, {"b": 0}, "merged"),
    label(None, 1, "租户", **ABOUT),
    question(2, tenant="租户", **ABOUT | {"series": "south"}),
    *({"tenant": "cache", "id": id, "pages": [3, 4, 1]} for id in (1, 2)),
]


class Interrupted(Exception):
    pass


def busy(count=1, **options):
    service = Shards(count, **options)
    service.send(*BEFORE)
    return service


def future_of(service):
    """All that it goes on to do."""
    service.wait(0)
    replies, rejections = service.send(*AFTER), service.of().engine.views.rejections("acme", bool, 9)["reasons"]
    service.wait(2 * DAY)
    return replies, rejections, service.records(), service.histories(), service.totals()


def at_request(number, action):
    counter = count()
    return lambda: next(counter) == number and action()


def interrupt():
    raise Interrupted


def half_restored(backup):
    """A service whose restore stopped just before its last step."""
    service = Shards()
    service.between = lambda: any(key[:1] == b"p" for key in service.entries()[0]) and interrupt()
    with pytest.raises(Interrupted):
        service.restore(backup)
    service.between = lambda: None
    return service


def refusal(service, backup, **options):
    before = service.entries()
    with pytest.raises(InputError) as caught:
        service.restore(backup, **options)
    service.wait(0)
    assert service.entries() == before
    return caught.value.reason, str(caught.value)


def rewritten(backup, change=lambda piece: piece, **header):
    """A backup with right checksums and other contents."""
    decoder, encoder = file.Decoder(io.BytesIO(backup)), file.Encoder()
    parts = [encoder.header(msgspec.structs.replace(decoder.header, **header))]
    for packed in decoder.pieces():
        parts.append(encoder.frame(file.PIECE, pieces.pack(change(pieces.unpack(packed, pieces.Piece)))))
    return b"".join([*parts, encoder.frame(file.END, b"{}")])


@pytest.fixture(scope="module")
def backup():
    return busy().backup()


@pytest.fixture(scope="module")
def expected():
    return future_of(busy())


def test_every_kind_of_state_comes_along(backup, expected):
    service = Shards(3)
    restored = service.restore(backup)
    assert (restored.tenants, restored.pending, restored.replaced, restored.kept) == (5, 80, 0, 0)
    assert service.of("cache").policies["cache"]["accesses"] == 4
    assert future_of(service) == expected
    assert outcomes(expected[0][-7:]) == [
        "held",
        "duplicate",
        "answered",
        "applied",
        "answered",
        "duplicate",
        "applied",
    ]


def test_every_key_of_the_store_is_copied_or_belongs_to_the_partition():
    """A new kind of key goes in ``OWNED`` or ``NAMED``, or else must be added here, and a backup taught of it."""
    listed = re.findall(r"(?m)^(\S(?:, \S)?)  ", store.__doc__)
    letters = {letter.encode() for entry in listed for letter in entry.split(", ")}
    assert letters - {*store.OWNED, *store.NAMED} == {letter.encode() for letter in "fayenikxplzouc+d!"}


def test_the_file_describes_itself(backup):
    first, second, _ = backup.split(b"\n", 2)
    header = msgspec.json.decode(second)
    assert first == b"hedgerow backup 1" and header["state_format"] == 2 and "MessagePack" in header["layout"]


def test_any_cut_or_changed_byte_is_noticed(backup):
    for place in [*range(0, len(backup), 7), *range(len(backup) - 60, len(backup))]:
        flipped = backup[:place] + bytes([backup[place] ^ 1 << place % 8]) + backup[place + 1 :]
        for spoilt in (backup[:place], flipped, backup[:place] + backup[place + 1 :]):
            with pytest.raises(InputError):
                file.verify(io.BytesIO(spoilt))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda backup: backup[:-1], "cut short"),
        (lambda backup: backup[:-80] + b"?" + backup[-79:], "checksum"),
        (lambda backup: backup + backup, "after its end"),
        (lambda backup: b"", "not one that"),
        (lzma.compress, "unpack it"),
        (lambda backup: backup.replace(b"backup 1", b"backup 2", 1), "later release"),
        (lambda backup: rewritten(backup, state_format=3), "later release"),
        (lambda backup: rewritten(backup, lambda _: pieces.Values([pieces.Value(b"a", b"")], {}, {})), "not know"),
        (
            lambda backup: rewritten(
                backup, lambda it: setattr(it, "bodies", b"") or it if hasattr(it, "bodies") else it
            ),
            "hold together",
        ),
    ],
)
def test_a_bad_file_is_refused_before_anything_changes(backup, spoil, cause):
    service = Shards()
    service.send(question("mine"))
    reason, detail = refusal(service, spoil(backup), force=True)
    assert reason == "invalid_state" and cause in detail


def test_replacing_tenants_needs_force_and_leaves_the_others_alone(backup, expected):
    service = busy(2)
    service.send(*AFTER, question("since"), label("unasked"), control("reset"), question(1, tenant="other"))
    reason, detail = refusal(service, backup)
    assert reason == "needs_force" and "'acme'" in detail and "other" not in detail
    assert service.restore(backup, force=True).replaced == 5
    assert service.of().engine.question("acme", "since") is None
    assert outcomes(service.send(label(1, 1, "other"), control("delete", "other"))) == ["applied"] * 2
    assert future_of(service) == expected
    assert not [key for entries in service.entries() for key in entries if key[:1] in b"plox"]


def test_one_tenant_can_be_brought_back(backup):
    service = busy()
    service.send(control("delete"), label(1, 1, "租户"))
    assert refusal(service, backup, scope=("acme", "akme"))[0] == "unknown_tenant"
    assert service.restore(backup, scope=("ac*",)).tenants == 1
    assert service.of().counts("rounds", "pending") == (2, 78) and service.records()["租户"]["rounds"] == 1


def test_a_second_restore_keeps_what_has_happened_since_and_brings_back_what_was_deleted(backup):
    service = Shards()
    service.restore(backup)
    service.send(label(9), control("delete", "held"))
    again = service.restore(backup)
    assert (again.tenants, again.kept) == (1, 4)
    assert service.of().counts("rounds") == (3,) and service.records()["held"]["held"] == 1


def test_too_many_tenants_are_refused(backup):
    assert refusal(Shards(limits={"tenants": 4}), backup)[0] == "limit"


@pytest.mark.slow
@pytest.mark.parametrize("force", [False, True])
def test_a_restore_that_is_interrupted_at_any_point_can_be_run_again(backup, expected, force):
    for number in count():
        service = busy(2) if force else Shards(2)
        service.between = at_request(number, interrupt)
        try:
            service.restore(backup, force=force)
            break
        except Interrupted:
            if number % 2:
                for driver in service.drivers:
                    driver.restart()
                    driver.step()
            service.restore(backup, force=force)
        assert future_of(service) == expected
    assert number > 10


@pytest.mark.slow
def test_a_restore_goes_on_by_itself_if_a_shard_starts_over(backup, expected):
    for number in range(16):
        service = Shards(2)
        service.between = at_request(number, service.drivers[number % 2].restart)
        assert service.restore(backup).tenants == 5
        assert future_of(service) == expected


def test_a_second_attempt_keeps_what_the_first_finishes_behind_its_back(backup):
    service = Shards()
    driver, query = service.of(), service.query

    async def losing_the_last_answer(asked):
        if isinstance(getattr(pieces.unpack(asked.body, requests.Request), "work", None), requests.Finish):
            driver.step(label(7))
            driver.engine.transfer(asked.body)
            service.query = query
            raise UnavailableError("no worker answered")
        return await query(asked)

    service.query = losing_the_last_answer
    service.restore(backup)
    assert driver.replies[0][0] == "applied" and driver.counts("rounds") == (3,) and service.totals() == (5, 79)


def test_events_wait_for_a_tenant_that_is_being_restored_and_others_go_on(backup):
    service = half_restored(backup)
    (driver,) = service.drivers
    driver.step(label(7), question(1, tenant="other"))
    assert list(driver.replies) == [1] and "not finished" in driver.health()["quarantined"]
    with pytest.raises(InputError, match="not finished"):
        service.backup()
    service.restore(backup)
    service.wait(0)
    assert (
        driver.replies[0][0] == "applied" and driver.counts("rounds") == (3,) and "quarantined" not in driver.health()
    )


@pytest.mark.parametrize("restarts", [False, True])
def test_the_tenants_of_an_abandoned_restore_are_quarantined_and_can_be_deleted(backup, monkeypatch, restarts):
    service = half_restored(backup)
    if restarts:
        service.of().restart()
    monkeypatch.setattr(transfers, "RESTORE_PATIENCE", 0)
    assert outcomes(service.send(label(7))) == ["quarantined"]
    service.send(*(control("delete", name) for name in service.records()))
    service.of().restart()
    service.wait(DAY)
    assert service.totals() == (0, 0) and {key[:1] for key in service.entries()[0]} == {b"a", b"f", b"y"}


def test_a_backup_shows_one_moment_whatever_happens_meanwhile(tmp_path, monkeypatch, expected):
    monkeypatch.setattr(reading, "PIECE_BYTES", 0)
    source, target, counter = busy(store=RocksStore(tmp_path)), Shards(), count()
    source.between = lambda: next(counter) == 2 and source.send(*AFTER, control("delete", "held"))
    target.restore(source.backup())
    assert next(counter) > 10 and "held" not in source.records()
    assert future_of(target) == expected
    source.between = at_request(3, source.of().restart)
    with pytest.raises(InputError, match="started over"):
        source.backup()


def test_a_snapshot_does_not_keep_a_closed_store_locked(tmp_path):
    first = RocksStore(tmp_path)
    first.write({b"a": b"1"})
    snapshot = first.snapshot()
    first.write({b"a": b"2", b"ab": b"3"})
    assert list(snapshot.scan(b"a")) == [(b"a", b"1")]
    first.close()
    assert RocksStore(tmp_path).get(b"a") == b"2"


def test_damage_that_is_no_one_tenants_fails_the_backup():
    service = busy()
    entries = service.of().store.entries
    entries[next(key for key in entries if key[:1] == b"p")] += b"!"
    with pytest.raises(DamagedStateError):
        service.backup()


def test_a_final_backup_waits_for_answers_and_fails_if_events_still_come(monkeypatch):
    monkeypatch.setattr("hedgerow.runtime.backups.DRAIN_POLL", 0)
    source, target = busy(), Shards(now=START + 2 * HOUR)
    source.between = at_request(5, lambda: source.wait(2 * HOUR))
    target.restore(source.backup(final=True))
    target.wait(DAY)
    assert source.of().predictions[-1]["tenant"] == "merged" and target.of().predictions == []
    source.between = at_request(4, lambda: source.send(label(9)))
    with pytest.raises(InputError, match="still arriving"):
        source.backup(final=True)


def test_deadlines_keep_their_times_unless_the_timeout_is_raised():
    source = Shards(defaults={"default_label": 0})
    source.send(question(1), question(2), control("configure", "slow", settings={"label_timeout": "9d"}))
    source.send(question(1, tenant="slow"))
    soon, late, raised = (Shards(now=START + age) for age in (HOUR, 2 * DAY, 2 * DAY))
    for target, timeout in ((soon, None), (late, None), (raised, 3 * DAY / 1000)):
        target.restore(source.backup(), label_timeout=timeout)
        target.wait(0)
    assert soon.of().engine.question("acme", "1")["until"] == START + DAY
    assert late.of().counts("pending", "defaulted") == (0, 2)
    assert outcomes(raised.send(label(1))) == ["held"]
    raised.wait(DAY + 1)
    assert raised.of().counts("rounds", "defaulted") == (2, 1) and raised.records()["slow"]["pending"] == 1


def test_a_tenant_whose_learner_is_missing_moves_whole(uninstall):
    driver, learner = stored_without_its_learner(uninstall)
    target = Shards(2)
    target.restore(Shards(drivers=[driver]).backup())
    assert outcomes(target.send(label(2, 1, "odd"), label(1))) == ["quarantined", "applied"]
    register("odd", learner)
    target.of("odd").restart()
    target.send(label(2, 1, "odd"))
    assert target.records()["odd"]["rounds"] == 2 and target.totals() == (2, 0)


@pytest.mark.parametrize("kind", [b"t" + tenant_code("acme").to_bytes(8), b"e"])
def test_a_damaged_tenant_stays_in_quarantine(kind):
    source, target = Shards(), Shards()
    source.send(question(1), question(1, {"c": 1}, "sound"))
    entries = source.of().store.entries
    entries[next(key for key in entries if key.startswith(kind) and b'"c"]' not in entries[key])] += b"!"
    target.restore(source.backup())
    replies = target.send(label(1), label(1, 1, "sound"), control("reset"), question(2))
    assert outcomes(replies) == ["quarantined", "applied", "applied", "answered"]


@pytest.mark.slow
def test_state_of_format_1_moves_without_being_rewritten_first():
    stored, driver = read(1), Driver()
    driver.store.write(dict(stored.entries))
    driver.restart()
    source, target = Shards(drivers=[driver], now=stored.now), Shards(3, stored.now)
    target.restore(source.backup())
    assert_holds(target.records(), stored.records)
    assert target.send(*stored.events) == source.send(*stored.events)
    assert (target.records(), target.totals()) == (source.records(), source.totals())


def test_schemas_may_have_other_numbers_in_the_two_services(backup, expected):
    driver = Driver()
    other = store.StateStore(driver.store)
    other.put(b"y\0\1", msgspec.msgpack.encode({"row": [["key", 16]], "ticket": b"{}"}))
    driver.store.write(other.take_changes())
    driver.restart()
    target = Shards(drivers=[driver])
    target.restore(backup)
    assert future_of(target) == expected


@pytest.mark.slow
def test_large_tenants_move_whole():
    names = [f"an expert with the long name {number}" for number in range(3000)]

    def events(start):
        yield from (question(id, dict.fromkeys(names, id % 3) | {"a": 0}) for id in range(start, start + 3))
        yield label(start // 3)
        for id in range(start, start + 3):
            yield {"tenant": "cache", "id": id, "pages": [page * (id + 1) % 50_000 for page in range(60_000)]}

    source, target = Shards(), Shards(2)
    source.send(*events(0))
    assert {key[1:2] for key in source.entries()[0] if key[:1] == b"+"} >= {b"m", b"t", b"g"}
    target.restore(source.backup())
    assert target.send(*events(3)) == source.send(*events(3))
    assert target.records() == source.records()
