"""A service with API keys, in each mode. A test module imports the fixtures, and its tests share one service."""

import uuid
from contextlib import ExitStack

import pytest

from tests.support.deployment import Deployment, until
from tests.support.server import Server

ADMIN, ACME, SHOPS, VIEWER = (f"{name}-0123456789abcdef" for name in ("admin", "acme", "shops", "viewer"))
SECRETS = {"HEDGEROW_ADMIN_KEY": ADMIN, "ACME": ACME, "SHOPS": SHOPS, "VIEWER": VIEWER}
SETTINGS = """
[defaults]
learner = "adahedge"

[http]
request_events = 1000
keys = [
    {name = "acme", env = "ACME", tenants = ["acme"]},
    {name = "shops", env = "SHOPS", tenants = ["shop-*", "depot"]},
    {name = "viewer", env = "VIEWER", admin = true, read_only = true},
]
"""


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("embedded"), config=SETTINGS, env=SECRETS, key=ADMIN) as server:
        yield server


@pytest.fixture(scope="module")
def worker(tmp_path_factory, broker):
    """One of two workers, so that half of the tenants belong to the other."""
    folder = tmp_path_factory.mktemp("kafka")
    with Deployment(broker, folder) as deployment, ExitStack() as stack:
        deployment.configure(SETTINGS)
        options = {"broker": broker, "config": (folder / "settings.toml").read_text(), "env": SECRETS, "key": ADMIN}
        first, second = (stack.enter_context(Server(folder / name, **options)) for name in "ab")
        until(lambda: deployment.assignments() == [2, 2], "the workers to share the shards")
        until(lambda: all(it.call("GET", "/v1/tenants").status == 200 for it in (first, second)), "their answers")
        first.deployment = deployment
        yield first


@pytest.fixture(scope="module", params=["embedded", pytest.param("worker", marks=pytest.mark.kafka)])
def service(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def tenant():
    """A name that no other test uses."""
    return f"t-{uuid.uuid4().hex[:12]}"


def question(tenant, id, **advice):
    return {"tenant": tenant, "id": id, "advice": advice or {"a": 1, "b": 0}}


def label(tenant, id, value=1):
    return {"tenant": tenant, "id": id, "label": value}
