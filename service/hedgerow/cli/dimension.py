"""``hedgerow dimension``."""

from collections.abc import Iterator
from typing import Any

import click

from hedgerow.cli.options import FILE, read_hypotheses
from hedgerow.cli.output import json_option, print_json, printable, progress


@click.command()
@click.argument("hypotheses", metavar="CLASS.csv", type=FILE, callback=read_hypotheses)
@click.option(
    "--steps",
    type=click.IntRange(1, 10**15),
    default=2_000_000_000,
    help="Give up a search after this many steps, of about a nanosecond each.",
)
@click.option("--tree/--no-tree", default=True, help="Print a shattered tree, which proves the Littlestone dimension.")
@json_option
def command(hypotheses: dict[str, Any], steps: int, tree: bool, as_json: bool) -> None:
    """Find the Littlestone and VC dimensions of a hypothesis class.

    The file has a row for each instance, a first column `instance` that names it, and a column of 0s and 1s for each
    hypothesis. The Littlestone dimension is the fewest mistakes that a deterministic learner can promise when some
    hypothesis is always right. The learner `soa` keeps that promise.
    """
    from hedgerow.events.hypotheses import HypothesisTable
    from hedgerow.learners.hypotheses.dimension import Dimensions

    table = HypothesisTable(**hypotheses)
    with progress("Searching") as advance:
        search = Dimensions(table, steps, advance)
        ldim = search.ldim()
        shattered, proved = search.shattered_set(ldim)
        witness = {"tree": search.shattered_tree(ldim)} if tree else {}
    vcdim = len(shattered) if proved else f"between {len(shattered)} and {ldim}"
    if as_json:
        sizes = {"hypotheses": len(table.names), "distinct": search.distinct_hypotheses, "instances": len(table.rows)}
        print_json({"ldim": ldim, "vcdim": vcdim if proved else None, **sizes, "shattered": shattered, **witness})
    else:
        if tree:
            click.echo("A shattered tree. Each leaf is a hypothesis that gives the answers on the way to it.\n")
            click.echo("\n".join(_branches(witness["tree"], "", "")) + "\n")
        click.echo(f"Hypotheses             {len(table.names)} ({search.distinct_hypotheses} distinct)")
        click.echo(f"Instances              {len(table.rows)}")
        click.echo(f"Littlestone dimension  {ldim}")
        click.echo(f"VC dimension           {vcdim} (shatters {{{printable(', '.join(shattered))}}})")
    if not proved:
        raise search.too_hard(f"the VC dimension, which is {vcdim},")


def _branches(node: dict[str, Any], first: str, indent: str) -> Iterator[str]:
    if "hypothesis" in node:
        yield first + printable(node["hypothesis"])
        return
    yield f"{first}instance {printable(node['instance'])}?"
    yield from _branches(node["0"], indent + "|- 0: ", indent + "|     ")
    yield from _branches(node["1"], indent + "`- 1: ", indent + "      ")
