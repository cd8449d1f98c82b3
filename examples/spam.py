"""Filter spam with Perceptron and Winnow, through a running service.

    hedgerow serve &
    python examples/spam.py

The mail is made up, from a seed. Each message is judged when it arrives, and its reader's verdict comes a day later.
Halfway through, the spammers start a campaign with new words. The example resets the tenants `spam-example-*`.
"""

import itertools
import random
import re
import uuid

import click

from hedgerow import HedgerowError
from hedgerow.client import Client

LEARNERS = ["perceptron", "winnow"]
DAYS = 20
WORK = "agenda minutes draft review budget deadline meeting release ticket lunch slides roadmap"
PRIZES = "winner prize claim lottery jackpot voucher congratulations exclusive bonus cash"
PHISHING = "verify suspended password wallet unlock unusual locked confirm billing expired"
SYLLABLES = ["ba", "ko", "mi", "ru", "te", "so", "la", "ni", "du", "pe", "gi", "vo"]
FILLER = ["".join(parts) for parts in itertools.product(SYLLABLES, repeat=3)]  # Words that tell nothing.


def write_message(rng: random.Random, day: int) -> tuple[str, bool]:
    """A message, and whether it is spam. Some borrow a word from the other side."""
    is_spam = rng.random() < 0.4
    campaign = PRIZES if day <= DAYS // 2 else PHISHING
    own, other = (campaign, WORK) if is_spam else (WORK, campaign)
    words = rng.sample(own.split(), 3) + rng.sample(other.split(), rng.random() < 0.3)
    words += [FILLER[int(len(FILLER) ** rng.random()) - 1] for _ in range(30)]
    rng.shuffle(words)
    return " ".join(words).capitalize() + ".", is_spam


def features_of(text: str) -> dict[str, float]:
    """Each word that is there, once. A word that is absent counts as 0."""
    return dict.fromkeys(re.findall(r"\w+", text.lower()), 1.0)


def filter_mail(client: Client, learner: str, daily: int) -> None:
    tenant, rng, verdicts = f"spam-example-{learner}", random.Random(0), []
    client.configure(tenant, learner=learner)
    client.reset(tenant)
    wrong_by_day = []
    for day in range(1, DAYS + 1):
        inbox = {uuid.uuid4().hex: write_message(rng, day) for _ in range(daily)}
        answers = client.ask_many({"tenant": tenant, "id": id, "features": features_of(inbox[id][0])} for id in inbox)
        wrong_by_day.append(sum(answer.prediction != inbox[answer.id][1] for answer in answers))
        client.label_many(verdicts)  # Yesterday's.
        verdicts = [{"tenant": tenant, "id": id, "label": is_spam} for id, (_, is_spam) in inbox.items()]
    client.label_many(verdicts)

    record = client.record(tenant).model_dump()
    print(f"{learner}: {record['mistakes']} mistakes in {record['rounds']} messages, with {record['features']} words")
    print(f"  had the verdicts come at once: {record['loss'] - record['delay_cost']:.0f}")
    print(f"  mistakes by day: {' '.join(map(str, wrong_by_day))}")
    spammiest = [word for word, weight in record["feature_weights"].items() if weight > 0]
    print(f"  spammiest words: {', '.join(spammiest[:6])}")


@click.command(help=__doc__)
@click.option("--url", default="http://127.0.0.1:8080", show_default=True, help="Where the service listens.")
@click.option("--daily", type=click.IntRange(1), default=200, show_default=True, help="Messages a day.")
def main(url: str, daily: int) -> None:
    try:
        with Client(url) as client:
            for learner in LEARNERS:
                filter_mail(client, learner, daily)
    except HedgerowError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
