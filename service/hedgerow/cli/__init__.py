"""The ``hedgerow`` command. Each subcommand is the ``command`` of the module of its name, imported when called."""

import atexit
import gc
from importlib import import_module
from typing import Any

import click

from hedgerow.errors import HedgerowError

COMMANDS = {
    "demo": "Run the embedded service on a simulated stream and print the outcome.",
    "serve": "Run the service, embedded or as a Kafka worker.",
    "backup": "Write every tenant of a running service to a file.",
    "restore": "Put the tenants of a backup into a running service.",
    "recover": "Make a damaged data folder usable again.",
    "preview": "Show how the latest records of a Kafka topic would be read.",
    "send": "Feed a file to a running service.",
    "replay": "Backtest a file.",
    "paging": "Run the page-replacement selector on a trace.",
    "dimension": "Find the Littlestone and VC dimensions of a hypothesis class.",
    "boost": "Build experts and a prior from labelled history.",
    "game": "Solve a zero-sum game.",
    "tenants": "List, show and change the tenants of a running service.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"hedgerow.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (HedgerowError, OSError) as error:
            hint = " On the command line, that is --force." * (getattr(error, "reason", "") == "needs_force")
            raise click.ClickException(f"{str(error).removesuffix('.')}.{hint}" if hint else str(error)) from error


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="hedgerow")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines and nothing else on standard output.")
@click.pass_context
def main(context: click.Context, as_json: bool) -> None:
    """Online prediction with expert advice."""
    context.meta["json"] = as_json
    # numba's imports leave a large graph of objects, which collections would walk again and again, and at exit.
    gc.set_threshold(100_000, 50, 100)
    atexit.register(gc.freeze)
