"""``hedgerow demo``."""

import asyncio
import signal
import socket
import sys
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import groupby, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click
from msgspec.json import decode, encode

from hedgerow.cli import showcase, simulation
from hedgerow.cli.output import json_option, print_json, print_table, progress
from hedgerow.cli.simulation import STORIES, Event
from hedgerow.errors import HedgerowError

if TYPE_CHECKING:
    from hedgerow.runtime.backend import Backend

BURST = 5  # steps that are sent together
LIVE_PAUSE, LIVE_ERA = 0.125, 1000  # seconds between bursts, and steps between drifts


@click.command()
@click.option("--serve", is_flag=True, help="Keep a live stream going, and show it on the dashboard.")
@click.option("--port", type=click.IntRange(0, 65535), help="With --serve.  [default: 8080, or any that is free]")
@click.option("--questions", type=click.IntRange(100, 1_000_000), default=2000, help="For each tenant.")
@click.option("--seed", type=int, default=1, help="The same seed gives the same stream.")
@json_option
def command(serve: bool, port: int | None, questions: int, seed: int, as_json: bool) -> None:
    """Run the embedded service on a simulated stream, with late labels and a drift, and print the outcome.

    With --json the outcome is each tenant's regret record. The service's data is temporary.
    """
    if port is not None and not serve:
        raise click.UsageError("--port has no effect without --serve")
    for stop in (signal.SIGINT, signal.SIGTERM):  # At once, even while compiling, and the folder goes.
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    with TemporaryDirectory(prefix="hedgerow-demo-") as folder:
        data = Path(folder)
        asyncio.run(_serve(data, port, seed, as_json) if serve else _run(data, questions, seed, as_json))


@asynccontextmanager
async def _service(data: Path, live: bool) -> AsyncIterator["Backend"]:
    """The embedded service, with its tenants configured and their kernels compiled."""
    from hedgerow.cli.compiling import on_first_compile, second_compiler
    from hedgerow.runtime.embedded import Embedded

    settings: dict[str, dict[str, Any]] = {tenant: {"loss": story.loss} for tenant, story in STORIES.items()}
    setup = [showcase.configure(tenant, **it, **showcase.TIMEOUTS if live else {}) for tenant, it in settings.items()]
    notice = "Compiling to machine code. It can take a minute, and happens on first use only."
    with on_first_compile(lambda: click.echo(notice, err=True)):
        async with AsyncExitStack() as stack:
            with second_compiler():
                backend = await stack.enter_async_context(Embedded(data))
            await _send(backend, setup)
            yield backend


async def _send(backend: "Backend", events: Iterable[Event]) -> None:
    for kind, run in groupby(events, key=lambda event: event[0]):
        sent = [(event["tenant"], encode(event)) for _, event in run]
        for (tenant, _), (status, body) in zip(sent, await backend.submit(kind, sent), strict=True):
            # A label is an orphan if its question expired meanwhile, as during a first compile.
            if status == "rejected" and tenant != showcase.BROKEN and (why := decode(body))["reason"] != "orphan":
                raise HedgerowError(f"the service refused an event of the demo: {why['detail']}")


def _bursts(steps: Iterator[list[Event]]) -> Iterator[list[Event]]:
    """A few steps at a time, their questions and then their labels, as each commit waits for the disk."""
    while some := list(islice(steps, BURST)):
        yield sorted((event for step in some for event in step), key=lambda event: event[0])


async def _records(backend: "Backend") -> list[dict[str, Any]]:
    from hedgerow.runtime.queries import Query

    return [(await backend.query(Query("record", tenant)))[0] for tenant in STORIES]


async def _run(data: Path, questions: int, seed: int, as_json: bool) -> None:
    era = questions - questions // 2
    steps = simulation.steps(seed, era, questions)
    async with _service(data, live=False) as backend:
        halves = []
        with progress("Streaming", questions + simulation.LONGEST_DELAY) as advance:
            for half in (islice(steps, era), steps):
                for burst in _bursts(half):
                    await _send(backend, burst)
                    advance(BURST)
                halves.append(await _records(backend))
    if as_json:
        for record in halves[1]:
            print_json(record)
    else:
        _tell(questions, *halves)


def _tell(questions: int, before: list[dict[str, Any]], after: list[dict[str, Any]]) -> None:
    def say(text: str) -> None:
        click.echo(click.wrap_text(text, 79))

    def favourite(record: dict[str, Any]) -> str:
        expert = max(record["weights"], key=record["weights"].get)
        return f"{expert} ({record['weights'][expert]:.0%})"

    def errors(record: dict[str, Any]) -> list[str]:
        ours, best, gap = record["loss"], record["best_loss"], record["regret"] / record["best_loss"]
        means = (f"{loss / record['rounds']:.3g}" for loss in (best, ours))
        return [record["tenant"], record["best_expert"], *means, f"{abs(gap):.0%} {'less' if gap < 0 else 'more'}"]

    say(
        f"Hedgerow answered {questions:,} simulated questions for each of {len(after)} tenants, by combining the "
        "advice of several models, its experts. The true answers came late and out of order, and a few never came. "
        "Halfway through, the world changed, and Hedgerow moved its trust:"
    )
    print_table(
        ["Tenant", "What changed", "Trusted before", "Trusted after"],
        (
            [old["tenant"], STORIES[old["tenant"]].drift, favourite(old), favourite(new)]
            for old, new in zip(before, after, strict=True)
        ),
    )
    say("Its mean error, beside that of the best single expert, picked with hindsight:")
    print_table(["Tenant", "Best expert", "Its error", "Hedgerow's", "Difference"], map(errors, after))
    say(
        "The gap between the two, summed over all questions, is the regret. Below 0, Hedgerow is ahead of every "
        "expert. On any data at all, it stays under a proven bound:"
    )
    print_table(
        ["Tenant", "Regret", "Bound", "Labels learned from"],
        ([it["tenant"], f"{it['regret']:,.0f}", f"{it['bound']:,.0f}", f"{it['rounds']:,}"] for it in after),
    )
    click.echo("Watch it live:      hedgerow demo --serve\nTry your own data:  hedgerow replay FILE")


def _listener(port: int | None) -> socket.socket:
    from hedgerow.web.server import bind
    from hedgerow.web.settings import HttpSettings

    if port is None:
        with suppress(HedgerowError):
            return bind("127.0.0.1", 8080, HttpSettings())
    return bind("127.0.0.1", port or 0, HttpSettings())


async def _serve(data: Path, port: int | None, seed: int, as_json: bool) -> None:
    from hedgerow.events.config import Limits
    from hedgerow.web.server import serving, until_stopped
    from hedgerow.web.settings import HttpSettings

    with _listener(port) as listener:
        async with _service(data, live=True) as backend, serving(backend, listener, HttpSettings(), Limits()) as url:
            stopped = asyncio.ensure_future(until_stopped(backend))
            if as_json:
                print_json({"url": url})
            else:
                click.echo(f"Open {url} to watch. The best experts change about every half minute. Ctrl+C stops it.")
            streams = [simulation.steps(seed, LIVE_ERA), *showcase.streams(seed, LIVE_ERA)]
            await asyncio.gather(*(_stream(backend, steps, stopped) for steps in streams))
            await stopped


async def _stream(backend: "Backend", steps: Iterator[list[Event]], stopped: asyncio.Future[Any]) -> None:
    """Each stream goes at its own pace, so one whose kernels are still being compiled holds up no other."""
    for burst in _bursts(steps):
        sending = asyncio.ensure_future(_send(backend, burst))
        await asyncio.wait([sending, stopped], return_when=asyncio.FIRST_COMPLETED)
        if stopped.done():
            sending.cancel()
            return
        await sending
        await asyncio.wait([stopped], timeout=LIVE_PAUSE)
