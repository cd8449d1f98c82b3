"""One learner's run through a file, on the engine that the service uses."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from hedgerow.engine.core import Engine
from hedgerow.errors import InputError
from hedgerow.events.batches import Inputs, Result
from hedgerow.events.codec import decode_batch
from hedgerow.events.inputs import Kind
from hedgerow.events.settings import Snapshot, TenantSettings
from hedgerow.replay.batches import Batch, Source
from hedgerow.replay.contenders import FOREVER, WAITS, Contender, patient
from hedgerow.replay.oracles.history import History
from hedgerow.replay.scratch import ScratchStore
from hedgerow.replay.states import ANY_TENANT, import_event

ONE_TENANT_MB, CACHE_MB = 32, 256  # unless the settings file says


class Trial:
    def __init__(self, contender: Contender, source: Source, warm: Mapping[str, Snapshot]) -> None:
        self.contender, self._distinct, self._warm = contender, source.distinct, warm
        config = contender.config
        tenants = {pattern: self._patient(config.settings_for(pattern)) for pattern in config.tenants}
        changes: dict[str, Any] = {"defaults": self._patient(config.defaults), "tenants": tenants}
        if "cache_mb" not in config.model_fields_set:
            changes["cache_mb"] = ONE_TENANT_MB if source.one_tenant else CACHE_MB
        self._store = ScratchStore()
        self.engine = Engine(self._store, config.model_copy(update=changes), trace=self._is_traced)
        self._history: History | None = None
        self.statuses: Counter[str] = Counter()
        self.starts: dict[str, dict[str, Any] | None] = {}  # the records of warm tenants, before the file
        self._orphans: Counter[str] = Counter()
        self._now = -(2**62)

    def close(self) -> None:
        self._store.close()

    def take(self, batch: Batch, answers: bool, history: History | None) -> Result:
        """With ``answers`` the result is sure to hold the predictions."""
        self._history = history
        if self._warm:
            self._warm_up(
                [name for name in dict.fromkeys(batch.tenants) if name not in self.starts], int(batch.times[0])
            )
        self._now = max(self._now, int(batch.times.max()))
        limits = self.engine.config.limits
        events = batch.rounds.events(limits) if batch.rounds else decode_batch(batch.inputs(), limits)
        result = self.engine.process(events, self._now, predictions=answers)
        self._store.write(result.changes)
        while self.engine.overdue:
            more = self.engine.process(decode_batch(Inputs(), limits), self._now, predictions=answers)
            self._store.write(more.changes)
            result.predictions += more.predictions
            result.rejected += more.rejected
            result.learned += more.learned
            result.statuses += more.statuses
        if history:
            history.add(result.learned)
        self.statuses += result.statuses
        return result

    def finish(self) -> Iterator[int]:
        """The lines of the labels that still wait for a question. None can come now, so they count as orphans."""
        for tenant, (_, _, line) in self.engine.early_labels():
            self._orphans[tenant or ""] += 1
            yield line

    def tenants(self) -> list[str]:
        return self.engine.tenants(most=self.engine.tenant_count)

    def record(self, tenant: str) -> dict[str, Any] | None:
        record = self.engine.record(tenant)
        if record and self._orphans[tenant]:
            record |= {"orphaned": record["orphaned"] + record["early_labels"], "early_labels": 0}
        return record

    def export(self, tenant: str, longest_delay: float) -> Snapshot | None:
        """With the waits of a live tenant, and a timeout that leaves room for the file's slowest label."""
        if (snapshot := self.engine.export(tenant)) is None:
            return None
        start = self._start_of(tenant)
        live = self._overridden(start.settings) if start else self.contender.settings_for(tenant)
        waits = {name: getattr(live, name) for name in WAITS if getattr(snapshot.settings, name) in (0, FOREVER)}
        if "label_timeout" in waits and longest_delay > live.label_timeout / 2:
            waits["label_timeout"] = min(2 * longest_delay, FOREVER)
        return snapshot.model_copy(update={"settings": snapshot.settings.model_copy(update=waits)})

    def _is_traced(self, tenant: str) -> bool:
        return self._history is not None and self._history.follows(tenant)

    def _patient(self, settings: TenantSettings) -> TenantSettings:
        return patient(settings, self._distinct, settings.model_fields_set)

    def _start_of(self, tenant: str) -> Snapshot | None:
        return self._warm.get(tenant) or self._warm.get(ANY_TENANT)

    def _overridden(self, settings: TenantSettings) -> TenantSettings:
        changed = settings.changed_by(TenantSettings.model_validate(self.contender.given))
        if not changed.learns_like(settings):
            raise InputError(
                "a warm start brings its own learner and settings; only its timeouts and window can change"
            )
        return changed

    def _warm_up(self, tenants: list[str], time: int) -> None:
        events = []
        for tenant in filter(None, tenants):
            if snapshot := self._start_of(tenant):
                settings = patient(self._overridden(snapshot.settings), self._distinct, self.contender.given)
                events.append(import_event(tenant, snapshot.model_copy(update={"settings": settings})))
        inputs = Inputs([Kind.CONTROL] * len(events), events, [time] * len(events))
        result = self.engine.process(decode_batch(inputs, self.engine.config.limits), self._now)
        if result.rejected:
            raise InputError(f"the warm start failed: {msgspec.json.decode(result.rejected[0][1])['detail']}")
        self._store.write(result.changes)
        self.starts |= {tenant: self.engine.record(tenant) for tenant in tenants}
