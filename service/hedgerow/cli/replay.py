"""``hedgerow replay``."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hedgerow.cli.options import FILE, OUTPUT, parse_pairs, reading_options, settings_but_learner
from hedgerow.cli.output import json_option, print_json, print_sections, printable, progress

if TYPE_CHECKING:
    from hedgerow.replay.backtest import Backtest
    from hedgerow.replay.rejections import Rejections

_BETWEEN_LEARNERS = re.compile(r",(?=\s*[A-Za-z][\w.-]*\s*(?:[:,]|$))")  # and not within a setting's list

rejected_option = click.option(
    "--rejected", metavar="OUT", type=OUTPUT, help="Write every rejected line's number and cause."
)
strict_option = click.option("--strict", is_flag=True, help="Stop with an error at the first rejected line.")


def _learners(context: click.Context, parameter: click.Parameter, texts: Sequence[str]) -> dict[str, dict[str, Any]]:
    """
    >>> _learners(None, None, ["auto", "boa,hedge:eta=2"])
    {'auto': {'learner': 'auto'}, 'boa': {'learner': 'boa'}, 'hedge:eta=2': {'eta': 2, 'learner': 'hedge'}}
    """
    names = [name.strip() for text in texts for name in _BETWEEN_LEARNERS.split(text)]
    return {name: parse_pairs(name.split(":")[1:]) | {"learner": name.split(":")[0]} for name in names}


@click.command()
@click.option(
    "--learner",
    "learners",
    metavar="NAME[:KEY=VALUE]",
    multiple=True,
    callback=_learners,
    help="Repeat it, or use commas, to compare several.  [default: auto]",
)
@settings_but_learner
@click.option("--config", type=FILE, help="The service's settings file, for its limits and tenant settings.")
@reading_options
@click.option("--predictions", metavar="OUT", type=OUTPUT, help="Write the predictions: JSON Lines, or .csv or .tsv.")
@click.option("--report", metavar="OUT.html", type=OUTPUT, help="Write a report with charts.")
@click.option("--chart", metavar="TENANT", multiple=True, help="Chart these tenants, and not the first few.")
@click.option("--export", metavar="OUT", type=OUTPUT, help="Write the final state, for a live tenant to import.")
@click.option("--warm-start", metavar="STATE", type=FILE, help="Start from an exported state.")
@click.option(
    "--oracles", is_flag=True, help="With --json: add the uniform mean and the best fixed mix to each record."
)
@click.option(
    "--settle/--no-settle",
    default=None,
    help="Whether questions that still wait at the end are learned. By default they are, unless labels seem missing.",
)
@rejected_option
@strict_option
@json_option
def command(
    file: Path,
    reading: dict[str, Any],
    learners: dict[str, dict[str, Any]],
    settings: dict[str, Any],
    config: Path | None,
    predictions: Path | None,
    report: Path | None,
    chart: Sequence[str],
    export: Path | None,
    warm_start: Path | None,
    oracles: bool,
    settle: bool | None,
    rejected: Path | None,
    strict: bool,
    as_json: bool,
) -> None:
    """Backtest a file, on the engine that the service runs.

    FILE holds events as JSON Lines in their order of arrival, or is a table (CSV, TSV or Parquet) with a column for
    each expert, `label`, and optionally `tenant`, `id`, `time`, `label_time` and `weight`. "-" is standard input.
    Forecasts may have `series`, `target_time` and `horizon`. statsforecast's and the hubverse's tables need no option,
    and FILE may be a hub's folder.
    """
    from hedgerow.cli.compiling import second_compiler
    from hedgerow.events.config import read_engine_config
    from hedgerow.replay.backtest import Backtest
    from hedgerow.replay.batches import Reading
    from hedgerow.replay.exports import prediction_columns, records_to
    from hedgerow.replay.outcomes import json_records
    from hedgerow.replay.report import DETAILED, REPORTED, report_of, summary_of
    from hedgerow.replay.setup import set_up
    from hedgerow.replay.sources import as_file, open_source
    from hedgerow.replay.states import read_states
    from hedgerow.reports import write_html

    check_outputs([file, config, reading.get("labels")], [predictions, report, export, rejected])
    if chart and not report:
        raise click.UsageError("--chart chooses the tenants of a report, so give --report too")
    if len(learners) > 1 and (export or warm_start):
        raise click.UsageError("--export and --warm-start hold the state of one learner, so choose one")
    warm = read_states(warm_start) if warm_start else {}
    shown = REPORTED if report else 0 if as_json else DETAILED
    with second_compiler(), ExitStack() as stack:
        opening = partial(open_source, stack.enter_context(as_file(file)))
        source, field, used = set_up(opening, Reading(**reading), read_engine_config(config), learners, settings, warm)
        rejections = stack.enter_context(rejections_of(file, rejected, strict))
        wanted = math.inf if oracles else shown, chart if report else None
        backtest = stack.enter_context(Backtest(source, field, rejections, warm, *wanted))
        columns = prediction_columns(used, len(field) > 1, source.echoed)
        write = stack.enter_context(records_to(predictions, columns)) if predictions else None
        with progress(f"Replaying {file.name}", source.path.stat().st_size) as advance:
            backtest.run(write, advance, settle)
        notes, tenants = backtest.notes(), backtest.tenants()
        notes += [f"there is no tenant {tenant!r} to chart" for tenant in sorted(set(chart) - set(tenants))]
        for note in notes:
            warn(f"Note: {note}")
        if export:
            _export(backtest, export, len(tenants))
        with progress("Finding the oracles"):
            sections = [] if as_json else summary_of(backtest, tenants)
            if report:
                write_html(report, f"Backtest of {file.name}", report_of(backtest, tenants, notes))
        print_sections(sections)
        for record in json_records(backtest, tenants, oracles) if as_json else ():
            print_json(record)


def warn(text: str) -> None:
    click.echo(printable(text), err=True)


def check_outputs(inputs: Sequence[Path | None], outputs: Sequence[Path | None]) -> None:
    """Refuse at once what would otherwise fail after the run, or destroy a file."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if not path.parent.is_dir():
            raise click.UsageError(f"cannot write {path}: there is no folder {path.parent}")
        if path.resolve() in taken and (path.is_file() or not path.exists()):
            raise click.UsageError(f"{path} would be written over: give each input and output a name of its own")
        taken.add(path.resolve())


@contextmanager
def rejections_of(file: Path, out: Path | None, strict: bool) -> "Iterator[Rejections]":
    from hedgerow.replay.exports import records_to
    from hedgerow.replay.rejections import COLUMNS, Rejections

    with ExitStack() as stack:
        yield Rejections(file, warn, stack.enter_context(records_to(out, COLUMNS)) if out else None, strict)


def _export(backtest: "Backtest", path: Path, tenants: int) -> None:
    from hedgerow.replay.states import write_states

    as_events = tenants > 1 or path.suffix.lower() == ".jsonl"
    if not write_states(path, backtest.states(), as_events):
        raise click.ClickException("there is no state to export: paging tenants have none")
    how = f"hedgerow send {path} --url URL" if as_events else f"hedgerow tenants import TENANT {path}"
    warn(f"Note: `{how}` gives this state to a running service")
