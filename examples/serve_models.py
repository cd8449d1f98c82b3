"""Serve three River classifiers as experts, through a running service.

    pip install river
    hedgerow serve &
    python examples/serve_models.py

Each model gives its chance that a web page is phishing, on the 1,250 pages that ship with River. Hedgerow answers at
once with a blend. The verdict on a page comes 25 pages later, and goes to Hedgerow and to the models, which keep
learning too. The example resets the tenant `models-example`.
"""

import uuid
from collections import deque

import click
from river import datasets, linear_model, naive_bayes, preprocessing, tree

from hedgerow import HedgerowError
from hedgerow.client import Client

TENANT = "models-example"
DELAY = 25


def serve(client: Client) -> None:
    models = {
        "logistic": preprocessing.StandardScaler() | linear_model.LogisticRegression(),
        "bayes": naive_bayes.GaussianNB(),
        "tree": tree.HoeffdingTreeClassifier(),
    }
    client.configure(TENANT, loss="square")
    client.reset(TENANT)
    unjudged = deque()

    def judge_oldest() -> None:
        id, page, is_phishing = unjudged.popleft()
        client.label(TENANT, id, is_phishing)
        for model in models.values():
            model.learn_one(page, is_phishing)

    for page, is_phishing in datasets.Phishing():
        id = uuid.uuid4().hex
        # A model that has not yet seen a phishing page gives None, and so skips the round.
        advice = {name: model.predict_proba_one(page).get(True) for name, model in models.items()}
        client.ask(TENANT, id, advice)  # Its `.prediction` is what an application would act on.
        unjudged.append((id, page, is_phishing))
        if len(unjudged) > DELAY:
            judge_oldest()
    while unjudged:
        judge_oldest()


@click.command(help=__doc__)
@click.option("--url", default="http://127.0.0.1:8080", help="The service.")
def main(url: str) -> None:
    try:
        with Client(url, patience=5) as client:
            serve(client)
            record = client.record(TENANT)
    except HedgerowError as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"{'':10}{'total square loss':>18}{'final weight':>14}")
    for name, loss in record.expert_losses.items():
        click.echo(f"{name:10}{loss:18.1f}{record.weights[name]:14.2f}")
    click.echo(f"{'Hedgerow':10}{record.loss:18.1f}")
    click.echo(f"After {record.rounds} pages its regret against {record.best_expert} is {record.regret:.1f}.")


if __name__ == "__main__":
    main()
