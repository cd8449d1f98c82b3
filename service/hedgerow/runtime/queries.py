"""Reads of one partition's committed state."""

from collections.abc import Iterator
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from hedgerow.events.batches import Result
from hedgerow.runtime.recent import RecentRecords, Rejections

if TYPE_CHECKING:  # Clients import this module, and have no need of numba.
    from hedgerow.engine.core import Engine

PAGE_EXPERTS = 50_000  # in all the records of a page


class Query(msgspec.Struct, frozen=True):
    what: Literal["tenants", "record", "settings", "policy", "export", "question", "rejections", "history"]
    tenant: str | None = None
    id: str = ""
    after: str = ""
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
        self._history, self._rejections = RecentRecords(), Rejections()

    def committed(self, result: Result) -> None:
        """See a committed result, for the recent rejections and history."""
        self._rejections.add(result.rejected)
        for key, record in result.regret:
            if record is None:
                self._history.forget(key)
                self._rejections.forget(key)
            else:
                self._history.add(key, record)

    def answer(self, query: Query) -> Any:
        """Raises ``InputError``."""
        engine, tenant = self.engine, query.tenant or ""
        match query.what:
            case "tenants":
                return self._page(query)
            case "question":
                return engine.question(tenant, query.id)
            case "export":
                snapshot = engine.export(tenant)
                return snapshot and snapshot.model_dump(mode="json", exclude_none=True)
            case "history":
                latest = engine.record(tenant)
                return latest and self._history.of(tenant.encode(), latest)
            case "rejections" if query.tenant is not None:
                return self._rejections.latest(query.most, lambda name: name == tenant)
            case "rejections":
                return self._rejections.latest(query.most, lambda name: in_scope(query.scope, name))
            case "record" | "settings" | "policy":
                return getattr(engine, query.what)(tenant)

    def _page(self, query: Query) -> list[Any]:
        """Records in order of name. If they grow too large, the page ends with the next tenant's name alone."""
        names = sorted({name for entry in query.scope for name in self._names(entry, query.after, query.most)})
        page, experts = list[Any](), 0
        for name in names[: query.most]:
            if experts > PAGE_EXPERTS:
                return [*page, {"tenant": name}]
            page.append(self.engine.record(name))
            experts += len(page[-1]["weights"])
        return page

    def _names(self, entry: str, after: str, most: int) -> Iterator[str]:
        stem = entry.removesuffix("*")
        if stem > after and self.engine.settings(stem) is not None:
            yield stem
        if stem != entry:
            yield from takewhile(lambda name: name.startswith(stem), self.engine.tenants(max(stem, after), most))
