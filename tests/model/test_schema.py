"""State is stored by name, so a later release of a learner opens it with no migration written by hand."""

import json
from dataclasses import replace

import numpy as np
import pytest

from hedgerow import InputError, Predictor
from hedgerow.errors import StateError
from hedgerow.jit import fields, kernel, record, rows
from hedgerow.learners import registry
from hedgerow.learners.draws import uniform
from hedgerow.learners.interface import Learner, Round, Shape
from hedgerow.model import plan, schema
from hedgerow.model.model import Model

STATE, EXPERT = record(bias=float, gone=float), record(loss=float)
LATER_STATE, LATER_EXPERT = record(step=float, bias=float), record(wins=int, floor=(float, 2), loss=float)


@kernel
def predict(r: Round) -> float:
    r.weights[:] = 1 / len(r.weights)
    return fields(r.state, STATE).bias + rows(r.experts, EXPERT)[1].loss


@kernel
def learn(r: Round, label: float, prediction: float) -> None:
    fields(r.state, STATE).bias += 1
    rows(r.experts, EXPERT)[1].loss += 100


@kernel
def predict_later(r: Round) -> float:
    r.weights[:] = 1 / len(r.weights)
    expert = rows(r.experts, LATER_EXPERT)[1]
    return fields(r.state, LATER_STATE).bias + expert.loss + expert.floor[1] + expert.wins


@kernel
def learn_later(r: Round, label: float, prediction: float) -> None:
    state = fields(r.state, LATER_STATE)
    state.bias += state.step


@kernel
def predict_at_random(r: Round) -> float:
    return predict(r) + uniform(r.seed, 1)


FIRST = Learner(predict=predict, learn=learn, shape=lambda _: Shape(state=STATE, expert=EXPERT))
LATER = Learner(
    predict=predict_later,
    learn=learn_later,
    shape=lambda _: Shape(state=LATER_STATE, expert=LATER_EXPERT, memo=record(note=float)),
    initial={"state.step": 10, "expert.floor": 0.5},
)
ADVICE = {"a": 0, "b": 1}


@pytest.fixture
def install(monkeypatch):
    def release(learner):
        monkeypatch.setitem(registry._registered, "growing", learner)
        plan._cached_plan.cache_clear()

    yield release
    plan._cached_plan.cache_clear()


@pytest.fixture
def first(install):
    """It predicts 202, and has a question pending."""
    install(FIRST)
    predictor = Predictor("growing")
    predictor.run([[0, 1]] * 2, [1, 1], "ab")
    assert predictor.predict("pending", ADVICE) == 202
    return predictor


def test_fields_come_go_and_move(first, install):
    install(LATER)
    predictor = Predictor.load(first.save())
    assert predictor.record() == first.record() and predictor.predict(1, ADVICE) == 202.5
    predictor.learn("pending", 1)
    assert predictor.predict(2, ADVICE) == 212.5
    assert Predictor("growing").predict(1, ADVICE) == 0.5
    stored = Model.load(predictor._model.plan, first._model.schema(), first._model.state)
    assert stored.report() == first._model.report() and stored.schema() == predictor._model.schema()


def test_upgrades_run_in_order_and_once(first, install):
    def halve(arrays):
        arrays["state.bias"] = arrays["state.bias"] / 2 + arrays["state.gone"]

    def count_wins(arrays):
        arrays["expert.wins"] = 1000 * (arrays["account.rounds"] + arrays["rounds"] + arrays["state.bias"])

    install(replace(LATER, upgrades=(halve,)))
    between = Predictor.load(first.save()).save()
    install(replace(LATER, upgrades=(halve, count_wins)))
    for saved in (first.save(), between):
        latest = Predictor.load(Predictor.load(saved).save())
        assert latest.predict(1, ADVICE) == 5201.5
    install(FIRST)
    with pytest.raises(InputError, match="later release"):
        Predictor.load(latest.save())


def test_a_plug_in_may_name_the_words_that_it_had_only_counted(install):
    install(replace(FIRST, shape=lambda _: Shape(state=2, expert=1)))
    predictor = Predictor("growing")
    predictor.run([[0, 1]], [1], "ab")
    install(FIRST)
    assert Predictor.load(predictor.save()).predict(1, ADVICE) == 101
    install(replace(FIRST, shape=lambda _: Shape(state=3, expert=1)))
    with pytest.raises(InputError, match="another length"):
        Predictor.load(predictor.save())


def test_the_models_own_fields_are_matched_by_name_too(first):
    model = first._model
    described = json.loads(model.schema())
    described["fields"]["ledger"].insert(0, ["forgotten", "f8", []])
    loaded = Model.load(model.plan, json.dumps(described).encode(), np.append(7.0, model.state))
    assert loaded.state.tobytes() == model.state.tobytes()
    for stored, state in [
        (model.schema(), model.state[:-1]),
        (json.dumps(described).encode(), model.state),
        (b"{", []),
    ]:
        with pytest.raises(StateError, match="does not fit"):
            Model.load(model.plan, stored, state)


def test_damage_to_a_plug_in_that_has_no_check_is_refused(first):
    first._model.memory().state[0] = np.inf
    with pytest.raises(InputError, match="impossible values"):
        Predictor.from_snapshot(first.export())


def test_a_ticket_is_matched_by_name(first):
    ticket, described = np.array(first._pending["pending"]), json.loads(schema.ticket_schema())
    described["head"].insert(0, ["forgotten", "f8", []])
    ticket[:5].view(schema.TICKET)["answer"] += 1
    upgraded = schema.upgrade_ticket(np.append(7.0, ticket), json.dumps(described).encode(), first._model, False)
    assert upgraded.tobytes() == first._pending["pending"].tobytes()


def test_tenants_set_alike_share_one_schema_and_their_columns():
    models = [Predictor(seed=seed)._model for seed in (1, 2)]
    for model in models:
        model.meet(["b", "a"], (), Predictor()._limits)
    assert models[0].schema() is models[1].schema() and json.loads(models[0].schema())["columns"] == ["a", "b"]
    assert models[0].columns_of(("b", "new")) is models[1].columns_of(("b", "new"))
    assert models[0].columns_of(("b", "new")).tolist() == [1, -1]


def test_a_table_gives_a_randomised_plug_in_the_draws_of_single_calls(install):
    install(replace(FIRST, predict=predict_at_random))
    single, answers = Predictor("growing"), []
    for id in range(5):
        answers.append(single.predict(id, ADVICE))
        single.learn(id, 1)
    assert Predictor("growing").run([[0, 1]] * 5, [1] * 5, "ab").tolist() == answers
    assert len({round(answer % 1, 6) for answer in answers}) == 5
