"""``hedgerow backup``."""

from pathlib import Path

import click

from hedgerow.cli.connection import connect, service_options
from hedgerow.cli.output import print_json, printable, progress
from hedgerow.display.numbers import counted


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--final",
    is_flag=True,
    help="For a move: first wait until every event so far has been answered, and fail if any more arrives.",
)
@service_options
def command(file: Path, final: bool, as_json: bool) -> None:
    """Write every tenant of a running service to FILE, with its pending questions, labels and remembered ids.

    It needs an admin key, which may be read-only. FILE is replaced only once the new backup is whole.
    """
    with connect() as client, progress("Backing up"):
        taken = client.backup(file, final=final)
    if as_json:
        print_json(taken._asdict())
    else:
        click.echo(f"Backed up {contents(taken.tenants, taken.pending)} to {printable(file)} ({taken.bytes:,} bytes).")


def contents(tenants: int, pending: int) -> str:
    return f"{counted(tenants, 'tenant')} with {counted(pending, 'pending question')}"
