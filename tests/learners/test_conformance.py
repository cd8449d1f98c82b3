"""What every registered learner must do. A new learner, or an installed plugin, is found and tried by itself."""

import json
import math
import random
from dataclasses import replace

import numpy as np
import pytest

from hedgerow import InputError, Predictor
from hedgerow.engine.core import Engine
from hedgerow.engine.storage.store import MemoryStore
from hedgerow.events.batches import Inputs
from hedgerow.events.codec import decode_batch
from hedgerow.events.config import EngineConfig, Limits
from hedgerow.events.inputs import Kind, Label, Question
from hedgerow.jit import kernel
from hedgerow.learners import registry
from hedgerow.model import steps
from hedgerow.model.layout import scratch_room, ticket_room
from hedgerow.model.packing import pack_label
from hedgerow.model.snapshots import from_snapshot, to_snapshot
from tests.support.conformance import EXPERTS, every_use, main_uses, perform, script
from tests.support.referee import numbers_in

each_learner = pytest.mark.parametrize("name", registry.names())


def assert_sound(use, record):
    assert all(map(math.isfinite, numbers_in(record))), (use, record)
    if record["weights"]:
        assert min(record["weights"].values()) >= 0, use
        assert sum(record["weights"].values()) == pytest.approx(1), use


@each_learner
def test_state_survives_save_and_load_bit_for_bit(name):
    for use in main_uses(name):
        steady, reloaded = use.predictor(), use.predictor()
        for place, step in enumerate(script(use, random.Random(1), 40)):
            if place % 7 == 0:
                reloaded = Predictor.load(reloaded.save())
            assert perform(reloaded, step) == perform(steady, step), use
        assert reloaded.save() == steady.save(), use


@each_learner
def test_reading_the_record_changes_nothing(name):
    for use in main_uses(name):
        unread, read = use.predictor(), use.predictor()
        for step in script(use, random.Random(2), 20):
            read.record()
            assert perform(read, step) == perform(unread, step), use
        assert read.save() == unread.save(), use


def through_the_engine(use, events, batch, restart):
    store, config, predictions = MemoryStore(), EngineConfig(defaults=use.settings), []
    engine = Engine(store, config)
    for start in range(0, len(events), batch):
        kinds, values = zip(*events[start : start + batch], strict=True)
        result = engine.process(decode_batch(Inputs(kinds, values, [0] * len(kinds)), engine.config.limits), 0)
        assert not result.rejected, use
        store.write(result.changes)
        predictions += [json.loads(value) for _, value in result.predictions]
        engine = Engine(store, config) if restart else engine
    return predictions, engine.export("default")


@each_learner
def test_batching_changes_nothing(name):
    for use in main_uses(name):
        plot, predictor = script(use, random.Random(3), 30), use.predictor()
        answers = [
            {"tenant": "default", "id": step[0], **answer} for step in plot if (answer := perform(predictor, step))
        ]
        events = [
            (
                Kind.QUESTION if ask else Kind.LABEL,
                json.dumps({"tenant": "default", "id": id, **(ask or tell)}).encode(),
            )
            for id, ask, tell in plot
        ]
        for batch, restart in ((1, False), (11, True), (len(events), False)):
            predictions, snapshot = through_the_engine(use, events, batch, restart)
            assert predictions == answers, (use, batch)
            assert snapshot.state == predictor.export().state, (use, batch)


@each_learner
def test_a_table_gives_what_single_calls_give(name):
    rng = np.random.default_rng(4)
    table, labels = rng.random((30, len(EXPERTS))), rng.integers(0, 2, 30).tolist()
    table[:, 1:][rng.random((30, len(EXPERTS) - 1)) < 0.2] = math.nan
    table[0] = 0.25
    for use in (use for use in main_uses(name) if (use.task, use.takes) == ("number", "advice")):
        whole, single, predictions = use.predictor(), use.predictor(), []
        for now in range(33):
            if now < 30:
                predictions.append(single.predict(now, dict(zip(EXPERTS, table[now].tolist(), strict=True))))
            if now >= 3:
                single.learn(now - 3, labels[now - 3])
        assert whole.run(table, labels, EXPERTS, delay=3).tolist() == predictions, use
        assert whole.save() == single.save(), use


@each_learner
def test_experts_join_sleep_and_leave_in_any_key_order(name):
    for use in every_use(name):
        forwards, backwards, asked, rounds = use.predictor(), use.predictor(), {}, dict.fromkeys(EXPERTS, 0)
        for id, question, outcome in script(use, random.Random(5), 30):
            respelt = question
            if question and use.takes != "instance":
                asked[id] = question[use.takes]
                absent = None if use.takes == "advice" else 0.0
                respelt = question | {use.takes: {name: asked[id].get(name, absent) for name in reversed(EXPERTS)}}
                respelt |= (
                    {"features": dict(reversed(question["features"].items()))} if "context" in use.switches else {}
                )
            before = forwards.record()["expert_losses"]
            assert perform(forwards, (id, question, outcome)) == perform(backwards, (id, respelt, outcome)), use
            record = forwards.record()
            assert_sound(use, record)
            if outcome and use.takes == "advice":
                assert all(record["expert_losses"][name] == before[name] for name in before.keys() - asked[id]), use
                rounds |= {name: rounds[name] + 1 for name in asked[id]}
        assert use.takes != "advice" or (all(rounds.values()) and list(record["weights"]) == EXPERTS), use


@each_learner
def test_a_refused_event_changes_nothing(name):
    for use in main_uses(name):
        predictor = use.predictor()
        for step in script(use, random.Random(6), 10):
            perform(predictor, step)
        predictor.predict("last", **use.question(random.Random(6)))
        saved = predictor.save()
        for attempt in (
            lambda p: p.learn("last", math.nan),
            lambda p: p.learn("last", 1e308),
            lambda p: p.predict("new", {"a": math.inf}, features={"a": math.inf}),
            lambda p: p.predict("new", {}),
        ):
            with pytest.raises(InputError):
                attempt(predictor)
                pytest.fail(f"{use} took it")
            assert predictor.save() == saved, use


@kernel
def repeat(plan, state, questions, outcomes, ticket, scratch, rounds):
    """Play the packed questions and outcomes over and over, and count what is refused or not finite."""
    faults = 0
    for now in range(rounds):
        faults += steps.ask(plan, state, questions[now % len(questions)], 1.0, ticket, scratch, 0, now) < 0
        faults += not math.isfinite(ticket[0])
        if len(outcomes):
            faults += steps.tell(plan, state, ticket, outcomes[now % len(outcomes)], scratch, 0, now) != 0
    return faults


@pytest.mark.slow
@each_learner
def test_weights_stay_finite_over_a_million_rounds(name):
    """One expert is always right and one always wrong, which drives raw weights to 0. Then the two change places."""
    use, rng, limits = every_use(name)[0], random.Random(7), Limits()
    use = replace(use, horizon=use.horizon and 10**6)
    model = from_snapshot(use.predictor().export(), limits)
    truths, questions = [rng.randrange(2) for _ in range(997)], []
    for truth in truths:
        question = use.question(rng, EXPERTS[:3])
        if use.takes == "instance":
            question["instance"] = 0.5 * truth + 0.1 * rng.random()
        elif use.task == "number":
            question[use.takes] = {"a": truth + 1e-9 * (1 - 2 * truth), "b": 1 - truth * (1 - 1e-9), "c": rng.random()}
        questions.append(model.pack(Question(tenant="t", id="q", **question), limits))
    packed = [np.frombuffer(inputs) for inputs in questions]
    packed = np.array([inputs for inputs in packed if len(inputs) == len(packed[0])])
    plan, state = model.plan.words, model.state
    ticket, scratch = np.empty(ticket_room(plan, state, packed.shape[1])), np.empty(scratch_room(plan, state))
    for swapped in (0, 1):
        labels = [pack_label(Label(tenant="t", id="q", **use.outcomes()[truth ^ swapped])) for truth in truths]
        outcomes = np.array([np.frombuffer(label) for label in labels])[: len(labels) * use.entry.labelled]
        assert repeat(plan, state, packed, outcomes, ticket, scratch, 500_000) == 0
        assert_sound(use, model.report())
    assert Predictor.from_snapshot(to_snapshot(model)).record()["rounds"] == 10**6
