"""Reads of one partition's committed state."""

from typing import Any, Literal

import msgspec

from hedgerow.engine.batches import Result
from hedgerow.engine.core import Engine


class Query(msgspec.Struct, frozen=True):
    what: Literal["tenants", "record", "settings", "policy", "export", "question", "rejections", "history"]
    tenant: str | None = None
    id: str = ""
    after: str = ""
    most: int = 100


class Reader:
    """Answers queries between batches. Answers are JSON values, with None for what does not exist."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def committed(self, result: Result) -> None:
        """See a committed result, for the recent rejections and history."""

    def answer(self, query: Query) -> Any:
        """Raises ``InputError``."""
        engine, tenant = self._engine, query.tenant or ""
        match query.what:
            case "tenants":
                return [engine.record(name) for name in engine.tenants(query.after, query.most)]
            case "question":
                return engine.question(tenant, query.id)
            case "export":
                snapshot = engine.export(tenant)
                return snapshot and snapshot.model_dump(mode="json", exclude_none=True)
            case "record" | "settings" | "policy":
                return getattr(engine, query.what)(tenant)
        return []
