"""What the feed publishes about a set of shadows."""

from typing import Any

from hedgerow.paging.shadows import Shadows, Tally


def policy_record(shadows: Shadows) -> dict[str, Any]:
    """The fields of a ``PolicyRecord``, but for the tenant and the time."""
    return {
        "policy": shadows.policy,
        "cache_size": shadows.size,
        "sample_rate": shadows.rate,
        "accesses": shadows.accesses,
        "switches": shadows.switches,
        "weights": shadows.weights,
        **_ratios(shadows.total(), ""),
        **_ratios(shadows.recent(), "recent_"),
    }


def _ratios(tally: Tally, prefix: str) -> dict[str, Any]:
    accesses = max(tally.accesses, 1)
    return {
        f"{prefix}miss_ratios": {name: misses / accesses for name, misses in tally.policies.items()},
        f"{prefix}miss_ratio": tally.misses / accesses,
        f"{prefix}gain_over_lru": tally.gain_over_lru,
    }


def regret_record(shadows: Shadows) -> dict[str, Any]:
    """The learner's part of a regret record. The loss is the follower's, and no theorem covers its switches."""
    total, recent = shadows.total(), shadows.recent()
    return {
        "learner": "fixed-share",
        "task": "paging",
        "rounds": total.accesses,
        "loss": total.misses,
        "best_expert": total.best,
        "best_loss": total.policies[total.best],
        "regret": total.misses - total.policies[total.best],
        "bound": None,
        "delay_cost": 0.0,
        "weights": shadows.weights,
        "expert_losses": total.policies,
        "recent_rounds": recent.accesses,
        "recent_loss": recent.misses,
        "recent_regret": recent.misses - recent.policies[recent.best],
        "estimated": shadows.rate < 1,
        "policy": shadows.policy,
    }
