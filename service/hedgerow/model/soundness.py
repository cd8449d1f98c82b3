"""Whether state from outside is safe to run. Kernels check no index, so all that they index by is checked here."""

import numpy as np

from hedgerow.events.config import Limits
from hedgerow.model.dry_run import stays_finite
from hedgerow.model.layout import GENERATIONS
from hedgerow.model.model import Model
from hedgerow.model.parts import Parts, blank_rows, row_start

MOST_COUNTED = 2**53
MOST_SUMMED = 1e200  # far above the weighted losses of any stream, and far below overflow


def is_sound(model: Model, limits: Limits) -> bool:
    if model.ledger["by_features"] != model.by_features:
        return False
    parts, learner = model.parts(), model.plan.learner
    with np.errstate(all="ignore"):
        return bool(
            _columns_fit(model, parts, limits)
            and _counts_are_possible(parts)
            and (parts.tail is None or parts.tail.is_sound())
            and (learner.check(model.plan.setup, parts.memory()) if learner.check else stays_finite(model, (), limits))
            and np.isfinite(list(model.report()["weights"].values())).all()
        )


def _columns_fit(model: Model, parts: Parts, limits: Limits) -> bool:
    plan, names, ledger, ids = model.plan, model.names, parts.ledger, parts.profiles["id"]
    declared = plan.hypotheses is None or (names == tuple(plan.hypotheses.names) and parts.met == len(names))
    return bool(
        ("features" if model.by_features else "advice") in plan.learner.takes
        and declared
        and not (model.by_features and (plan.hypotheses or plan.task != "number"))
        and 0 <= parts.met <= ledger["capacity"] == len(names) == len(set(names))
        and len(ids) <= ledger["widest"] <= max(limits.experts, 2**16)
        and 0 <= ledger["next_id"] < 2**30
        and len(set(ids.tolist())) == len(ids)
        and ((ids >= 0) & (ids < ledger["next_id"])).all()
        and parts.profiles["shadow"].tolist() == [name in plan.shadow for name in names[: len(ids)]]
        and parts.rows[row_start(plan.shape, parts.met) :].tobytes()
        == blank_rows(plan, parts.met, len(names)).tobytes()
        and parts.join().tobytes() == model.state.tobytes()
    )


def _counts_are_possible(parts: Parts) -> bool:
    ledger, priors = parts.ledger, parts.accounts["prior"]
    for records in (parts.ledgers, parts.accounts, parts.profiles):
        for name in set(records.dtype.names or ()) - {"last_label", "majority", "classes"}:
            values = records[name]
            low, high = (-MOST_SUMMED, MOST_SUMMED) if values.dtype.kind == "f" else (0, MOST_COUNTED)
            if not ((values >= low) & (values <= high)).all():
                return False
    return bool(
        ledger["unseen"] <= ledger["rounds"]
        and ledger["generation"] <= GENERATIONS
        and ledger["dropped_prior"] >= 0
        and ((priors >= 1e-100) & (priors <= 1)).all()
    )
