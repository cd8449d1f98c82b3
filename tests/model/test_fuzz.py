"""Exports and saved predictors with something changed, and every checksum right, are refused or harmless."""

import base64
import json
import math
import random
import tracemalloc
import zlib
from contextlib import suppress

import numpy as np
import pytest

from hedgerow import InputError, Predictor
from hedgerow.learners import registry
from tests.support.conformance import perform, script, uses_of

FLOATS = [math.nan, math.inf, -math.inf, 1e308, -1e308, 1e160, 1e-320, 1e-160, -1.0, 0.0, 0.5, 3.0, 1e18]
INTEGERS = [-1, 0, 1, 2, 7, 255, 2**16, 2**27, 2**31 - 1, 2**32, 2**40, 2**62, -(2**63)]
OTHERS = [None, True, "", "f8", "O", [], [2**27, 2**27], [1] * 70, {}, [["x", "i1", []]], [["", "f8", [3]]], 1e308]


def change_words(data, dice):
    words = np.frombuffer(data).copy()
    at, way = dice.randrange(len(words)), dice.randrange(10)
    if way < 5:
        words[at] = dice.choice(FLOATS)
    elif way < 7:
        words.view(np.int64)[at] = dice.choice(INTEGERS)
    elif way < 8:
        words.view(np.int32)[2 * at + dice.randrange(2)] = dice.choice(INTEGERS[:9])
    elif way < 9:
        words.view(np.int64)[at] ^= 1 << dice.randrange(63)
    else:
        words = dice.choice([words[:at], np.append(words, 0.0), np.delete(words, at)])
    return words.tobytes()


def change_json(value, dice):
    """One member, at any depth, is replaced, repeated or removed."""
    key = dice.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if isinstance(value[key], dict | list) and value[key] and dice.random() < 0.8:
        change_json(value[key], dice)
    elif dice.random() < 0.3:
        del value[key]
    elif isinstance(value, list) and dice.random() < 0.3:
        value.insert(key, dice.choice(value))
    else:
        value[key] = dice.choice([*INTEGERS, *OTHERS])


def damage(saved, dice):
    parts, way = json.loads(saved), dice.random()
    snapshot, pending = parts["snapshot"], parts["pending"]
    if way < 0.2:
        settings = snapshot.pop("settings")  # They are checked as any settings are.
        change_json(parts, dice)
        snapshot["settings"] = settings
    elif way < 0.5 and pending:
        id = dice.choice(list(pending))
        pending[id] = base64.b64encode(change_words(base64.b64decode(pending[id]), dice)).decode()
    else:
        state = change_words(zlib.decompress(base64.b64decode(snapshot["state"])), dice)
        snapshot["state"] = base64.b64encode(zlib.compress(state)).decode()
    return json.dumps(parts).encode()


def fuzz(use, trials):
    dice, predictor = random.Random(str(use)), use.predictor()
    for step in script(use, dice, 24, patience=0.55):
        perform(predictor, step)
    if use.takes == "advice":
        predictor.retire("b")
    for id in range(100, 103):
        predictor.predict(id, **use.question(dice), weight=dice.choice([None, 2.0]))
    saved, later, opened = predictor.save(), script(use, dice, 20), 0
    for trial in range(trials):
        try:
            loaded = Predictor.load(damage(saved, random.Random(trial)))
        except InputError:
            continue
        opened += 1
        for id in list(loaded._pending):
            with suppress(InputError):  # A changed name of an option has no loss in the label.
                loaded.learn(id, **use.outcomes()[0])
        for id, question, outcome in later:
            answer = perform(loaded, (f"later{id}", question, outcome)) or {}
            numbers = [answer.get("prediction"), answer.get("probability"), *answer.get("probabilities", {}).values()]
            assert all(math.isfinite(x) for x in numbers if isinstance(x, float)), (str(use), trial)
        record = loaded.record()
        assert math.isfinite(record["loss"] + sum(record["weights"].values())), (str(use), trial)
    assert 0 < opened < trials


@pytest.mark.parametrize("name", registry.names())
def test_damage_is_refused_or_harmless(name):
    fuzz(uses_of(name)[0], 100)


@pytest.mark.slow
@pytest.mark.parametrize("name", registry.names())
def test_much_damage_to_every_use_is_refused_or_harmless(name):
    uses = uses_of(name)
    for use in uses:
        fuzz(use, max(200, 1500 // len(uses)))


@pytest.mark.slow
@pytest.mark.parametrize("task", ["number", "classes"])
def test_damage_takes_little_memory(task):
    use = next(use for use in uses_of("auto") if use.task == task)
    fuzz(use, 20)
    tracemalloc.start()
    try:
        fuzz(use, 200)
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


def test_a_state_that_unpacks_to_more_than_its_fields_is_refused_before_it_does():
    snapshot = Predictor().export()
    swollen = snapshot.model_copy(update={"state": base64.b64encode(zlib.compress(bytes(60_000_000))).decode()})
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="cannot be imported"):
            Predictor.from_snapshot(swollen)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
