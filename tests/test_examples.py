"""The examples of boosting, games, particle filters and routing run, and show what they say they do."""

import re
import runpy
from pathlib import Path

import pytest


def figures(name, capsys):
    """The numbers on each line that the example prints."""
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / name))
    return [
        [float(text) for text in re.findall(r"[0-9]+\.?[0-9]*", line)] for line in capsys.readouterr().out.splitlines()
    ]


def test_the_boosted_tenant_outlives_the_change(capsys):
    _, (frozen_before, live_before), _, (frozen_later, live_later) = figures("boosted_tenant.py", capsys)
    assert live_before < frozen_before + 0.5 < 8
    assert live_later < frozen_later / 3


def test_the_safest_prior_beats_every_single_expert_and_the_even_mix(capsys):
    (single,), (even,), (safest,), shares, _ = figures("safest_prior.py", capsys)
    assert safest < min(single, even)
    assert sum(shares) == pytest.approx(1, abs=0.02)


def test_the_demand_is_tracked_and_has_two_kinds_of_day(capsys):
    (error, noise, coverage), (slope, estimate), weekdays, weekends = figures("drifting_demand.py", capsys)
    assert error < 1.6 * noise
    assert 87 <= coverage <= 93
    assert estimate == pytest.approx(slope, abs=150)
    assert (*weekdays, *weekends) == pytest.approx((71, 18.5, 29, 12.5), rel=0.04)


def test_routing_between_models_beats_always_using_any_one(capsys):
    *models, (routed,) = figures("route_models.py", capsys)
    assert routed < 0.92 * min(loss for loss, _ in models)
    assert sorted(share for _, share in models)[-2] > 15
