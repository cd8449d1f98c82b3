"""``hedgerow boost``, and how it and ``game`` write tenant settings."""

import json
from pathlib import Path
from typing import Any

import click

from hedgerow.cli.output import json_option, print_json, print_table, printable, progress

SHOWN = 10


def write_settings(settings: dict[str, Any], out: Path, source: Path) -> None:
    """Write settings as JSON, once they are known to be valid for a tenant."""
    from hedgerow.events.base import explained
    from hedgerow.events.settings import TenantSettings

    if out.exists() and out.samefile(source):
        raise click.BadParameter("that would overwrite the input", param_hint="--out")
    with explained():
        TenantSettings.model_validate(settings)
    out.write_text(json.dumps(settings, indent=1, ensure_ascii=False) + "\n", "utf-8")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write the tenant settings.  [default: FILE's name with .settings.json, in this folder]",
)
@click.option("--label", default="label", metavar="COLUMN", help="The column to predict.")
@click.option("--positive", metavar="VALUE", help="The label that counts as 1, unless it is 1, true or yes.")
@click.option("--use", metavar="COLUMN", multiple=True, help="A feature that would otherwise be left out.")
@click.option("--ignore", metavar="COLUMN", multiple=True, help="A column that is not a feature.")
@click.option("--rounds", type=int, help="The most trees to grow.  [default: one for every 8 rows, from 50 to 200]")
@click.option("--depth", default=1, help="The depth of a tree, up to 6. 1 is a stump.")
@click.option("--method", type=click.Choice(["adaboost", "non-adaptive"]), default="adaboost")
@click.option("--gamma", default=0.1, help="For non-adaptive: the edge over chance assumed of each tree.")
@click.option("--cap", type=float, help="No row may weigh more than this many times the mean. It resists noisy labels.")
@click.option("--validation", default=0.2, help="The share of rows held out to choose when to stop.")
@click.option("--seed", default=0, help="Chooses the held-out rows.")
@json_option
def command(file: Path, out: Path | None, as_json: bool, **options: Any) -> None:
    """Build experts and a prior from labelled history.

    FILE is a table with a column of numbers for each feature, and a label of two kinds. The result is a file of tenant
    settings. A tenant that loads them answers questions with `features` as the boosted trees do, and goes on learning.
    """
    from hedgerow.boosting.boost import boost
    from hedgerow.boosting.files import read_examples

    columns = {name: options.pop(name) for name in ("label", "positive", "use", "ignore")}
    with progress("Reading", 1) as advance:
        examples = read_examples(file, **columns, on_progress=advance)
    for note in examples.notes:
        click.echo(f"Note: {printable(note)}", err=True)
    with progress("Boosting", 1) as advance:
        model = boost(examples.features, examples.labels, names=examples.names, on_progress=advance, **options)
    out = out or Path(f"{file.stem}.settings.json")
    write_settings(model.settings(), out, file)
    summary = {
        "rows": len(examples.labels),
        "features": len(examples.names),
        "rounds": len(model.weak_errors),
        "trees": len(model.trees),
        "training_error": model.training_error,
        "bound": model.bound,
        "validation_error": model.validation_error,
        "majority_error": float(min(examples.labels.mean(), 1 - examples.labels.mean())),
    }
    if as_json:
        print_json(summary | {"out": str(out), "settings": model.settings()})
        return
    print_table(["Heaviest trees", "Vote"], sorted(model.votes.items(), key=lambda pair: -pair[1])[:SHOWN])
    for name, value in summary.items():
        click.echo(f"{name.replace('_', ' ').capitalize():18}{printable(value)}")
    click.echo(f"\nWrote {printable(out)}. Load it with: hedgerow tenants configure TENANT --settings FILE")
