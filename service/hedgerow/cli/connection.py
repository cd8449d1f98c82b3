"""How a command reaches a running service."""

import os
from collections.abc import Callable
from typing import Any

import click

from hedgerow.cli.options import FILE
from hedgerow.cli.output import json_option
from hedgerow.client.http import LOCAL, Client
from hedgerow.client.transport import KEY_VARIABLE


def _remember(context: click.Context, parameter: click.Parameter, value: Any) -> None:
    if value is not None:
        context.meta[parameter.name or ""] = value


def service_options(function: Callable[..., None]) -> Callable[..., None]:
    """They may come before or after a subcommand."""
    shared: dict[str, Any] = {"callback": _remember, "expose_value": False}
    url = click.option("--url", help=f"The service.  [default: $HEDGEROW_URL, or {LOCAL}]", **shared)
    key = click.option("--key-file", type=FILE, help=f"Holds the API key.  [default: ${KEY_VARIABLE}]", **shared)
    return url(key(json_option(function)))


def connect() -> Client:
    """A client of the service that the present command's options name."""
    meta = click.get_current_context().meta
    key = meta["key_file"].read_text("utf-8-sig", "replace") if "key_file" in meta else None
    return Client(meta.get("url") or os.environ.get("HEDGEROW_URL", LOCAL), key, patience=2)
