"""A login as Faust takes it."""

from collections.abc import Mapping
from typing import Any

import faust
from faust.auth import OAuthCredentials


def faust_credentials(connection: Mapping[str, Any]) -> Any:
    """The `broker_credentials` of an app, from the result of `KafkaSecurity.connection`."""
    tls = connection["ssl_context"]
    if "SASL" not in connection["security_protocol"]:
        return faust.SSLCredentials(tls) if tls else None
    if tokens := connection["sasl_oauth_token_provider"]:
        return OAuthCredentials(oauth_cb=tokens, ssl_context=tls)
    return faust.SASLCredentials(
        username=connection["sasl_plain_username"],
        password=connection["sasl_plain_password"],
        mechanism=connection["sasl_mechanism"],
        ssl_context=tls,
    )
