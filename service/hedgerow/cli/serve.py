"""``hedgerow serve``."""

import gc
import logging
import socket
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from pathlib import Path
from typing import Any

import click
import uvloop
from pydantic import Field

from hedgerow.cli.compiling import second_compiler
from hedgerow.cli.output import json_option, print_json
from hedgerow.events.base import explained
from hedgerow.events.config import EngineConfig, read_toml
from hedgerow.runtime import logs
from hedgerow.runtime.backend import Backend
from hedgerow.runtime.kafka.settings import KafkaSettings
from hedgerow.web.access import Gate
from hedgerow.web.server import bind, serving, until_stopped
from hedgerow.web.settings import HttpSettings

log = logging.getLogger(__name__)


class ServiceConfig(EngineConfig):
    """The whole settings file."""

    http: HttpSettings = Field(default_factory=HttpSettings)
    kafka: KafkaSettings = Field(default_factory=KafkaSettings)

    def check_files(self) -> None:
        """Refuse bad keys and certificates before the slow part of a start."""
        Gate(self.http.all_keys())
        self.http.tls()

    def secrets(self) -> list[str]:
        return [*(key.secret() for key in self.http.all_keys()), *self.kafka.secrets()]


def _option(name: str, **details: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Kubernetes sets HEDGEROW_PORT for a service named hedgerow, so these variables have a longer prefix."""
    variable = "HEDGEROW_SERVE_" + name.upper().replace("-", "_")
    return click.option(f"--{name}", envvar=variable, show_envvar=True, **details)


@click.command()
@_option("broker", metavar="HOST:PORT", help="Run as a Kafka worker. Without it the service is embedded.")
@_option("data", type=click.Path(file_okay=False, path_type=Path), default="hedgerow-data", help="The state's folder.")
@_option("port", type=click.IntRange(0, 65535), default=8080, help="For HTTP. 0 takes any free port.")
@_option("host", default="127.0.0.1", help="The address to listen on. Any but loopback needs API keys.")
@_option("config", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="A settings file in TOML.")
@_option("prefix", help="Starts the name of every topic, in place of kafka.prefix.")
@_option("log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info")
@_option("log-format", type=click.Choice(["json", "text"]), help="By default text on a terminal, and else JSON.")
@json_option
def command(
    broker: str | None,
    data: Path,
    port: int,
    host: str,
    config: Path | None,
    prefix: str | None,
    log_level: str,
    log_format: str | None,
    as_json: bool,
) -> None:
    """Run the service, embedded or as a Kafka worker. It prints its URL once it listens."""
    tables = read_toml(config) if config else {}
    if prefix is not None and isinstance(kafka := tables.setdefault("kafka", {}), dict):
        kafka["prefix"] = prefix
    with explained():
        settings = ServiceConfig.model_validate(tables)
    settings.check_files()
    logs.set_up(log_level, log_format == "json" if log_format else not sys.stderr.isatty(), settings.secrets())
    with bind(host, port, settings.http) as listener:
        log.info("starting; the first start compiles the learners, which takes a while", extra={"data": data})
        uvloop.run(_serve(_backend(broker, data, settings), listener, settings, as_json))
    log.info("stopped")


def _backend(broker: str | None, data: Path, settings: ServiceConfig) -> AbstractAsyncContextManager[Backend]:
    if broker is not None:
        from hedgerow.agent import declare
        from hedgerow.runtime.kafka.worker import KafkaWorker

        return KafkaWorker(declare, broker, data, settings, settings.kafka)
    from hedgerow.runtime.embedded import Embedded

    if settings.kafka.inputs:
        log.warning("[[kafka.inputs]] is not read, as no --broker is given")
    return Embedded(data, settings)


async def _serve(
    driver: AbstractAsyncContextManager[Backend], listener: socket.socket, settings: ServiceConfig, as_json: bool
) -> None:
    async with AsyncExitStack() as stack:
        with second_compiler():
            backend = await stack.enter_async_context(driver)
        url = await stack.enter_async_context(serving(backend, listener, settings.http, settings.limits))
        gc.freeze()
        # While a learner compiles in the background, the loop waits this long for the interpreter after each system
        # call or kernel. One transaction makes many, and Python's default is 5 ms.
        sys.setswitchinterval(0.0005)
        stopped = until_stopped(backend)
        log.info("listening", extra={"url": url})
        if as_json:
            print_json({"url": url})
        else:
            click.echo(f"Hedgerow is at {url}")
        await stopped
