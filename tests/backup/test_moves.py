"""A service that is backed up and restored, at any points of any stream, gives the outputs of one that never moved."""

import random
from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.engine.backup import reading
from hedgerow.engine.join import turns
from hedgerow.runtime import restores
from tests.engine.literal_join import CAP
from tests.engine.test_streams import everything, starts
from tests.support.driving import START
from tests.support.moving import Shards

WAITING = b"plowbrvqx"  # the keys of which none is left once every deadline has passed


def play(defaults, stream, dice=None, take_turns=False):
    """With ``dice`` it moves, to any number of shards, wherever the stream has a restart. Deferred events stay so."""
    options = {"defaults": defaults, "limits": {"pending": CAP}, "take_turns": take_turns}
    service, predictions, rejected, replies, published = Shards(**options), [], [], {}, {}

    def collect():
        for driver in service.drivers:
            predictions.extend(driver.predictions)
            rejected.extend(driver.rejected)
            replies.update(driver.replies)

    times = accumulate(gap for gap, _, _ in stream)
    for offset, (time, (_, event, then)) in enumerate(zip(times, stream, strict=True)):
        home = service.of(event["tenant"] if isinstance(event, dict) else "x")
        for driver in service.drivers:
            driver.offset = offset
            driver.step(*[event] * (driver is home), times=[START + time] * (driver is home), now=START + time)
        if dice and then == "restart":
            backup = service.backup()
            collect()
            service = Shards(dice.choice([1, 2, 3, 5]), START + time, **options)
            service.restore(backup)
    service.wait(0)
    midway, totals, histories = service.records(), service.totals(), service.histories()
    for driver in service.drivers:
        published |= {name: record for name, record in driver.regret.items() if record}
    assert {name: record | {"health": 0} for name, record in published.items()} == {
        name: record | {"health": 0} for name, record in midway.items()
    }
    service.wait(1000)
    collect()
    assert not [key for entries in service.entries() for key in entries if key[:1] in WAITING]
    predictions.sort(key=lambda prediction: prediction["tenant"])
    rejected.sort(key=lambda rejection: (rejection["offset"], rejection["time"], rejection["detail"]))
    return replies, (predictions, rejected, midway, totals, service.records(), service.totals(), histories)


def assert_moves_change_nothing(defaults, stream, seed, deferring):
    (expected_replies, expected), dice = play(defaults, stream), random.Random(seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "PIECE_BYTES", dice.choice([0, 2000, 2**19]))
        patch.setattr(restores, "STEP_BYTES", dice.choice([0, 2**21]))
        if deferring:
            patch.setattr(turns, "is_over", lambda *_: dice.random() < 0.6)
        replies, found = play(defaults, stream, dice, take_turns=deferring)
    if deferring:  # A point of a history counts expiries as far as they are swept, which deferring alone changes.
        found, expected = found[:-1], expected[:-1]
    for one, other in zip(found, expected, strict=True):
        assert one == other
    assert deferring or replies.keys() == expected_replies.keys()
    for offset, (status, body) in replies.items():
        time = {"time": 0} if "policy" in body else {}  # It is that of its batch.
        assert (status, body | time) == (expected_replies[offset][0], expected_replies[offset][1] | time)


cases = given(starts, everything, st.integers(0, 2**32), st.booleans())


@settings(max_examples=4)
@cases
def test_moves_change_nothing(defaults, stream, seed, deferring):
    assert_moves_change_nothing(defaults, stream, seed, deferring)


@pytest.mark.slow
@settings(max_examples=60)
@cases
def test_moves_change_nothing_in_many_more_streams(defaults, stream, seed, deferring):
    assert_moves_change_nothing(defaults, stream, seed, deferring)
