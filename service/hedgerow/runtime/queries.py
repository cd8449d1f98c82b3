"""Reads of one partition's committed state."""

from typing import TYPE_CHECKING, Any, Literal

import msgspec

from hedgerow.events.listing import Selection

if TYPE_CHECKING:  # Clients import this module, and have no need of numba.
    from hedgerow.engine.core import Engine


class Query(msgspec.Struct, frozen=True, omit_defaults=True):
    what: Literal[
        "tenants",
        "records",
        "details",
        "record",
        "settings",
        "policy",
        "export",
        "question",
        "rejections",
        "history",
        "transfer",
    ]
    tenant: str | None = None
    id: str = ""
    names: tuple[str, ...] = ()
    selection: Selection = Selection()
    most: int = 100
    scope: tuple[str, ...] = ("*",)
    """For a query that names no tenant: whole names, and prefixes that end in a star."""
    after: str | None = None
    """Workers of state format 1 always send it, and get answers as they would give them. In a rolling upgrade they
    answer ``tenants``, ``history`` and ``rejections`` with plain lists of records, and ignore ``selection``."""
    shard: int | None = None
    """For a transfer, which has a request of a backup or a restore as its ``body``, and gets bytes."""
    body: bytes = b""


def in_scope(scope: tuple[str, ...], tenant: str) -> bool:
    """
    >>> [in_scope(("acme", "shop-*"), name) for name in ("acme", "acme2", "shop-1")]
    [True, False, True]
    """
    return any(tenant.startswith(entry[:-1]) if entry.endswith("*") else tenant == entry for entry in scope)


class Reader:
    """Answers queries between batches. Answers are JSON values, with None for what does not exist."""

    def __init__(self, engine: "Engine") -> None:
        self.engine = engine

    def answer(self, query: Query) -> Any:
        """Raises ``InputError``."""
        if query.after is None or query.what not in ("tenants", "history", "rejections"):
            return self._answer(query)
        selection = Selection(after=(0, query.after))
        found = self._answer(msgspec.structs.replace(query, selection=selection))
        if query.what == "tenants":
            records = self.engine.views.records(sorted(name for _, name in found["ranks"]))
            return [record or {"tenant": name} for name, record in records.items()]
        return (
            [record for _, record in found["rejections"]] if query.what == "rejections" else found and found["history"]
        )

    def _answer(self, query: Query) -> Any:
        engine, tenant = self.engine, query.tenant or ""
        match query.what:
            case "tenants":
                return engine.views.ranks(query.selection, query.scope, query.most)
            case "records":
                return engine.views.records(query.names)
            case "transfer":
                return engine.transfer(query.body)
            case "question":
                return engine.question(tenant, query.id)
            case "export":
                snapshot = engine.export(tenant)
                return snapshot and snapshot.model_dump(mode="json", exclude_none=True)
            case "rejections":
                text = query.selection.search.casefold()
                return engine.views.rejections(
                    query.tenant, lambda name: text in name.casefold() and in_scope(query.scope, name), query.most
                )
            case "record" | "history" | "details":
                return getattr(engine.views, query.what)(tenant)
            case "settings" | "policy":
                return getattr(engine, query.what)(tenant)
