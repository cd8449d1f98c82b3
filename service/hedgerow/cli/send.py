"""``hedgerow send``."""

import logging
import os
import ssl
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import click
import msgspec

from hedgerow.cli.options import FILE, OUTPUT, force_option, reading_options, settings_options
from hedgerow.cli.output import json_option, print_json, progress
from hedgerow.cli.replay import check_outputs, rejected_option, rejections_of, strict_option, warn
from hedgerow.client.http import LOCAL, Client
from hedgerow.client.transport import KEY_VARIABLE
from hedgerow.errors import InputError
from hedgerow.events.base import explained
from hedgerow.events.config import read_engine_config, read_toml
from hedgerow.events.inputs import TOPICS, Kind
from hedgerow.events.settings import TenantSettings
from hedgerow.model.plan import plan_for
from hedgerow.replay.batches import Reading
from hedgerow.replay.exports import prediction_columns, records_to
from hedgerow.replay.health import health_notes
from hedgerow.replay.sending import mark_of, parcels
from hedgerow.replay.sources import as_file, open_source
from hedgerow.tables.notes import lookalikes

PATIENCE = 30.0
CHECKED = 100  # tenants, whose health is shown at the end


@click.command()
@click.option("--url", help=f"The service's HTTP API.  [default: $HEDGEROW_URL, or {LOCAL}]")
@click.option("--key-file", type=FILE, help=f"Holds the API key.  [default: ${KEY_VARIABLE}]")
@click.option("--ca-file", type=FILE, help="With an https URL: the authorities to trust, and not the system's.")
@click.option("--broker", metavar="HOST:PORT", help="Write to Kafka, and not to the HTTP API.")
@click.option("--prefix", help="Starts the name of every topic, in place of kafka.prefix.")
@click.option("--config", type=FILE, help="The service's settings file, for its [kafka] table with TLS and SASL.")
@reading_options
@settings_options
@force_option
@click.option("--predictions", metavar="OUT", type=OUTPUT, help="Over HTTP: write the predictions, as replay does.")
@rejected_option
@strict_option
@json_option
def command(
    file: Path,
    reading: dict[str, Any],
    settings: dict[str, Any],
    force: bool,
    url: str | None,
    key_file: Path | None,
    ca_file: Path | None,
    broker: str | None,
    prefix: str | None,
    config: Path | None,
    predictions: Path | None,
    rejected: Path | None,
    strict: bool,
    as_json: bool,
) -> None:
    """Feed a file to a running service, in the order in which `replay` runs it.

    Sending it again within the tenant's dedupe_window counts nothing twice. Settings given here configure each tenant
    first, which keeps its pending questions. A change that must discard something is refused without --force.
    """
    if broker and (url or key_file or ca_file or predictions):
        raise click.UsageError("--url, --key-file, --ca-file and --predictions are for HTTP, and --broker is for Kafka")
    check_outputs([file, reading.get("labels"), config, key_file, ca_file], [predictions, rejected])
    defaults, sent, taken = read_engine_config(config), Counter[int](), 0
    with explained():
        change = TenantSettings.model_validate(settings)
    with ExitStack() as stack:
        client = stack.enter_context(_kafka(broker, config, prefix) if broker else _http(url, key_file, ca_file))
        used: list[TenantSettings] = []
        tenants: list[str] = []

        def settings_of(tenant: str) -> TenantSettings:
            live = None if broker else _live_settings(client, tenant)
            return (live or defaults.settings_for(defaults.pattern_for(tenant))).changed_by(change)

        def settings_for(tenant: str) -> list[TenantSettings]:
            used.append(settings_of(tenant))
            return used[-1:]

        def change_for(tenant: str) -> dict[str, Any]:
            """A table of quantiles brings its levels to each tenant that has none."""
            return settings | (levels if levels and not settings_of(tenant).quantiles else {})

        if "learner" in settings and change.task != "paging":
            plan_for(change)  # Over Kafka, a refusal would come too late.
        path = stack.enter_context(as_file(file))
        how = Reading(id_prefix=mark_of(path))._replace(**reading)
        source = open_source(path, how, settings_for)
        levels = {"quantiles": list(source.levels)} if source.levels else {}
        used = [each if each.quantiles else each.changed_by(TenantSettings.model_validate(levels)) for each in used]
        rejections = stack.enter_context(rejections_of(file, rejected, strict))
        columns = prediction_columns(used or [defaults.defaults.changed_by(change)], False, source.echoed)
        write = stack.enter_context(records_to(predictions, columns)) if predictions else None
        with progress(f"Sending {file.name}", path.stat().st_size) as advance:
            for parcel in parcels(source, how.id_prefix, advance):
                tenants += (new := list(filter(None, parcel.tenants)))
                if changes := {tenant: given for tenant in new if (given := change_for(tenant))}:
                    _configure(client, changes, force)
                    sent[Kind.CONTROL] += len(changes)
                rejections.add_faults(source)
                replies = client.send_in_order(parcel.events) or []
                refused = [
                    (line, it["reason"], it["detail"])
                    for line, it in zip(parcel.lines, replies, strict=False)
                    if "reason" in it
                ]
                if write:
                    write(
                        [
                            msgspec.json.encode(reply)
                            for reply in replies
                            if "prediction" in reply and "reason" not in reply
                        ]
                    )
                sent.update(kind for kind, _ in parcel.events)
                taken += len(parcel.events) - len(refused)
                rejections.add(refused)
                rejections.require(taken, at_end=False)
        rejections.add_faults(source)
        rejections.require(taken, at_end=True)
        health = [] if broker else health_notes(_records(client, tenants[:CHECKED]))
    for note in filter(None, [*source.notes, *lookalikes("tenants", tenants), *health, rejections.summary()]):
        warn(f"Note: {note}")
    counts = {TOPICS[kind]: sent[kind] for kind in Kind}
    if as_json:
        print_json({"events": sent.total(), **counts, "rejected": rejections.reasons.total()})
    else:
        listed = ", ".join(f"{name} {count:,}" for name, count in counts.items() if count)
        click.echo(f"Sent {sent.total():,} events: {listed}.{' Results are on the output topics.' if broker else ''}")


def _http(url: str | None, key_file: Path | None, ca_file: Path | None) -> Any:
    key = key_file.read_text("utf-8-sig", "replace") if key_file else None
    tls = ssl.create_default_context(cafile=ca_file) if ca_file else None
    return Client(url or os.environ.get("HEDGEROW_URL", LOCAL), key, patience=PATIENCE, tls=tls)


def _kafka(broker: str, config: Path | None, prefix: str | None) -> Any:
    from hedgerow.client.kafka import KafkaClient
    from hedgerow.runtime.kafka.settings import KafkaSettings

    logging.getLogger("aiokafka.cluster").setLevel(logging.CRITICAL)  # It reports a missing topic ten times a second.
    table = read_toml(config).get("kafka", {}) if config else {}
    with explained():
        settings = KafkaSettings.model_validate(table)
        settings = KafkaSettings.model_validate(table | {"prefix": prefix}) if prefix else settings
    return KafkaClient(broker, settings, patience=PATIENCE)


def _configure(client: Any, changes: dict[str, dict[str, Any]], force: bool) -> None:
    """Apart from the file's events, so that over HTTP none of them goes to a tenant that refused the settings."""
    events = [
        {"tenant": tenant, "action": "configure", "settings": it, "force": force} for tenant, it in changes.items()
    ]
    for reply in client.send_in_order([(Kind.CONTROL, msgspec.json.encode(event)) for event in events]) or []:
        if "reason" in reply:
            raise InputError(f"the service refused the settings: {reply['detail']}", reply["reason"])


def _records(client: Client, tenants: list[str]) -> Iterator[dict[str, Any]]:
    for tenant in tenants:
        with suppress(InputError):  # None of its events was taken, or the last one deleted it.
            yield client.record(tenant).model_dump()


def _live_settings(client: Client, tenant: str) -> TenantSettings | None:
    try:
        return TenantSettings.model_validate(client.settings(tenant))
    except InputError as error:
        if error.reason == "unknown_tenant":
            return None
        raise
