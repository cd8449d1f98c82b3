"""``hedgerow restore``."""

from datetime import UTC, datetime
from pathlib import Path

import click

from hedgerow.cli.backup import contents
from hedgerow.cli.connection import connect, service_options
from hedgerow.cli.options import FILE
from hedgerow.cli.output import moment, print_json, progress
from hedgerow.client import backups
from hedgerow.display.numbers import duration

OLD = 600  # seconds


@click.command()
@click.argument("file", type=FILE)
@click.option("--force", is_flag=True, help="Replace the tenants that the service already has under the same names.")
@click.option("--tenant", "tenants", metavar="NAME", multiple=True, help="Only this one, or with 'shop-*' these.")
@click.option(
    "--label-timeout",
    metavar="DURATION",
    help="For an old backup: raise label_timeout to this, such as 7d, before any pending question can expire.",
)
@click.option("--check", is_flag=True, help="Only check that FILE is whole. It needs no service.")
@service_options
def command(
    file: Path, force: bool, tenants: tuple[str, ...], label_timeout: str | None, check: bool, as_json: bool
) -> None:
    """Put the tenants of a backup into a running service, of either mode and with any number of shards.

    It needs an admin key. Nothing changes if FILE is cut or damaged. If it is interrupted, run it again.
    """
    if check:
        found = backups.check(file)
        text = f"The backup of {moment(found.time)} is whole. It has {contents(found.tenants, found.pending)}."
        print_json(found._asdict()) if as_json else click.echo(text)
        return
    with connect() as client, progress("Restoring"):
        done = client.restore_backup(file, force=force, tenants=tenants, label_timeout=label_timeout)
    if as_json:
        print_json(done.model_dump())
        return
    click.echo(f"Restored {contents(done.tenants, done.pending)} from the backup of {moment(done.time)}.")
    if done.pending and (age := datetime.now(UTC).timestamp() - done.time / 1000) > OLD:
        note = "Deadlines that have passed since apply now. To put them off, restore with --force --label-timeout"
        click.echo(f"It is {duration(age)} old. {note}.")
    if done.replaced:
        click.echo(f"Tenants that were replaced: {done.replaced:,}.")
    if done.kept:
        click.echo(f"Tenants restored from it before, and left as they are: {done.kept:,}. --force replaces them.")
