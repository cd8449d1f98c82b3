"""What the feed publishes about a set of shadows."""

from typing import Any

from hedgerow.paging.shadows import Shadows, Tally


def records(shadows: Shadows) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields of a ``PolicyRecord``, but for the tenant and the time, and the learner's part of a regret record."""
    plan, weights = shadows.plan, shadows.weights
    total, recent = shadows.total("misses"), shadows.total("misses", recent=True)
    in_bytes = [shadows.total("bytes"), shadows.total("bytes", recent=True)] if plan.sized else []
    scored, scored_lately = in_bytes if plan.objective == "bytes" else (total, recent)
    policy = {
        "policy": shadows.policy,
        "cache_size": round(shadows.follower.head["resident"] / shadows.rate) if plan.sized else plan.capacity,
        "cache_bytes": plan.capacity if plan.sized else None,
        "objective": plan.objective,
        "sample_rate": shadows.rate,
        "accesses": shadows.accesses,
        "switches": shadows.switches,
        "weights": weights,
        **_ratios("", total),
        **_ratios("recent_", recent),
        **_ratios("byte_", *in_bytes[:1]),
        **_ratios("recent_byte_", *in_bytes[1:]),
        "gain_over_lru": scored.gain_over_lru,
        "recent_gain_over_lru": scored_lately.gain_over_lru,
        "miss_ratio_curve": curve_points(total, recent, *in_bytes),
    }
    # The loss is the follower's, and no theorem covers its switches.
    return policy, {
        "learner": "fixed-share",
        "task": "paging",
        "loss_name": "missed bytes" if plan.objective == "bytes" else "misses",
        "rounds": total.requested,
        "loss": scored.missed,
        "best_expert": scored.best,
        "best_loss": scored.policies[scored.best],
        "regret": scored.missed - scored.policies[scored.best],
        "bound": None,
        "delay_cost": 0.0,
        "weights": weights,
        "expert_losses": scored.policies,
        "recent_rounds": recent.requested,
        "recent_loss": scored_lately.missed,
        "recent_regret": scored_lately.missed - scored_lately.policies[scored_lately.best],
        "estimated": shadows.rate < 1,
        "policy": policy["policy"],
    }


def _ratios(prefix: str, tally: Tally | None = None) -> dict[str, Any]:
    requested = max(tally.requested, 1) if tally else 1
    return {
        f"{prefix}miss_ratios": tally and {name: missed / requested for name, missed in tally.policies.items()},
        f"{prefix}miss_ratio": tally and tally.missed / requested,
    }


def curve_points(total: Tally, recent: Tally, *in_bytes: Tally) -> list[dict[str, Any]]:
    """The fields of each ``CurvePoint``. With sizes, the same two tallies follow in bytes."""
    return [
        {
            "size": size,
            "miss_ratio": ratio,
            "recent_miss_ratio": recent.curve[size],
            "byte_miss_ratio": in_bytes[0].curve[size] if in_bytes else None,
            "recent_byte_miss_ratio": in_bytes[1].curve[size] if in_bytes else None,
        }
        for size, ratio in total.curve.items()
    ]
