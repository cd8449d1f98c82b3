"""A short fault run, and proof that its verifier can fail."""

import pytest

from tests.faults.brokers import BROKER_SETTINGS
from tests.faults.run import FAULTS, Run, draw_faults
from tests.support.broker import local_broker, or_skip
from tests.support.cluster import local_cluster
from tests.support.deployment import Deployment

pytestmark = [pytest.mark.kafka, pytest.mark.slow]


def test_every_kind_of_fault_leaves_nothing_lost_repeated_or_miscounted(tmp_path):
    with or_skip(), local_broker() as node, Deployment(node.address, tmp_path) as site:
        run = Run(site, node, seed=7)
        run.inject(draw_faults(FAULTS[1], len(FAULTS[1]), seed=7), events=150_000)
        wrong, counts = run.verify()
    assert wrong == []
    assert counts["predictions"] > 40_000
    assert all(counts[name] > 100 for name in ("rejected", "expired", "defaulted", "revised", "merged", "control"))
    assert counts["conflicting_question"] > 100 and counts["retired"] > 10
    assert all(counts[f"rounds of {name}"] > 500 for name in ("panel", "quantiles", "routed", "logged", "sized"))


def test_frozen_brokers_wrong_clocks_quotas_and_poison_leave_nothing_lost_or_repeated(tmp_path):
    faults = [("poison",), ("freeze_broker",), ("jump_clock", "172800"), ("throttle",), ("kill_broker",)]
    with or_skip(), local_cluster(settings=BROKER_SETTINGS) as cluster, Deployment(cluster.address, tmp_path) as site:
        run = Run(site, cluster, seed=7)
        run.inject(faults, events=50_000)
        assert {len(partition.replicas) for partition in cluster.partitions().values()} == {3}
        wrong, counts = run.verify()
    assert wrong == []
    assert counts["predictions"] > 15_000 and run.stalls.keys() == {"frozen", "killed"}


@pytest.mark.parametrize(("broken", "complaint"), [("predictions", "answered twice"), ("changelog", "do not pair")])
def test_the_verifier_notices_when_one_topic_is_committed_apart(broker, tmp_path, broken, complaint):
    with Deployment(broker, tmp_path) as site:
        for number in range(2):
            (tmp_path / f"worker-{number}.broken").write_text(broken)
        run = Run(site, None, seed=7)
        run.inject([("kill_at", "written")], events=5000)
        wrong, _ = run.verify()
    assert any(complaint in fault for fault in wrong)
