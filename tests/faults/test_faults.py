"""A short fault run, and proof that its verifier can fail."""

import pytest

from tests.faults.run import FAULTS, Run, draw_faults
from tests.support.broker import local_broker, or_skip
from tests.support.deployment import Deployment

pytestmark = [pytest.mark.kafka, pytest.mark.slow]


def test_every_kind_of_fault_leaves_nothing_lost_repeated_or_miscounted(tmp_path):
    with or_skip(), local_broker() as node, Deployment(node.address, tmp_path) as site:
        run = Run(site, node, seed=7)
        run.inject(draw_faults(len(FAULTS), seed=7), events=150_000)
        wrong, counts = run.verify()
    assert wrong == []
    assert counts["predictions"] > 50_000 and counts["rejected"] > 500 and counts["expired"] > 500


@pytest.mark.parametrize(("broken", "complaint"), [("predictions", "answered twice"), ("changelog", "do not pair")])
def test_the_verifier_notices_when_one_topic_is_committed_apart(broker, tmp_path, broken, complaint):
    with Deployment(broker, tmp_path) as site:
        for number in range(2):
            (tmp_path / f"worker-{number}.broken").write_text(broken)
        run = Run(site, None, seed=7)
        run.inject([("kill_at", "written")], events=5000)
        wrong, _ = run.verify()
    assert any(complaint in fault for fault in wrong)
