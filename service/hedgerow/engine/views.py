"""The reads of a partition that are for people. Health is judged at the partition's clock, so it moves on with time."""

from collections.abc import Callable, Sequence
from typing import Any

from hedgerow.engine.history.index import FEWEST
from hedgerow.engine.partition import Partition
from hedgerow.engine.publishing import Publisher
from hedgerow.engine.storage.store import TENANT_PREFIX
from hedgerow.engine.tenant import Tenant
from hedgerow.events.listing import Selection
from hedgerow.model.details import expert_details, panel_details

LISTED_EXPERTS = 50_000  # in all the records of one answer
DETAILED_EXPERTS = 1000


class Views:
    """Answers are JSON values, with None for a tenant that does not exist."""

    def __init__(self, partition: Partition, publisher: Publisher) -> None:
        self._partition, self._publisher = partition, publisher

    def record(self, name: str) -> dict[str, Any] | None:
        tenant = self._find(name)
        return self._record(tenant) if tenant else None

    def records(self, names: Sequence[str]) -> dict[str, dict[str, Any] | None]:
        """By name, for those that are here. If they grow too large, they end with a name that has None."""
        found, experts = dict[str, dict[str, Any] | None](), 0
        for name in names:
            if self._partition.store.has(TENANT_PREFIX + name.encode()):
                if experts > LISTED_EXPERTS:
                    return found | {name: None}
                if record := self.record(name):
                    found[name], experts = record, experts + len(record["weights"])
        return found

    def ranks(self, selection: Selection, scope: tuple[str, ...], most: int) -> dict[str, Any]:
        """See ``Listing.select``. While only a few tenants are yet to be published, it is exact for those too."""
        partition = self._partition
        return partition.overview.select(selection, scope, most, partition.clock, self._publisher.unpublished(FEWEST))

    def history(self, name: str) -> dict[str, Any] | None:
        tenant = self._find(name)
        return self._partition.curves.of(tenant, self._record(tenant)) if tenant else None

    def details(self, name: str) -> dict[str, Any] | None:
        if (tenant := self._find(name)) is None:
            return None
        model = tenant.model
        experts = expert_details(model, self._record(tenant)) if model else []
        return {
            "experts": experts[:DETAILED_EXPERTS] + self._partition.curves.retired(tenant),
            "more_experts": max(len(experts) - DETAILED_EXPERTS, 0),
            "panel": model and panel_details(model),
        }

    def rejections(self, name: str | None, wanted: Callable[[str], bool], most: int) -> dict[str, Any]:
        """Those under one name, or under all that are ``wanted``. See ``Rejections.of``."""
        rejections = self._partition.rejections
        return rejections.of(rejections.names(most, wanted) if name is None else [name], most)

    def _find(self, name: str) -> Tenant | None:
        self._partition.tenants.trim()
        return self._partition.tenants.find(name)

    def _record(self, tenant: Tenant) -> dict[str, Any]:
        return self._partition.record_of(tenant, self._partition.clock)
