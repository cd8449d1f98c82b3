"""A Faust app that has Hedgerow blend two models' scores of each payment, and learns from the verdicts.

    make broker
    hedgerow serve --broker 127.0.0.1:9092
    python examples/faust_app.py worker --without-web

It makes up its own payments, and prints how the trust moves to the better model. Ctrl-C stops it.
"""

import os
import random
import uuid

import faust

from hedgerow.faust import Topics

PREFIX = os.environ.get("HEDGEROW_PREFIX", "hedgerow")

app = faust.App(
    f"{PREFIX}-payments",
    broker=f"kafka://{os.environ.get('HEDGEROW_BROKER', '127.0.0.1:9092')}",
    topic_disable_leader=True,
)
hedgerow = Topics(app, PREFIX)


class Payment(faust.Record):
    id: str
    risk: float


payments = app.channel(value_type=Payment)  # Yours would be a topic.
verdicts: dict[str, bool] = {}  # And these would come days later.


@app.timer(0.02)
async def make_up_a_payment() -> None:
    payment = Payment(uuid.uuid4().hex, random.random() ** 3)
    verdicts[payment.id] = random.random() < payment.risk
    await payments.put(payment)


@app.agent(payments)
async def score(stream):
    async for payment in stream:
        await hedgerow.ask("payments", payment.id, {"gbm": payment.risk, "rules": random.random()})


@app.agent(hedgerow.predictions)
async def decide(stream):
    async for answer in stream.filter(lambda answer: answer.id in verdicts):
        if answer.prediction > 0.9:
            print(f"hold payment {answer.id}: its risk is {answer.prediction:.2f}")
        await hedgerow.label("payments", answer.id, verdicts.pop(answer.id))


@app.agent(hedgerow.regret)
async def watch(stream):
    async for record in stream:
        if record and record.tenant == "payments":
            print(f"after {record.rounds} labels, gbm has weight {record.weights['gbm']:.2f}")


if __name__ == "__main__":
    app.main()
