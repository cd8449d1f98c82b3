"""``hedgerow tenants``."""

import sys
from collections.abc import Callable, Mapping
from functools import wraps
from itertools import islice
from typing import IO, Any, get_args

import click
import msgspec
from pydantic import BaseModel

from hedgerow.cli.connection import connect, service_options
from hedgerow.cli.options import force_option, settings_options
from hedgerow.cli.output import moment, print_json, print_table, printable
from hedgerow.client.http import Client
from hedgerow.display.numbers import count, counted
from hedgerow.errors import InputError
from hedgerow.events.listing import HealthFilter, Order, Sort
from hedgerow.events.settings import TaskName

_LISTED = ("tenant", "learner", "rounds", "pending", "loss", "best_expert", "regret", "bound")
_DURATIONS = ("label_timeout", "dedupe_window", "label_hold", "advice_wait", "label_delay")
_LARGEST_SNAPSHOT = 2**28
_SCREENFUL = 50  # tenants

_yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first. It asks only on a terminal.")


@click.group()
@service_options
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """List, show and change the tenants of a running service."""
    context.meta["json"] = as_json


def _subcommand(name: str) -> Callable[[Callable[..., None]], click.Command]:
    def decorate(function: Callable[..., None]) -> click.Command:
        @wraps(function)
        def connected(**arguments: Any) -> None:
            with connect() as client:
                function(client=client, **arguments)

        return command.command(name)(service_options(connected))

    return decorate


@_subcommand("list")
@click.option("--search", default="", help="Only the names that contain this, in any case.")
@click.option("--prefix", default="", help="Only the names that start with this.")
@click.option("--health", type=click.Choice(get_args(HealthFilter)), help="Only those with this finding, any, or none.")
@click.option("--task", type=click.Choice(get_args(TaskName)), help="Only those with this task.")
@click.option("--sort", type=click.Choice(get_args(Sort)), default="attention", show_default=True)
@click.option("--order", type=click.Choice(get_args(Order)), help="[default: asc for name, and else desc]")
@click.option(
    "--limit", type=click.IntRange(1), help=f"At most this many.  [default: all, or {_SCREENFUL} on a terminal]"
)
def list_(client: Client, limit: int | None, as_json: bool, **selection: Any) -> None:
    """List the tenants, with how each is doing. Those that need attention come first."""
    on_terminal = sys.stdout.isatty() and not as_json
    records = islice(client.tenants(**selection), limit or (_SCREENFUL if on_terminal else None))
    if as_json:
        for record in records:
            print_json(_fields(record))
        return
    listed, total = list(records), client.overview(**selection, limit=1).total or 0
    if not listed:
        is_filtered = any(selection[name] for name in ("search", "prefix", "health", "task"))
        click.echo("There are no such tenants." if is_filtered else "There are no tenants yet.")
        return
    lines = [
        [*(getattr(record, field) for field in _LISTED), ", ".join(it.code for it in record.health) or "ok"]
        for record in listed
    ]
    print_table((*_LISTED, "health"), lines)
    tenants = counted(max(total, len(listed)), "tenant")
    click.echo(f"The first {count(len(listed))} of {tenants}; see --limit." if total > len(listed) else f"{tenants}.")
    if any(record.health for record in listed):
        click.echo("`hedgerow tenants show TENANT` says what is wrong, and the fix.")


@_subcommand("show")
@click.argument("tenant")
def show(client: Client, tenant: str, as_json: bool) -> None:
    """Show a tenant's regret record, its experts, its settings and its health."""
    record = client.record(tenant)
    quarantined = any(finding.code == "quarantined" for finding in record.health)
    settings = {} if quarantined else client.settings(tenant)
    if as_json:
        print_json(_fields(record) | {"settings": settings})
        return
    _print_fields("record", _fields(record), leave=("weights", "expert_losses", "shadow", "health"))
    experts = sorted(record.weights, key=lambda name: -record.weights[name])
    lines = [(name, record.weights[name], record.expert_losses.get(name)) for name in experts]
    if not quarantined:
        print_table(("expert", "weight", "loss"), lines)
        if record.shadow:
            scores = [
                (name, int(it["rounds"]), it["loss"], it["loss"] + it["regret"]) for name, it in record.shadow.items()
            ]
            print_table(("in shadow", "rounds", "its loss", "our loss on those rounds"), scores)
        _print_fields("setting", settings)
    for line in [f"{finding.code}: {finding.detail}" for finding in record.health] or ["ok"]:
        click.echo(f"Health: {printable(line)}")


@_subcommand("configure")
@click.argument("tenant")
@settings_options
@force_option
def configure(client: Client, tenant: str, settings: dict[str, Any], force: bool, as_json: bool) -> None:
    """Create a tenant, or change some of its settings.

    Its pending questions are kept, and so is all that can be of what it has learned. A change that must discard
    something, such as another task, is refused without --force.
    """
    now = client.configure(tenant, **{"force": force} | settings)
    if as_json:
        print_json({"tenant": tenant, "settings": now})
    else:
        _print_fields("setting", now)


@_subcommand("reset")
@click.argument("tenant")
@_yes_option
def reset(client: Client, tenant: str, yes: bool, as_json: bool) -> None:
    """Make a tenant forget what it has learned. Its settings stay, and its pending questions expire."""
    _confirm(f"Forget all that {printable(tenant)} has learned?", yes)
    client.reset(tenant)
    _done(tenant, "reset", as_json)


@_subcommand("export")
@click.argument("tenant")
@click.argument("file", type=click.File("wb", lazy=True, atomic=True), default="-")
def export(client: Client, tenant: str, file: IO[bytes], as_json: bool) -> None:
    """Write what a tenant has learned, as JSON, to FILE or to standard output."""
    snapshot = msgspec.json.encode(_fields(client.export(tenant)))
    file.write(snapshot + b"\n")


@_subcommand("import")
@click.argument("tenant")
@click.argument("file", type=click.File("rb"))
@_yes_option
@force_option
def import_(client: Client, tenant: str, file: IO[bytes], yes: bool, force: bool, as_json: bool) -> None:
    """Give a tenant the exported state in FILE, in place of what it has learned. "-" is standard input.

    Its pending questions are kept. If they cannot be, the import is refused without --force.
    """
    snapshot = file.read(_LARGEST_SNAPSHOT)
    if snapshot.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"{file.name} is in UTF-16, as PowerShell's > writes it: save it in UTF-8")
    _confirm(f"Replace anything that {printable(tenant)} has learned?", yes)
    client.restore(tenant, snapshot, force=force)
    _done(tenant, "imported", as_json)


@_subcommand("retire")
@click.argument("tenant")
@click.argument("experts", metavar="EXPERT...", nargs=-1, required=True)
def retire(client: Client, tenant: str, experts: tuple[str, ...], as_json: bool) -> None:
    """Remove experts from a tenant. Stop sending their advice first, or they join again as newcomers."""
    client.retire(tenant, list(experts))
    if as_json:
        print_json({"tenant": tenant, "status": "retired", "experts": experts})
    else:
        click.echo(printable(f"Retired {', '.join(experts)} from {tenant}."))


@_subcommand("delete")
@click.argument("tenant")
@_yes_option
def delete(client: Client, tenant: str, yes: bool, as_json: bool) -> None:
    """Delete a tenant, with its settings and its pending questions."""
    _confirm(f"Delete {printable(tenant)} and all its data?", yes)
    client.delete(tenant)
    _done(tenant, "deleted", as_json)


@_subcommand("question")
@click.argument("tenant")
@click.argument("id")
def question(client: Client, tenant: str, id: str, as_json: bool) -> None:
    """Show what has become of a question."""
    found = _fields(client.question(tenant, id))
    if as_json:
        print_json(found)
    else:
        _print_fields("question", found)


@_subcommand("rejections")
@click.argument("tenant", required=False)
@click.option("--limit", type=click.IntRange(1, 1000), default=20, help="At most this many.")
def rejections(client: Client, tenant: str | None, limit: int, as_json: bool) -> None:
    """List the recent rejections, newest first."""
    found = client.rejections(tenant, limit)
    if as_json:
        for rejection in found:
            print_json(_fields(rejection))
    elif found:
        lines = [(moment(it.time), it.tenant, it.id, it.reason, it.detail) for it in found]
        print_table(("time", "tenant", "id", "reason", "detail"), lines)
    else:
        click.echo("There are no recent rejections.")


def _fields(model: BaseModel) -> dict[str, Any]:
    return model.model_dump(mode="json", exclude_unset=True)


def _print_fields(heading: str, fields: Mapping[str, Any], leave: tuple[str, ...] = ()) -> None:
    def shown(name: str, value: Any) -> Any:
        if isinstance(value, dict | list):
            text = msgspec.json.encode(value).decode()
            return text if len(text) <= 80 else text[:79] + "…"
        if name in _DURATIONS and value:
            unit, size = next(it for it in (("d", 86400), ("h", 3600), ("min", 60), ("s", 0)) if value >= it[1])
            return f"{value / (size or 1):.6g} {unit}"
        return moment(value) if value and (name.endswith("time") or name == "until") else value

    print_table((heading, ""), [(name, shown(name, value)) for name, value in fields.items() if name not in leave])


def _confirm(question: str, yes: bool) -> None:
    if not yes and sys.stdin.isatty():
        click.confirm(question, abort=True, err=True)


def _done(tenant: str, status: str, as_json: bool) -> None:
    if as_json:
        print_json({"tenant": tenant, "status": status})
    else:
        click.echo(f"{status.capitalize()} {printable(tenant)}.")
