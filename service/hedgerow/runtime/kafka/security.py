"""The members of the `[kafka]` table that say how to log in to the brokers."""

import os
import ssl
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, SecretStr, model_validator

from hedgerow.errors import InputError
from hedgerow.events.base import Settings

PASSWORD_VARIABLE = "HEDGEROW_KAFKA_PASSWORD"


def _password_from_environment() -> SecretStr | None:
    password = os.environ.get(PASSWORD_VARIABLE)
    return SecretStr(password) if password else None


class KafkaSecurity(Settings):
    """TLS and SASL."""

    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = Field(
        "PLAINTEXT", description="As the broker's listener requires."
    )
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = Field("PLAIN", description="For SASL.")
    sasl_username: str | None = Field(None, description="For SASL.")
    sasl_password: SecretStr | None = Field(
        default_factory=_password_from_environment, description=f"For SASL. By default ${PASSWORD_VARIABLE}."
    )
    ca_file: Path | None = Field(None, description="Authorities to trust, in PEM. By default the system's.")
    cert_file: Path | None = Field(None, description="The worker's own certificate in PEM, for mutual TLS.")
    key_file: Path | None = Field(None, description="Its private key, unless `cert_file` holds that too.")

    @model_validator(mode="after")
    def _is_as_secure_as_it_looks(self) -> Self:
        if "SASL" in self.security_protocol:
            if not (self.sasl_username and self.sasl_password):
                raise ValueError(f"SASL needs sasl_username, and sasl_password or ${PASSWORD_VARIABLE}")
        elif self.sasl_username:
            raise ValueError('sasl_username has no effect unless security_protocol is "SASL_SSL" or "SASL_PLAINTEXT"')
        if "SSL" not in self.security_protocol and (self.ca_file or self.cert_file or self.key_file):
            raise ValueError('certificates have no effect unless security_protocol is "SSL" or "SASL_SSL"')
        return self

    def connection(self) -> dict[str, Any]:
        """The security arguments of any aiokafka client."""
        return {
            "security_protocol": self.security_protocol,
            "ssl_context": self._tls() if "SSL" in self.security_protocol else None,
            "sasl_mechanism": self.sasl_mechanism,
            "sasl_plain_username": self.sasl_username,
            "sasl_plain_password": self.sasl_password.get_secret_value() if self.sasl_password else None,
        }

    def _tls(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file)
        except OSError as error:
            files = ", ".join(str(file) for file in (self.ca_file, self.cert_file, self.key_file) if file)
            raise InputError(f"cannot load the certificates for Kafka ({files}): {error}") from None
        return context
