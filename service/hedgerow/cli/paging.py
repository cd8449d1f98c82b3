"""``hedgerow paging``."""

import re
from pathlib import Path
from typing import Any

import click

from hedgerow.cli.output import json_option, print_json, print_sections, printable, progress

_AMOUNT = re.compile(r"([0-9]{1,16}(?:\.[0-9]{1,9})?) *(?:([kmgt])(i?))?b?", re.IGNORECASE).fullmatch


class _Bytes(click.ParamType):
    """
    >>> [_Bytes().convert(amount, None, None) for amount in ("4096", "4KiB", "1.5 GB")]
    [4096, 4096, 1500000000]
    """

    name = "bytes"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        amount = 0
        if found := _AMOUNT(str(value).strip()):
            amount = round(float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index((found[2] or " ").lower()))
        if not 1 <= amount <= 10**15:
            self.fail("it is from 1 to 10^15 bytes, written like 4096, 4KiB or 2GB", param, ctx)
        return amount


@click.command()
@click.argument("trace", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--size", type=click.IntRange(1, 10**12), help="The pages that the cache holds.")
@click.option("--bytes", "budget", type=_Bytes(), help="In place of --size: the bytes that it holds, such as 64MiB.")
@click.option("--objective", type=click.Choice(["misses", "bytes"]), default="misses", help="What the selector saves.")
@click.option("--policies", multiple=True, help="The candidates, with commas between them. By default all but Redis's.")
@click.option(
    "--delay",
    type=click.IntRange(0, 10**15),
    default=0,
    help="Give the follower only the policy's name, this many accesses late. At 0 it runs beside the shadows.",
)
@click.option(
    "--format",
    type=click.Choice(["lines", "csv", "lis", "oracle-general", "vscsi", "int32-be"]),
    help="By default the name tells: .csv, .tsv or .parquet; .lis; .oracleGeneral; .vscsi; else one id a line.",
)
@click.option(
    "--column",
    "columns",
    multiple=True,
    help="The column of the page ids: its name, or its number from 1. Repeat it for a key of several columns.",
)
@click.option("--size-column", help="The column of the sizes in bytes. By default one named like size.")
@click.option("--op-column", help="The column in which delete marks a deletion. By default one named like op.")
@click.option(
    "--page-size",
    type=_Bytes(),
    help="Cut each request of a block trace into pages of this many bytes. The last --column is then the offset.",
)
@click.option("--offset-unit", type=_Bytes(), help="The bytes in a unit of that offset. By default 1, or 512 for lba.")
@click.option("--rate", type=click.FloatRange(1e-3, 1e9), help="Accesses a second, for the clocks of Redis's policies.")
@click.option(
    "--shadow-size",
    type=click.IntRange(100, 10**8),
    default=1_000_000,
    help="Scale a larger cache down to this many pages, by sampling.",
)
@click.option(
    "--report",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Write an HTML report that plots the leading policy over time, and the miss ratio by cache size.",
)
@json_option
def command(
    trace: Path,
    size: int | None,
    budget: int | None,
    objective: str,
    policies: tuple[str, ...],
    delay: int,
    shadow_size: int,
    report: Path | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Run the page-replacement selector on a trace.

    Prints the best fixed policy and whether following the selector pays, with the misses of each policy, of Belady's
    optimum, and of a real cache that follows. The trace may be compressed, if its name says so.
    """
    from hedgerow.paging.backtest import Backtest
    from hedgerow.paging.plan import plan_for
    from hedgerow.paging.report import Report
    from hedgerow.paging.traces import Reading, read_trace

    if (size is None) == (budget is None):
        raise click.UsageError("give either --size, in pages, or --bytes")
    if objective == "bytes" and not budget:
        raise click.UsageError("--objective bytes needs --bytes")
    if reading["rate"] != reading["rate"]:
        raise click.BadParameter("it must be a number", param_hint="--rate")
    if report and (not report.parent.is_dir() or (report.exists() and report.samefile(trace))):
        raise click.BadParameter("it must be in a folder that exists, and not be the trace", param_hint="--report")
    names = [name.strip() for listed in policies for name in listed.split(",")] or None
    plan = plan_for(size or budget or 0, shadow_size, sized=bool(budget), objective=objective, policies=names)
    too_large = 0
    with progress("Simulating", trace.stat().st_size) as advance:
        backtest = Backtest(plan, delay)
        document = Report(backtest, charts=report is not None)
        for block in read_trace(trace, Reading(sized=plan.sized, advance=advance, note=_note, **reading)):
            document.run(*block)
            too_large += 0 if block.sizes is None else int((block.sizes > plan.capacity).sum())
        result = backtest.result()
    if too_large:
        _note(f"{too_large:,} access(es) are to pages larger than the whole cache, and always miss")
    if as_json:
        print_json({"verdict": {"text": document.verdict(result).text}} | result)
    else:
        print_sections(document.summary(result))
    if report:
        document.write(report, trace.name, result)


def _note(note: str) -> None:
    click.echo(f"Note: {printable(note)}", err=True)
