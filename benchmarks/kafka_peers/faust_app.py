"""Hedge as a Faust user would write it: an agent that takes one event at a time, and RocksDB tables.

It joins labels to questions in either order. It does not deduplicate, expire, reject or report regret, and it runs
at least once, which is Faust's default and its faster mode.
"""

import sys

import faust
import numpy as np

broker, prefix, folder, eta, _ = sys.argv[1:]
ETA = float(eta)

app = faust.App(
    prefix,
    broker=f"kafka://{broker}",
    store="rocksdb://",
    datadir=folder,
    topic_partitions=4,
    web_enabled=False,
    table_standby_replicas=0,
)
events = app.topic(f"{prefix}.questions", f"{prefix}.labels", key_serializer="raw")
predictions = app.topic(f"{prefix}.predictions", key_serializer="raw")
tenants, opened = app.Table("tenants"), app.Table("open")


def learn(tenant, advice, label):
    state = tenants.get(tenant) or {"losses": {}, "rounds": 0}
    for name, answer in advice.items():
        state["losses"][name] = state["losses"].get(name, 0.0) + (answer - label) ** 2
    state["rounds"] += 1
    tenants[tenant] = state


@app.agent(events)
async def hedge(stream):
    async for event in stream:
        tenant, key = event["tenant"], f"{event['tenant']}:{event['id']}"
        waiting = opened.get(key)
        if "advice" in event:
            advice, state = event["advice"], tenants.get(tenant) or {"losses": {}, "rounds": 0}
            losses = np.array([state["losses"].get(name, 0.0) for name in advice])
            weights = np.exp(-ETA * (losses - losses.min()))
            prediction = float(weights @ np.array(list(advice.values())) / weights.sum())
            answer = {"tenant": tenant, "id": event["id"], "prediction": prediction, "rounds": state["rounds"]}
            await predictions.send(key=tenant.encode(), value=answer)
        mine = event.get("advice", event.get("label"))
        if waiting is None:
            opened[key] = mine
        else:
            del opened[key]
            learn(tenant, *((mine, waiting) if "advice" in event else (waiting, mine)))


sys.argv[1:] = ["worker", "--without-web", "--loglevel", "error"]
app.main()
