"""Options that several commands share."""

from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import Any

import click
import msgspec

from hedgerow.cli.output import printable

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)

Command = Callable[..., None]

force_option = click.option(
    "--force", is_flag=True, help="Go ahead even if pending questions, or what was learned, must be discarded."
)


def parse_pairs(pairs: Iterable[str]) -> dict[str, Any]:
    """
    >>> parse_pairs(("eta=0.5", "label_timeout=2h", 'prior={"a": 2}'))
    {'eta': 0.5, 'label_timeout': '2h', 'prior': {'a': 2}}
    """
    settings = {}
    for pair in pairs:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not (name and equals):
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE")
        try:
            settings[name] = msgspec.json.decode(text)
        except (ValueError, RecursionError):
            settings[name] = text
    return settings


def _saved_settings(context: click.Context, parameter: click.Parameter, path: Path | None) -> dict[str, Any]:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, Any]) if path else {}
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"{path} is not a JSON object in UTF-8: {error}") from None


def read_hypotheses(context: click.Context, parameter: click.Parameter, path: Path | None) -> dict[str, Any] | None:
    if path is None:
        return None
    from hedgerow.offline.dimension_files import read_class

    return read_class(path, lambda note: click.echo(f"Note: {printable(note)}", err=True))


def settings_options(command: Command) -> Command:
    """Give a command the tenant settings on its command line, as its argument ``settings``."""

    @click.option("--learner", help="The learner, such as auto or hedge.")
    @settings_but_learner
    @wraps(command)
    def gather(learner: str | None, settings: dict[str, Any], **arguments: Any) -> None:
        command(settings=settings | ({"learner": learner} if learner else {}), **arguments)

    return gather


def settings_but_learner(command: Command) -> Command:
    @click.option("--loss", help="square, absolute, log, pinball or zero-one.")
    @click.option("--set", "pairs", metavar="KEY=VALUE", multiple=True, help="Any setting, as JSON or text.")
    @click.option(
        "--settings",
        "saved",
        type=FILE,
        callback=_saved_settings,
        help="Settings in JSON, as boost and game write them. Other options override it.",
    )
    @click.option(
        "--hypotheses",
        metavar="CLASS.csv",
        type=FILE,
        callback=read_hypotheses,
        help="Declare this table as the tenant's hypothesis class. Questions then name a row as their `instance`.",
    )
    @wraps(command)
    def gather(pairs: tuple[str, ...], saved: dict[str, Any], **arguments: Any) -> None:
        named = {name: value for name in ("loss", "hypotheses") if (value := arguments.pop(name)) is not None}
        command(settings=saved | parse_pairs(pairs) | named, **arguments)

    return gather


def reading_options(command: Command) -> Command:
    """Give a command a file of events as ``file``, and how to read it as ``reading``: the fields of a ``Reading``."""

    @click.argument("file", type=click.Path(exists=True, allow_dash=True, path_type=Path))
    @click.option(
        "--delay",
        metavar="N",
        type=click.IntRange(0, 10**15),
        help="Row t's label lands just after question t + N. By default at its label_time, or else at once.",
    )
    @click.option("--tenant", metavar="NAME", help="The tenant of rows and events that name none.")
    @click.option(
        "--column",
        "columns",
        metavar="ROLE=NAME",
        multiple=True,
        help="The column for tenant, id, time, label, label_time, weight, revision, series, target_time or horizon, "
        "or for a long table's expert, quantile or value, if it has another name. "
        "Repeat feature=NAME for each column of context.",
    )
    @click.option("--label", metavar="COLUMN", help="Short for --column label=COLUMN.")
    @click.option("--labels", metavar="FILE", type=FILE, help="A table of truths, by id or by series and target time.")
    @click.option("--use", metavar="COLUMN", multiple=True, help="Take only these columns as experts or features.")
    @click.option("--ignore", metavar="COLUMN", multiple=True, help="Leave out a column.")
    @click.option("--features", is_flag=True, help="The columns are features, though the learner also takes advice.")
    @click.option("--sort", is_flag=True, help="Sort the rows by time, as is always done if labels have times.")
    @click.option("--day-first/--month-first", default=None, help="For dates like 01/02/2024, if the file cannot tell.")
    @click.option("--id-prefix", metavar="TEXT", help="A table with no ids gets its row numbers, after this text.")
    @wraps(command)
    def gather(columns: tuple[str, ...], label: str | None, **arguments: Any) -> None:
        names = ("delay", "labels", "tenant", "use", "ignore", "features", "sort", "day_first", "id_prefix")
        reading = {name: value for name in names if (value := arguments.pop(name)) is not None}
        marked = [pair for pair in columns if pair.partition("=")[0].strip() == "feature"]
        context = [_roles([pair])["feature"] for pair in marked]
        roles = _roles([*(pair for pair in columns if pair not in marked), *([f"label={label}"] if label else [])])
        command(reading=reading | {"columns": roles, "context": context}, **arguments)

    return gather


def _roles(pairs: Iterable[str]) -> dict[str, str]:
    roles: dict[str, str] = {}
    for pair in pairs:
        role, _, name = (part.strip() for part in pair.partition("="))
        if not (role and name):
            raise click.BadParameter(f"{pair!r} is not ROLE=NAME", param_hint="--column")
        if roles.setdefault(role, name) != name:
            raise click.BadParameter(f"both {roles[role]!r} and {name!r} are given as {role}", param_hint="--column")
    return roles
