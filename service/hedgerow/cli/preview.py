"""``hedgerow preview``."""

import asyncio
from pathlib import Path
from typing import Any

import click
import msgspec

from hedgerow.cli.options import FILE
from hedgerow.cli.output import json_option, print_json, printable
from hedgerow.cli.serve import ServiceConfig
from hedgerow.errors import HedgerowError
from hedgerow.events.base import explained
from hedgerow.events.config import read_toml
from hedgerow.runtime.kafka.foreign.preview import preview


@click.command()
@click.argument("topics", metavar="[TOPIC]...", nargs=-1)
@click.option("--broker", metavar="HOST:PORT", required=True, envvar="HEDGEROW_SERVE_BROKER", help="A Kafka broker.")
@click.option("--config", type=FILE, envvar="HEDGEROW_SERVE_CONFIG", help="The settings file that `serve` gets.")
@click.option("-n", "--records", "count", type=click.IntRange(1, 10_000), default=5, help="How many of each topic.")
@json_option
def command(topics: tuple[str, ...], broker: str, config: Path | None, count: int, as_json: bool) -> None:
    """Show how the latest records of each TOPIC would be read, by default of all in [[kafka.inputs]].

    Nothing is consumed, created or written. The status is 1 if a record would be rejected.
    """
    with explained():
        settings = ServiceConfig.model_validate(read_toml(config) if config else {})
    if not (topics := tuple(dict.fromkeys(topics or settings.kafka.inputs_by_topic()))):
        raise HedgerowError("name a topic, or give --config with [[kafka.inputs]]")
    shown = asyncio.run(preview(broker, settings.kafka, settings.limits, topics, count))
    for topic, records in shown.items():
        if not records:
            click.echo(f"{topic} has no records.", err=as_json)
        for record in records:
            print_json(record) if as_json else _print(record)
    if rejected := sum(record["outcome"] == "rejected" for records in shown.values() for record in records):
        raise HedgerowError(f"{rejected} of these records would be rejected")


def _print(record: dict[str, Any]) -> None:
    click.echo(f"{record['topic']}, partition {record['partition']}, offset {record['offset']}")
    lines = {name: record[name] for name in ("key", "headers", "value") if record.get(name) not in (None, {})}
    texts = {name: msgspec.json.encode(value).decode() for name, value in lines.items()}
    if "undecoded" in record and record["outcome"] != "rejected":
        texts["undecoded"] = record["undecoded"]
    texts[record["outcome"]] = record.get("detail") or msgspec.json.encode(record["event"]).decode()
    for name, text in texts.items():
        click.echo(f"  {name:<9} {printable(text[:2000])}{'...' * (len(text) > 2000)}")
