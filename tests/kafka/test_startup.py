"""A worker that cannot run says why."""

import socket

import pytest
from pydantic import ValidationError

from hedgerow.agent import declare
from hedgerow.errors import HedgerowError
from hedgerow.events.config import EngineConfig
from hedgerow.runtime.kafka.settings import KafkaSettings
from hedgerow.runtime.kafka.worker import KafkaWorker


async def start(address, folder, **settings):
    async with KafkaWorker(declare, address, folder, EngineConfig(), KafkaSettings(connect_timeout=0, **settings)):
        pass


async def test_an_unreachable_broker_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(HedgerowError, match=f"cannot reach a Kafka broker at {address}: .* Check the address"):
            await start(address, tmp_path / "no" / "such" / "folder")


@pytest.mark.parametrize("address", ["127.0.0.1:port", "http://127.0.0.1:1", "", "127.0.0.1:99999"])
async def test_a_malformed_address_is_named(tmp_path, address):
    with pytest.raises(HedgerowError, match="HOST:PORT"):
        await start(address, tmp_path)


@pytest.mark.parametrize(
    ("stream", "config", "fix"),
    [
        ("questions", {"cleanup_policy": "compact"}, "questions has cleanup.policy=compact: set it to delete"),
        ("changelog", {"cleanup_policy": "compact,delete"}, "set it to compact"),
        ("rejected", {"max_message_bytes": 1000}, "rejected needs max.message.bytes of at least"),
    ],
)
async def test_topics_that_would_lose_data_are_refused_with_the_fix(site, stream, config, fix):
    site.create(stream, **config)
    with pytest.raises(HedgerowError, match=fix):
        await start(site.broker, site.folder, prefix=site.prefix)


async def test_more_replicas_than_brokers_are_refused(site):
    with pytest.raises(HedgerowError, match=r"refused to create .*replication factor"):
        await start(site.broker, site.folder, prefix=site.prefix, replication=99)


async def test_two_workers_cannot_share_a_folder(site):
    async with KafkaWorker(declare, site.broker, site.folder, EngineConfig(), KafkaSettings(prefix=site.prefix)):
        with pytest.raises(HedgerowError, match="give each its own --data"):
            await start(site.broker, site.folder, prefix=site.prefix)


@pytest.mark.parametrize(
    "settings",
    [{"security_protocol": "SASL_SSL"}, {"sasl_username": "me", "sasl_password": "secret"}, {"ca_file": "ca.pem"}],
)
def test_security_settings_that_would_have_no_effect_are_refused(settings, monkeypatch):
    monkeypatch.delenv("HEDGEROW_KAFKA_PASSWORD", raising=False)
    with pytest.raises(ValidationError, match=r"SASL needs|no effect"):
        KafkaSettings(**settings)
