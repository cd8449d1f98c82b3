"""Predictors saved in format 1 open whole, with their pending questions, and go on as they would have."""

import json
import lzma

import msgspec
import numpy as np
import pytest

from hedgerow import Predictor
from hedgerow.model import schema
from hedgerow.model.packing import read_answer
from hedgerow.model.waiting import Saved
from tests.model.format_1_streams import DELAY, END, FIXTURE, SAVED_AT, USES, play

STORED = json.loads(lzma.decompress(FIXTURE.read_bytes()))


def assert_holds(found, stored):
    """Later releases add fields, and another processor may round differently."""
    if isinstance(stored, dict | list):
        for key in stored if isinstance(stored, dict) else range(len(stored)):
            assert_holds(found[key], stored[key])
    else:
        assert found == (pytest.approx(stored, rel=1e-6, abs=1e-9) if isinstance(stored, float) else stored)


@pytest.mark.parametrize("use", USES)
def test_it_opens_and_goes_on(use):
    before, saved, after = STORED[use].values()
    predictor = Predictor.load(Predictor.load(saved.encode()).save())
    assert_holds(predictor.record(), before["record"])
    for id in json.loads(saved)["pending"]:
        assert_holds(predictor.answer(id), before["answers"][int(id)])
    assert_holds(play(predictor, use, SAVED_AT, END), after)


@pytest.mark.parametrize("use", ["auto", "particle", "classes", "choice"])
def test_a_ticket_is_upgraded_after_its_model_has_changed(use):
    saved = STORED[use]["saved"].encode()
    early, late = Predictor.load(saved), Predictor.load(saved)
    for predictor in (early, late):
        predictor.retire("a")
        predictor.configure("boa")
    old = msgspec.json.decode(saved, type=Saved).pending
    for id, words in old.items():
        late._pending[id] = schema.upgrade_ticket(np.frombuffer(words), schema.FORMAT_1_TICKET, late._model, False)
        answer = schema.upgrade_ticket(np.frombuffer(words), schema.FORMAT_1_TICKET, None, True)
        assert read_answer(answer) == STORED[use]["before"]["answers"][int(id)]
    assert len(old) == DELAY and play(late, use, SAVED_AT, END) == play(early, use, SAVED_AT, END)
