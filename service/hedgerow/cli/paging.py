"""``hedgerow paging``."""

from pathlib import Path

import click

from hedgerow.cli.output import json_option, print_json, print_table, printable, progress


@click.command()
@click.argument("trace", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--size", type=click.IntRange(1, 10**12), required=True, help="The pages that the cache holds.")
@click.option(
    "--delay",
    type=click.IntRange(0, 10**15),
    default=0,
    help="Give the follower only the policy's name, this many accesses late. At 0 it runs beside the shadows.",
)
@click.option(
    "--format",
    type=click.Choice(["lines", "csv", "lis", "oracle-general"]),
    help="By default the name tells: .csv, .tsv or .parquet; .lis; .oracleGeneral; else one id a line.",
)
@click.option("--column", help="The column that holds the page ids: its name, or its number from 1.")
@click.option(
    "--shadow-size",
    type=click.IntRange(100, 10**8),
    default=1_000_000,
    help="Scale a larger cache down to this many pages, by sampling.",
)
@click.option(
    "--report",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Write an HTML page that plots the leading policy over time, and the miss ratio by cache size.",
)
@json_option
def command(
    trace: Path,
    size: int,
    delay: int,
    format: str | None,
    column: str | None,
    shadow_size: int,
    report: Path | None,
    as_json: bool,
) -> None:
    """Run the page-replacement selector on a trace.

    Prints the misses of each policy, of Belady's optimum, and of a real cache that follows the selector. The trace may
    be compressed, if its name says so.
    """
    from hedgerow.paging.backtest import Backtest
    from hedgerow.paging.report import COLUMNS, Report, describe, table_rows
    from hedgerow.paging.traces import read_trace

    if report and (not report.parent.is_dir() or (report.exists() and report.samefile(trace))):
        raise click.BadParameter("it must be in a folder that exists, and not be the trace", param_hint="--report")
    with progress("Simulating", trace.stat().st_size) as advance:
        backtest = Backtest(size, delay, shadow_size)
        page = Report(backtest) if report else None
        for ids in read_trace(trace, format, column, advance, _note):
            (page or backtest).run(ids)
        result = backtest.result()
    if as_json:
        print_json(result)
    else:
        title = f"{result['requests']:,} accesses, {size:,} pages, {result['switches']:,} switches"
        print_table(COLUMNS, table_rows(result), title)
        click.echo(describe(result))
    if page and report:
        page.write(report, trace.name, result)


def _note(note: str) -> None:
    click.echo(f"Note: {printable(note)}", err=True)
