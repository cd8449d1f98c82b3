"""The plain server that a team might write: FastAPI, River's EWARegressor, and SQLite.

Like Hedgerow it syncs before it replies, and a repeated question or label counts once. Its handlers are async and its
models stay in memory, which is the faster way to write it. It commits each request alone or, with PEER_GROUPS set, all
those that have come since the last commit together.
"""

import asyncio
import json
import os
import sqlite3

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel
from river import base, ensemble

app = FastAPI()
db = sqlite3.connect(os.environ["PEER_DATABASE"], check_same_thread=False)
db.executescript("""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    CREATE TABLE IF NOT EXISTS pending (tenant, id, advice, prediction, PRIMARY KEY (tenant, id));
    CREATE TABLE IF NOT EXISTS tenants (tenant PRIMARY KEY, rounds, weights);
""")
models, group = {}, []
in_groups = bool(os.environ.get("PEER_GROUPS"))


class Question(BaseModel):
    tenant: str
    id: str
    advice: dict[str, float]


class Label(BaseModel):
    tenant: str
    id: str
    label: float


class Expert(base.Regressor):
    def __init__(self, name):
        self.name = name

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return x[self.name]


def model_of(tenant, advice):
    if tenant not in models:
        model = models[tenant] = ensemble.EWARegressor([Expert(name) for name in advice])
        stored = db.execute("SELECT weights FROM tenants WHERE tenant = ?", [tenant]).fetchone()
        model.weights = json.loads(stored[0]) if stored else [1 / len(advice)] * len(advice)
    return models[tenant]


async def commit():
    if not in_groups:
        return db.commit()
    loop = asyncio.get_running_loop()
    if not group:
        loop.call_soon(commit_group)  # The other requests that have arrived run before it.
    group.append(committed := loop.create_future())
    return await committed


def commit_group():
    db.commit()
    for committed in group:
        committed.set_result(None)
    group.clear()


@app.post("/v1/questions")
async def ask(question: Question):
    key = question.tenant, question.id
    prediction = model_of(question.tenant, question.advice).predict_one(question.advice)
    db.execute("INSERT OR IGNORE INTO pending VALUES (?, ?, ?, ?)", [*key, json.dumps(question.advice), prediction])
    await commit()
    return {"tenant": question.tenant, "id": question.id, "prediction": prediction}


@app.post("/v1/labels")
async def learn(label: Label):
    key = label.tenant, label.id
    found = db.execute("DELETE FROM pending WHERE tenant = ? AND id = ? RETURNING advice", key).fetchone()
    if found is None:
        raise HTTPException(404)
    advice = json.loads(found[0])
    model = model_of(label.tenant, advice)
    model.learn_one(advice, label.label)
    db.execute(
        "INSERT INTO tenants VALUES (?1, 1, ?2) ON CONFLICT DO UPDATE SET rounds = rounds + 1, weights = ?2",
        [label.tenant, json.dumps(model.weights)],
    )
    await commit()
    return {"tenant": label.tenant, "id": label.id, "status": "applied"}


@app.get("/v1/tenants/{tenant}")
async def show(tenant: str):
    stored = db.execute("SELECT rounds FROM tenants WHERE tenant = ?", [tenant]).fetchone()
    return {"rounds": stored[0] if stored else 0}
