"""The members of the `[kafka]` table that say how to log in to the brokers."""

import os
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, ImportString, SecretStr, model_validator

from hedgerow.errors import InputError
from hedgerow.events.base import Settings

PASSWORD_VARIABLE = "HEDGEROW_KAFKA_PASSWORD"
KEY_PASSWORD_VARIABLE = "HEDGEROW_KAFKA_KEY_PASSWORD"
CLIENT_SECRET_VARIABLE = "HEDGEROW_KAFKA_CLIENT_SECRET"

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_CLIENT_CREDENTIALS = {"token_url", "client_id", "client_secret", "scope", "ca_file"}
# What RFC 7628 allows in an extension of a login.
_ExtensionName = Annotated[str, Field(pattern=r"^[A-Za-z]+$")]
_ExtensionValue = Annotated[str, Field(pattern=r"^[ -~]+$")]


def secret_field(variable: str, meaning: str) -> Any:
    """A field whose default is an environment variable. A secret made from a file often ends in a line break."""

    def from_environment() -> SecretStr | None:
        value = os.environ.get(variable, "").rstrip("\r\n")
        return SecretStr(value) if value else None

    return Field(default_factory=from_environment, description=f"{meaning} By default ${variable}.")


class OAuthSettings(Settings):
    """Where OAUTHBEARER's tokens come from: a token server, by the client credentials grant, or a function."""

    model_config = ConfigDict(hide_input_in_errors=True)

    token_url: str | None = Field(None, description="The token server's endpoint.")
    client_id: str | None = Field(None, description="For the token server.")
    client_secret: SecretStr | None = secret_field(CLIENT_SECRET_VARIABLE, "For the token server.")
    scope: str | None = Field(None, description="The scopes to ask for, with spaces between them.")
    ca_file: Path | None = Field(
        None, description="Authorities to trust for the token server. By default the system's."
    )
    provider: ImportString[Callable[..., Any]] | None = Field(
        None, description="In place of a token server: MODULE:FUNCTION, which returns a token, or one and its expiry."
    )
    arguments: dict[str, str] = Field({}, description="The function's keywords, or more fields for the token server.")
    extensions: dict[_ExtensionName, _ExtensionValue] = Field({}, description="Sent to the broker with each token.")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.provider:
            if unused := sorted(name for name in _CLIENT_CREDENTIALS & self.model_fields_set if getattr(self, name)):
                raise ValueError(f"{unused[0]} has no effect beside provider")
        elif not (self.token_url and self.client_id and self.client_secret):
            raise ValueError(
                f"give token_url, client_id, and client_secret or ${CLIENT_SECRET_VARIABLE}; or else give provider"
            )
        else:
            url = urlsplit(self.token_url)
            if url.scheme not in ("https", "http") or not url.hostname or "@" in url.netloc:
                raise ValueError("token_url must be like https://HOST/PATH, with no user name or password in it")
        return self

    @property
    def in_clear(self) -> bool:
        """Whether the client's secret would cross a network unencrypted."""
        url = urlsplit(self.token_url or "")
        return url.scheme == "http" and url.hostname not in _LOOPBACK


class Certificates(Settings):
    """What a client of TLS needs."""

    model_config = ConfigDict(hide_input_in_errors=True)

    ca_file: Path | None = Field(None, description="Authorities to trust, in PEM. By default the system's.")
    cert_file: Path | None = Field(None, description="The worker's own certificate in PEM, for mutual TLS.")
    key_file: Path | None = Field(None, description="Its private key, unless `cert_file` holds that too.")
    key_password: SecretStr | None = secret_field(KEY_PASSWORD_VARIABLE, "For a private key that is encrypted.")

    def tls(self, peer: str) -> ssl.SSLContext:
        def key_password() -> str:  # OpenSSL asks only for an encrypted key. By itself it would prompt on the terminal.
            if not self.key_password:
                raise InputError(f"{self.key_file or self.cert_file} is encrypted: set ${KEY_PASSWORD_VARIABLE}")
            return self.key_password.get_secret_value()

        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file, key_password)
        except OSError as error:
            files = ", ".join(str(file) for file in (self.ca_file, self.cert_file, self.key_file) if file)
            raise InputError(
                f"cannot load the certificates for {peer} ({files}): {error}. They must be in PEM, and a private key "
                "must go with its certificate and its password."
            ) from None
        return context


class KafkaSecurity(Certificates):
    """TLS and SASL."""

    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = Field(
        "PLAINTEXT", description="As the broker's listener requires."
    )
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = Field(
        "PLAIN", description="For SASL."
    )
    sasl_username: str | None = Field(None, description="For PLAIN and SCRAM.")
    sasl_password: SecretStr | None = secret_field(PASSWORD_VARIABLE, "For PLAIN and SCRAM.")
    oauth: OAuthSettings | None = Field(None, description="For OAUTHBEARER.")

    @model_validator(mode="after")
    def _is_as_secure_as_it_looks(self) -> Self:
        if "SASL" not in self.security_protocol:
            if unused := next((name for name in ("sasl_username", "oauth") if getattr(self, name)), None):
                raise ValueError(f'{unused} has no effect unless security_protocol is "SASL_SSL" or "SASL_PLAINTEXT"')
        elif self.sasl_mechanism == "OAUTHBEARER":
            if not self.oauth:
                raise ValueError("OAUTHBEARER needs the table [kafka.oauth]")
            if self.sasl_username:
                raise ValueError("sasl_username has no effect with OAUTHBEARER: give oauth.client_id")
            if self.oauth.in_clear and self.security_protocol == "SASL_SSL":
                raise ValueError("oauth.token_url would send the client's secret in the clear: use https")
        elif self.oauth:
            raise ValueError('oauth has no effect unless sasl_mechanism is "OAUTHBEARER"')
        elif not (self.sasl_username and self.sasl_password):
            raise ValueError(f"SASL needs sasl_username, and sasl_password or ${PASSWORD_VARIABLE}")
        if "SSL" not in self.security_protocol and (self.ca_file or self.cert_file or self.key_file):
            raise ValueError('certificates have no effect unless security_protocol is "SSL" or "SASL_SSL"')
        if self.key_file and not self.cert_file:
            raise ValueError("key_file has no effect without cert_file")
        return self

    def secrets(self) -> list[str]:
        """What no log may show."""
        known = (self.sasl_password, self.key_password, self.oauth.client_secret if self.oauth else None)
        return [secret.get_secret_value() for secret in known if secret]

    def connection(self) -> dict[str, Any]:
        """The security arguments of any aiokafka client. Clients that share the result also share their tokens."""
        from hedgerow.runtime.kafka.tokens import TokenProvider  # It imports aiokafka, which the embedded mode spares.

        return {
            "security_protocol": self.security_protocol,
            "ssl_context": self.tls("Kafka") if "SSL" in self.security_protocol else None,
            "sasl_mechanism": self.sasl_mechanism if "SASL" in self.security_protocol else "PLAIN",
            "sasl_plain_username": self.sasl_username,
            "sasl_plain_password": self.sasl_password.get_secret_value() if self.sasl_password else None,
            "sasl_oauth_token_provider": TokenProvider(self.oauth) if self.oauth else None,
        }
