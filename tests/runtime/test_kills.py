import pytest

from tests.runtime.kills import run
from tests.support.server import Server


@pytest.mark.slow
def test_acknowledged_events_survive_kills(tmp_path):
    with Server(tmp_path) as server:
        *_, totals = run(server, kills=4, seed=1)
    assert totals["events"] > 0


@pytest.mark.slow
def test_the_verifier_notices_a_server_that_forgets(tmp_path):
    with Server(tmp_path, module="tests.runtime.forgetful") as server, pytest.raises(AssertionError, match="lost"):
        list(run(server, kills=1, seed=1))
