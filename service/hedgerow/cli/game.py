"""``hedgerow game``."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from hedgerow.cli.boost import write_settings
from hedgerow.cli.output import json_option, print_json, print_table, printable, progress

SHOWN = 20


@click.command()
@click.argument("file", metavar="MATRIX.csv", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--gap", type=float, help="Stop at this gap, in the payoffs' units.  [default: 1e-3 of their range]")
@click.option(
    "--method",
    type=click.Choice(["optimistic", "hedge"]),
    default="optimistic",
    help="Optimistic updates on both sides, or Hedge against best responses, which is slower.",
)
@click.option("--maximise", "--maximize", is_flag=True, help="The entries are the row player's gains, not its losses.")
@click.option("--max-rounds", type=int, help="Give up after this many.  [default: a few minutes' worth]")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write tenant settings whose prior is the row strategy.",
)
@json_option
def command(file: Path, out: Path | None, as_json: bool, **options: Any) -> None:
    """Solve a zero-sum game.

    The file has a header row and a first column of names. The row player pays the entry, and wants it small. With
    experts as rows and their losses in past scenarios as columns, the row strategy is the safest prior for a tenant.
    """
    from hedgerow.games.files import read_game
    from hedgerow.games.solve import solve_game

    with progress("Reading", 1) as advance:
        game = read_game(file, advance)
    for note in game.notes:
        click.echo(f"Note: {printable(note)}", err=True)
    with progress("Playing", 1) as advance:
        found = solve_game(game.payoffs, rows=game.rows, columns=game.columns, on_progress=advance, **options)
    if as_json:
        print_json(asdict(found))
    else:
        for player, strategy in (("Row", found.row), ("Column", found.column)):
            ranked = sorted(strategy.items(), key=lambda pair: -round(pair[1], 4))
            lines = [(name, f"{share:.4f}") for name, share in ranked[:SHOWN]]
            if rest := ranked[SHOWN:]:
                lines.append((f"({len(rest)} more)", f"{sum(share for _, share in rest):.4f}"))
            print_table([player, "Share"], lines)
        click.echo(f"Value   {found.value:.10g}\nGap     {found.gap:.3g}\nRounds  {found.rounds}")
    if not found.converged:
        raise click.ClickException(
            f"the gap is still {found.gap:.3g} after {found.rounds} rounds; raise --gap or --max-rounds"
        )
    if out:
        write_settings(found.settings(), out, file)
