"""A tenant's regret record."""

import logging
from typing import Any

import msgspec

from hedgerow.engine import health
from hedgerow.engine.head import AT, COUNTS, STORED_WORDS
from hedgerow.engine.tenant import Tenant
from hedgerow.errors import HedgerowError
from hedgerow.events.outputs import Regret

log = logging.getLogger(__name__)
encode = msgspec.json.Encoder().encode

_TIME, _LABELS, _DELAYS, _QUESTION, _LABEL = map(
    AT.__getitem__, ("time", "labels", "delays", "last_question", "last_label")
)
_NOTHING_KNOWN: dict[str, Any] = {
    **dict.fromkeys(("rounds", "loss", "delay_cost", "recent_rounds", "recent_loss"), 0),
    **dict.fromkeys(("best_expert", "best_loss", "regret", "bound", "recent_regret")),
    "weights": {},
    "expert_losses": {},
}


def regret_record(tenant: Tenant, gathering: int, early_truths: int, now: int | None = None) -> dict[str, Any]:
    head = tenant.head[:STORED_WORDS].tolist()
    head[AT["early_labels"]] += early_truths
    record = {"tenant": tenant.name, "time": head[_TIME], **_report(tenant), "gathering": gathering}
    record.update(zip(COUNTS, head, strict=False))
    record["label_delay"] = head[_DELAYS] / head[_LABELS] / 1000 if head[_LABELS] else None
    record["last_question_time"], record["last_label_time"] = head[_QUESTION] or None, head[_LABEL] or None
    record["health"] = record.get("health", []) + health.findings(tenant, head, now)
    return record


def _report(tenant: Tenant) -> dict[str, Any]:
    unknown = []
    try:
        if source := tenant.model or tenant.feed:
            return source.report()
    except HedgerowError:
        raise
    except Exception:  # A plug-in's own code runs here.
        log.exception("the learner of the tenant %r cannot describe itself", tenant.name)
        unknown = [
            {"code": "rejections", "detail": "Its learner fails to describe itself. The service's log says why."}
        ]
    settings = tenant.settings
    return {"learner": settings.learner, "task": settings.task or "number", **_NOTHING_KNOWN, "health": unknown}


def encode_within(record: dict[str, Any], most_bytes: int) -> bytes:
    """The record as JSON. If it is too large, its largest field is halved until it fits, and it says so."""
    while len(text := encode(record)) > most_bytes:
        name = max(record, key=lambda name: len(encode(record[name])))
        value, record = record[name], record | {"truncated": True}
        if name in ("weights", "expert_losses") and len(value) > 1:
            weights, losses = record["weights"], record["expert_losses"]
            kept = sorted(value, key=lambda it: (it != record["best_expert"], -weights.get(it, 0)))[: len(value) // 2]
            record["weights"] = {expert: weights[expert] for expert in kept if expert in weights}
            record["expert_losses"] = {expert: losses[expert] for expert in kept if expert in losses}
        elif isinstance(value, list) and value:
            record[name] = value[: len(value) // 2]
        elif name in Regret.model_fields and Regret.model_fields[name].is_required():
            return encode(record)  # No topic's limit is this low.
        else:
            del record[name]
    return text
