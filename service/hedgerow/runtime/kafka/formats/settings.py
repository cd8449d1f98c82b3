"""The tables `[kafka.registry]` and `[kafka.outputs]` of the settings file."""

import base64
from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, model_validator
from yarl import URL

from hedgerow.events.base import Settings
from hedgerow.runtime.kafka.security import Certificates, secret_field

PASSWORD_VARIABLE, TOKEN_VARIABLE = "HEDGEROW_REGISTRY_PASSWORD", "HEDGEROW_REGISTRY_TOKEN"
SCHEMA_TYPES = {"avro": "AVRO", "protobuf": "PROTOBUF", "json-schema": "JSON"}  # with the registry's names for them

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]


class RegistrySettings(Certificates):
    """How to reach the schema registry."""

    url: str = Field(description="Where its REST API starts.")
    username: str | None = Field(None, description="For basic authentication, such as an API key.")
    password: SecretStr | None = secret_field(PASSWORD_VARIABLE, "For basic authentication.")
    token: SecretStr | None = secret_field(TOKEN_VARIABLE, "A bearer token, in place of those two.")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        url = URL(self.url)
        if url.scheme not in ("http", "https") or not url.host or url.query or url.fragment:
            raise ValueError("url must be like https://HOST:PORT or https://HOST/PATH")
        if url.user or url.password:
            raise ValueError("url is shown in messages, so give the credentials as username and password")
        if bool(self.username) != bool(self.password):
            raise ValueError(f"give both username and password (or ${PASSWORD_VARIABLE}), or neither")
        if self.username and self.token:
            raise ValueError("give a username or a token, and not both")
        if url.scheme == "http" and (self.ca_file or self.cert_file or self.key_file):
            raise ValueError("certificates have no effect unless url starts with https")
        return self

    def authorization(self) -> dict[str, str]:
        """The header that logs in, if any."""
        if self.password:
            pair = f"{self.username}:{self.password.get_secret_value()}"
            return {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
        return {"Authorization": f"Bearer {self.token.get_secret_value()}"} if self.token else {}

    def secrets(self) -> list[str]:
        return [secret.get_secret_value() for secret in (self.password, self.token, self.key_password) if secret]


class OutputSettings(Settings):
    """Names for the output topics, in place of those that start with the prefix, and the predictions' format."""

    predictions: TopicName | None = None
    regret: TopicName | None = None
    policies: TopicName | None = None
    rejected: TopicName | None = None
    predictions_format: Literal["json", "avro", "protobuf", "json-schema"] = Field(
        "json", description="All but json are in the registry's framing."
    )
