"""``hedgerow recover``."""

from pathlib import Path

import click

from hedgerow.cli.output import json_option, print_json
from hedgerow.errors import InputError
from hedgerow.runtime.rocks import recover


@click.command()
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default="hedgerow-data",
    envvar="HEDGEROW_SERVE_DATA",
    show_envvar=True,
    help="The folder of an embedded service that is stopped.",
)
@json_option
def command(data: Path, as_json: bool) -> None:
    """Take a data folder whose log is damaged back to its last intact commit. Later events are lost.

    A copy of the damaged files is kept in the data folder.
    """
    if not (data / "embedded").is_dir():
        raise InputError(f"{data} is not the folder of an embedded service. A Kafka worker restores its own.")
    kept = recover(data / "embedded")
    if as_json:
        print_json({"recovered": kept is not None, "damaged_copy": kept and str(kept)})
    elif kept:
        click.echo(f"The state is back at its last intact commit. The damaged files are kept in {kept}.")
        click.echo("Start the service, and send the events since then again.")
    else:
        click.echo("The log is whole, so nothing was changed.")
