"""What a newcomer waits for: seconds by the clock with no kernel compiled yet, and again once they are cached.

    python -m benchmarks.first_run [--job replay] [--runs 3]

Each job is a process of its own, with the default learner. `serve` is timed until a question and its label have been
answered over HTTP. Figures are medians.
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from hedgerow.cli.output import print_table
from tests.support.server import Server

ROUND = """
from hedgerow import Predictor
predictor = Predictor()
predictor.predict("q1", {"gbm": 0.75, "rules": 0.25})
predictor.learn("q1", 1)
predictor.record()
"""


def run_python(cache, *arguments):
    start = time.monotonic()
    subprocess.run([sys.executable, *arguments], env=os.environ | cache, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - start


def replay(folder, cache):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(2000, 1)) + rng.normal(0, [1, 2, 3, 0], (2000, 4))
    np.savetxt(folder / "history.csv", table, delimiter=",", header="gbm,arima,rules,label", comments="")
    return run_python(cache, "-m", "hedgerow", "replay", folder / "history.csv")


def predictor(folder, cache):
    return run_python(cache, "-c", ROUND)


def serve(folder, cache):
    start, event = time.monotonic(), {"tenant": "acme", "id": "q1"}
    with Server(folder, env=cache) as server:
        assert server.call("POST", "/v1/questions", event | {"advice": {"gbm": 0.75, "rules": 0.25}}).status < 300
        assert server.call("POST", "/v1/labels", event | {"label": 1}).status < 300
        return time.monotonic() - start


JOBS = {job.__name__: job for job in (replay, predictor, serve)}


def first_and_second(job):
    with TemporaryDirectory() as kernels, TemporaryDirectory() as first, TemporaryDirectory() as second:
        return [job(Path(folder), {"NUMBA_CACHE_DIR": kernels}) for folder in (first, second)]


@click.command(help=__doc__)
@click.option("--job", "names", type=click.Choice(list(JOBS)), multiple=True, default=list(JOBS))
@click.option("--runs", type=click.IntRange(1), default=3)
def main(names, runs):
    times = {name: zip(*(first_and_second(JOBS[name]) for _ in range(runs)), strict=True) for name in names}
    rows = [(name, *(f"{statistics.median(each):.1f}" for each in both)) for name, both in times.items()]
    print_table(["job", "first", "second"], rows, "Seconds by the clock")


if __name__ == "__main__":
    main()
