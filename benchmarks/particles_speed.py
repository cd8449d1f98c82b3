"""CPU time of the learner ``particle`` against the `particles` package, on one model with the same data.

python -m venv /tmp/peer && /tmp/peer/bin/pip install particles
python -m benchmarks.particles_speed /tmp/peer/bin/python
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from hedgerow import Predictor
from tests.support.drifting import drifting_stream

ROUNDS, DRIFT = 4000, 0.05


def ours(features, labels, **settings):
    """One call of ``predict`` and one of ``learn`` for each round, as a user's loop would make."""
    predictor, predictions = Predictor("particle", **settings), []
    questions = [{f"x{k}": value for k, value in enumerate(row)} for row in features.tolist()]
    predictor.predict("load the kernels", features=questions[0])
    start = time.process_time()
    for id, (question, label) in enumerate(zip(questions, labels.tolist(), strict=True)):
        predictions.append(predictor.predict(id, features=question))
        predictor.learn(id, label)
    return time.process_time() - start, predictions


def theirs(python, features, labels, kind, count):
    job = {"kind": kind, "count": count, "features": features.tolist(), "labels": labels.tolist(), "drift": DRIFT}
    script = Path(__file__).with_name("particles_peer.py")
    return json.loads(subprocess.check_output([python, script], input=json.dumps(job), text=True))


def main(python):
    print(f"{'features':>8}{'particles':>10}  {'filter':34}{'µs a round':>11}{'tracking error':>16}")
    for width in (1, 4, 16):
        features, labels, truth = drifting_stream(ROUNDS, width, DRIFT, outliers=0.05)
        for count in (64, 1000):
            results = {
                "Hedgerow, model given": ours(features, labels, particles=count, noise=1, drift=DRIFT, spread=1),
                "Hedgerow, model learned": ours(features, labels, particles=count),
            }
            for kind in ("mixture Kalman", "bootstrap"):
                results[f"particles package, {kind}"] = theirs(python, features, labels, kind, count)
            for name, (seconds, predictions) in results.items():
                error = np.mean((predictions - truth)[500:] ** 2)
                print(f"{width:8}{count:10}  {name:34}{1e6 * seconds / ROUNDS:11.1f}{error:16.3f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
