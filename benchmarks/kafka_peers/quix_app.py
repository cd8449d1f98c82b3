"""Hedge as a Quix Streams user would write it: RocksDB state, exactly once, NumPy.

It joins labels to questions in either order. It does not deduplicate, expire, reject or report regret.
"""

import sys

import numpy as np
from quixstreams import Application

broker, prefix, folder, eta, commit_interval = sys.argv[1:]
ETA, INTERVAL = float(eta), float(commit_interval)


def learn(state, advice, label):
    losses = state.get("losses", {})
    for name, answer in advice.items():
        losses[name] = losses.get(name, 0.0) + (answer - label) ** 2
    state.set("losses", losses)
    state.set("rounds", state.get("rounds", 0) + 1)


def step(event, state):
    key = f"open:{event['id']}"
    waiting = state.get(key)
    if "label" in event:
        if waiting is None:
            state.set(key, event["label"])
        else:
            state.delete(key)
            learn(state, waiting, event["label"])
        return None
    advice, known = event["advice"], state.get("losses", {})
    losses = np.array([known.get(name, 0.0) for name in advice])
    weights = np.exp(-ETA * (losses - losses.min()))
    prediction = float(weights @ np.array(list(advice.values())) / weights.sum())
    answer = {"tenant": event["tenant"], "id": event["id"], "prediction": prediction, "rounds": state.get("rounds", 0)}
    if waiting is None:
        state.set(key, advice)
    else:
        state.delete(key)
        learn(state, advice, waiting)
    return answer


app = Application(
    broker_address=broker,
    consumer_group=prefix,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    commit_interval=INTERVAL,
    consumer_poll_timeout=min(1.0, INTERVAL),
    # librdkafka pauses for a second when its queue is full, and for half a second on a topic with nothing new.
    consumer_extra_config={"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": min(500, int(INTERVAL * 1000))},
    state_dir=folder,
    loglevel="WARNING",
)
questions, labels = (app.dataframe(app.topic(f"{prefix}.{name}")) for name in ("questions", "labels"))
answers = questions.concat(labels).apply(step, stateful=True).filter(lambda answer: answer is not None)
answers.to_topic(app.topic(f"{prefix}.predictions"))
app.run()
