"""How soon a worker answers again, from the assignment of its shards to its first prediction on the last of them.

python -m benchmarks.kafka_restore
"""

import json
import shutil
import signal
from datetime import datetime

import click

from benchmarks.kafka_load import Stream, load, settings, site_on
from hedgerow.cli.output import print_table
from tests.support.broker import any_broker

STOPS = {
    "SIGTERM, with its folder": (signal.SIGTERM, False),
    "kill -9, with its folder": (signal.SIGKILL, False),
    "folder deleted": (signal.SIGTERM, True),
}


def restart(site, worker, stream):
    """Seconds from assignment to answers."""
    load(site, stream.events(200, labelled=False))
    ends = site.ends("predictions")
    worker.log.unlink()
    worker.start().ready()
    site.drain()
    lines = (json.loads(line) for line in worker.log.read_text().splitlines() if "assigned shards" in line)
    assigned = datetime.fromisoformat(next(lines)["time"]).timestamp()
    first = {}
    for record in site.records("predictions", ends):
        first.setdefault(record.partition(), record.timestamp()[1] / 1000)
    assert len(first) == len(ends)
    assert sum(record["pending"] for record in site.latest().values()) == stream.asked
    return max(first.values()) - assigned


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--pending", default=1_000_000)
@click.option("--learner", default="hedge")
def main(pending, learner):
    with any_broker() as broker, site_on(broker) as site:
        site.configure(settings(learner))
        worker, stream, lines = site.worker().start().ready(), Stream(), []
        for name, (how, delete) in STOPS.items():
            # Fresh work each time, so that a kill has unsaved writes to lose.
            load(site, stream.events(pending // 10 if lines else pending, labelled=False))
            site.drain(600)
            worker.stop(how)
            if delete:
                shutil.rmtree(worker.folder)
            seconds = restart(site, worker, stream)
            lines.append([name, stream.asked, round(seconds, 2)])
    print_table(["after", "pending questions", "seconds"], lines)


if __name__ == "__main__":
    main()
