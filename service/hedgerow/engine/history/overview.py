"""Keeps the index of tenants up to date, and answers the overview's queries from it."""

from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import Any

from hedgerow.engine.history.index import BITS, DELETED, FEWEST, UNKNOWN, StoredRows, blank_row, row_of
from hedgerow.engine.history.listing import Listing
from hedgerow.engine.storage.store import TENANT_PREFIX, StateStore
from hedgerow.engine.storage.tenants import Tenants
from hedgerow.engine.tenant import Tenant
from hedgerow.errors import CompilingError
from hedgerow.events.listing import Selection

READ_AT_ONCE = 300  # tenants that one query, or one round of publishing, reads for want of their rows


class Overview:
    """``record_of`` gives a tenant's regret record. The ``Listing`` is built when it is first needed."""

    def __init__(
        self, store: StateStore, tenants: Tenants, record_of: Callable[[Tenant], dict[str, Any]], enabled: bool
    ) -> None:
        self._store, self._tenants, self._record_of, self._enabled = store, tenants, record_of, enabled
        self._stored = StoredRows(store)
        self._listing: Listing | None = None
        self._unlisted: dict[int, bytes] = {}  # rows that the listing has yet to take
        self._lacks_rows = self._stored.count + FEWEST < tenants.count  # as after an upgrade

    def enter(self, tenant: Tenant, record: Mapping[str, Any]) -> None:
        """Take a tenant's present regret record."""
        if not self._enabled:
            return
        try:
            row = row_of(tenant, record)
        except Exception:  # A plug-in can put anything in its record. Its tenant is then found only by name.
            row = blank_row(tenant.code, UNKNOWN)
        self._stored.unsaved[tenant.code] = self._unlisted[tenant.code] = row
        if self._listing is not None and tenant.code not in self._listing.places:
            self._listing.add(tenant.code, tenant.name)

    def remove(self, code: int) -> None:
        self._stored.unsaved[code] = blank_row(code, DELETED)
        self._unlisted.pop(code, None)
        if self._listing is not None:
            self._listing.remove(code)

    def save(self, written: Iterable[Tenant]) -> None:
        """End a batch. Any tenant that is new is among those ``written``."""
        if self._listing is not None:
            for tenant in written:
                if tenant.code not in self._listing.places:
                    self._listing.add(tenant.code, tenant.name)
            if len(self._listing) > 2 * self._tenants.count + 1000:  # Most of its places are those of deleted tenants.
                self._listing = None
        self._stored.save(self._tenants.count)
        self._flush()

    def catch_up(self) -> None:
        """Read some of the tenants whose rows are missing or out of date. Call it between batches."""
        if not self._enabled:
            return
        self._read(list(self._stored.outdated))
        if self._lacks_rows:
            unknown = self._listed().unknown()
            self._lacks_rows = self._read(unknown) < len(unknown)

    def select(
        self, selection: Selection, scope: tuple[str, ...], most: int, now: int, changed: Iterable[int]
    ) -> dict[str, Any]:
        """See ``Listing.select``. Rows are as last published, but those of the ``changed`` are first made anew."""
        self._lacks_rows = True
        self.catch_up()
        self._read(changed)
        return self._listed().select(selection, scope, most, now)

    def _read(self, codes: Iterable[int]) -> int:
        """Make the rows of the first of these tenants, but not of one whose learner is compiling. Returns how many."""
        return sum(map(self._read_one, islice(codes, READ_AT_ONCE)))

    def _read_one(self, code: int) -> bool:
        listing = self._listing
        self._tenants.trim()
        try:
            tenant = self._tenants.by_code(code, listing.name_of(code) if listing and code in listing.places else None)
        except CompilingError:
            return False
        if tenant:
            self.enter(tenant, self._record_of(tenant))
        else:
            self.remove(code)
        return True

    def _listed(self) -> Listing:
        if self._listing is None:
            rows = self._stored.rows()
            rows = rows[rows["health"] < BITS["quarantined"]]  # The others are read again, in case they are mended.
            self._listing = Listing([key[1:].decode() for key in self._store.keys(TENANT_PREFIX)], rows)
        self._flush()
        return self._listing

    def _flush(self) -> None:
        if self._listing is not None and self._unlisted:
            self._listing.update(self._unlisted)
        self._unlisted = {}
