"""The settings of a login, and OAUTHBEARER's tokens, without a broker."""

import asyncio
import threading
import time
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from hedgerow.runtime.kafka import tokens
from hedgerow.runtime.kafka.internals.errors import LoginError, TokenUnavailableError
from hedgerow.runtime.kafka.security import KafkaSecurity, OAuthSettings
from hedgerow.runtime.kafka.settings import KafkaSettings
from tests.support.manual import ROOT
from tests.support.token_server import SECRET, TokenServer

OAUTH = {"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER"}
CLIENT = {"token_url": "https://127.0.0.1/token", "client_id": "me", "client_secret": SECRET}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with TokenServer(tmp_path_factory.mktemp("tokens")) as server:
        yield server


@pytest.fixture
def server(running):
    running.answer, running.requests, running.issued = None, [], []
    return running


@pytest.fixture
def clock(monkeypatch):
    """The monotonic clock of the token provider alone, which moves only when a test moves it."""
    clock = SimpleNamespace(now=0.0, time=time.time)
    clock.monotonic = lambda: clock.now
    monkeypatch.setattr(tokens, "time", clock)
    return clock


def provider(**settings):
    return tokens.TokenProvider(OAuthSettings(**settings))


async def settled(provider):
    """Wait for the renewal that runs in the background."""
    await asyncio.gather(asyncio.wrap_future(provider._renewal), return_exceptions=True)


def test_every_setting_is_listed():
    page = (ROOT / "docs" / "security.md").read_text()
    assert [
        name for name in (*KafkaSecurity.model_fields, *OAuthSettings.model_fields) if f"`{name}`" not in page
    ] == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (OAUTH, r"needs the table \[kafka.oauth\]"),
        ({"oauth": CLIENT}, "oauth has no effect unless security_protocol"),
        ({"security_protocol": "SASL_SSL", "oauth": CLIENT}, "oauth has no effect unless sasl_mechanism"),
        (OAUTH | {"oauth": CLIENT, "sasl_username": "me"}, "sasl_username has no effect"),
        (OAUTH | {"oauth": CLIENT | {"client_id": None}}, "give token_url, client_id"),
        (OAUTH | {"oauth": CLIENT | {"token_url": "http://login.invalid/token"}}, "in the clear"),
        (OAUTH | {"oauth": CLIENT | {"token_url": "https://me:pass@127.0.0.1/"}}, "no user name or password"),
        (OAUTH | {"oauth": CLIENT | {"token_url": "127.0.0.1/token"}}, "must be like https"),
        (OAUTH | {"oauth": CLIENT | {"provider": "time:time"}}, "has no effect beside provider"),
        (OAUTH | {"oauth": {"provider": "no_such_signer:sign"}}, "No module named 'no_such_signer'"),
        (OAUTH | {"oauth": CLIENT | {"extensions": {"pool": "a\x01b"}}}, "extensions"),
        ({"security_protocol": "SSL", "key_file": "a.key"}, "without cert_file"),
        ({"sasl_password": SECRET, "sasl_username": "me"}, "no effect"),
    ],
)
def test_settings_that_cannot_work_are_refused_without_showing_the_secret(settings, message):
    with pytest.raises(ValidationError, match=message) as refusal:
        KafkaSettings(**settings)
    assert SECRET[-9:] not in str(refusal.value) and "input_value" not in str(refusal.value)


async def test_one_token_serves_every_thread_and_is_renewed_in_the_background(server, clock):
    source = provider(**server.settings(scope="a b", arguments={"audience": "x"}))
    elsewhere = asyncio.to_thread(asyncio.run, source.token())
    assert set(await asyncio.gather(elsewhere, *(source.token() for _ in range(20)))) == set(server.issued)
    assert server.requests == [{"grant_type": "client_credentials", "scope": "a b", "audience": "x"}]
    clock.now = 0.6 * server.life
    assert await source.token() == server.issued[0]
    await settled(source)
    assert [await source.token()] == server.issued[1:]


async def test_a_token_outlasts_the_absence_of_its_server_but_is_never_given_out_expired(server, clock):
    source = provider(**server.settings())
    first, server.answer = await source.token(), (503, {})
    clock.now = 0.8 * server.life
    for _ in range(5):
        assert await source.token() == first
        await settled(source)
    assert len(server.requests) == 2
    clock.now = 0.95 * server.life
    with pytest.raises(TokenUnavailableError, match="status 503"):
        await source.token()
    server.answer, clock.now = None, server.life
    assert await source.token() == server.issued[1]


@pytest.mark.parametrize(
    ("changes", "answer", "message"),
    [
        ({"client_secret": "a+guess"}, None, r"status 401 \(invalid_client: \*\*\* is not the secret\)"),
        ({"ca_file": None}, None, "not trusted .* see oauth.ca_file"),
        ({}, (302, {}), "status 302"),
        ({}, (200, ["a web page"]), "is not a token"),
        ({}, (200, {"access_token": "a\x01b"}), "is not a token"),
    ],
)
async def test_a_refusal_is_explained(server, changes, answer, message):
    server.answer = answer
    with pytest.raises(LoginError, match=message):
        await provider(**server.settings(**changes)).token()


@pytest.mark.parametrize(
    ("expires_in", "unit", "kept"), [(20, 1, 20), (20, 1000, 20), (900, 1000, 60), (-7200, 1000, 60), (None, 1, 60)]
)
async def test_a_function_is_called_again_by_the_expiry_or_within_a_minute(clock, expires_in, unit, kept):
    async def sign(region):
        token = f"{region}-{clock.now}"
        return token if expires_in is None else (token, int(unit * (time.time() + expires_in)))

    source = provider(provider=sign, arguments={"region": "north"})
    assert await source.token() == "north-0.0"
    clock.now = 0.4 * kept
    assert await source.token() == "north-0.0"
    clock.now = kept
    assert await source.token() == f"north-{kept}"


async def test_a_function_that_hangs_is_called_again(clock, monkeypatch):
    monkeypatch.setattr(tokens, "FETCH_TIMEOUT", 0.05)
    released = threading.Event()
    calls = iter([released.wait, lambda: "token"])
    source = provider(provider=lambda: next(calls)())
    with pytest.raises(TokenUnavailableError, match="gave no token"):
        await source.token()
    monkeypatch.setattr(tokens, "FETCH_TIMEOUT", 10)
    clock.now = 60
    assert await source.token() == "token"
    released.set()


async def test_a_function_that_fails_is_named():
    with pytest.raises(LoginError, match=r"provider <lambda> failed with TypeError: .*'region'"):
        await provider(provider=lambda region: "token").token()
