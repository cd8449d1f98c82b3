"""Reads of one partition's committed state."""

from typing import TYPE_CHECKING, Any, Literal

import msgspec

from hedgerow.events.listing import Selection

if TYPE_CHECKING:  # Clients import this module, and have no need of numba.
    from hedgerow.engine.core import Engine


class Query(msgspec.Struct, frozen=True):
    what: Literal[
        "ranks", "records", "details", "record", "settings", "policy", "export", "question", "rejections", "history"
    ]
    tenant: str | None = None
    id: str = ""
    names: tuple[str, ...] = ()
    selection: Selection = Selection()
    most: int = 100
    scope: tuple[str, ...] = ("*",)
    """For a query that names no tenant: whole names, and prefixes that end in a star."""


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
        engine, tenant = self.engine, query.tenant or ""
        match query.what:
            case "ranks":
                return engine.views.ranks(query.selection, query.scope, query.most)
            case "records":
                return engine.views.records(query.names)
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
