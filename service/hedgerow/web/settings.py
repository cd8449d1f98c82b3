"""The `[http]` table of the settings file."""

import os
import ssl
from pathlib import Path
from typing import Self

from pydantic import Field, PositiveInt, model_validator

from hedgerow.errors import InputError
from hedgerow.events.base import Duration, Name, Settings

ADMIN_VARIABLE = "HEDGEROW_ADMIN_KEY"
SHORTEST_KEY = 16


class Key(Settings):
    """An API key. The secret itself is never in the settings file."""

    name: Name = Field(description="What logs call it.")
    file: Path | None = Field(None, description="A file that holds the secret.")
    env: str | None = Field(None, description="Or the environment variable that holds it.")
    admin: bool = Field(False, description="It reaches every tenant, and the metrics.")
    tenants: tuple[Name, ...] = Field((), description='Or the tenants that it reaches: names, or prefixes as "shop-*".')
    read_only: bool = Field(False, description="It can change nothing.")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.file is None) == (self.env is None):
            raise ValueError("give either file or env, to say where the secret is")
        if self.admin == bool(self.tenants):
            raise ValueError("give either admin = true or a list of tenants")
        if any("*" in entry[:-1] for entry in self.tenants):
            raise ValueError("tenants: a star can only end a prefix")
        return self

    def secret(self) -> str:
        try:
            found = self.file.read_text("utf-8-sig", "replace") if self.file else os.environ.get(self.env or "", "")
        except OSError as error:
            raise InputError(f"the file of the key {self.name!r} cannot be read: {error.strerror}") from None
        secret = found.strip()
        if len(secret) < SHORTEST_KEY or not all("!" <= letter <= "~" for letter in secret):
            raise InputError(
                f"the {'file' if self.file else 'environment variable'} of the key {self.name!r} must hold at least "
                f"{SHORTEST_KEY} ASCII characters with no spaces, such as the output of `openssl rand -hex 24`"
            )
        return secret


class HttpSettings(Settings):
    """Who may call the HTTP API, and how much they may send."""

    keys: tuple[Key, ...] = Field((), description=f"API keys, besides the admin key in ${ADMIN_VARIABLE}.")
    cert_file: Path | None = Field(None, description="A certificate chain in PEM. With it the server speaks HTTPS.")
    key_file: Path | None = Field(None, description="Its private key, unless `cert_file` holds that too.")
    request_bytes: PositiveInt = Field(8_000_000, description="The size of a list of events.")
    request_events: PositiveInt = Field(10_000, le=100_000, description="The length of a list of events.")
    queue_bytes: PositiveInt = Field(
        128_000_000, description="Memory for requests that await their commit. One tenant or key gets a quarter."
    )
    metric_tenants: int = Field(100, ge=0, description="The most tenants that have Prometheus series of their own.")
    read_timeout: Duration = Field(60, gt=0, description="How long a request's body may take to arrive.")

    @model_validator(mode="after")
    def _has_its_certificate(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file is the private key of cert_file, which is missing; API keys go in keys")
        return self

    def all_keys(self) -> list[Key]:
        keys = list(self.keys)
        if os.environ.get(ADMIN_VARIABLE):
            keys.append(Key(name=ADMIN_VARIABLE, env=ADMIN_VARIABLE, admin=True))
        if file := os.environ.get(f"{ADMIN_VARIABLE}_FILE"):
            keys.append(Key(name=f"{ADMIN_VARIABLE}_FILE", file=Path(file), admin=True))
        return keys

    def tls(self) -> ssl.SSLContext | None:
        if self.cert_file is None:
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self.cert_file, self.key_file)
        except OSError as error:
            raise InputError(f"cannot load the certificate {self.cert_file} and its key: {error}") from None
        return context
