"""One learner's run through a file, on the engine that the service uses."""

import math
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np

from hedgerow.engine.core import Engine
from hedgerow.errors import InputError
from hedgerow.events.batches import Inputs, Result
from hedgerow.events.codec import decode_batch
from hedgerow.events.columns import Events
from hedgerow.events.decoding import DECLINED
from hedgerow.events.inputs import Kind
from hedgerow.events.settings import Snapshot, TenantSettings
from hedgerow.learners import registry
from hedgerow.replay.batches import Batch, Source
from hedgerow.replay.clock import FOREVER, longest_wait, waits_for
from hedgerow.replay.contenders import Contender
from hedgerow.replay.off_policy import Evaluation
from hedgerow.replay.oracles.learned import LearnedRounds
from hedgerow.replay.scratch import ScratchStore
from hedgerow.replay.states import ANY_TENANT, import_event
from hedgerow.replay.verdicts.dating import goes_back, redate
from hedgerow.replay.verdicts.scores import Scores

ONE_TENANT_MB, CACHE_MB = 32, 256  # unless the settings file says


class Trial:
    def __init__(
        self,
        contender: Contender,
        source: Source,
        warm: Mapping[str, Snapshot],
        learned: LearnedRounds | None,
        scores: Scores,
    ) -> None:
        self.scores, self._goes_back = scores, False
        self.contender, self._source, self._warm, self._learned = contender, source, warm, learned
        self.longest_wait = 0.0  # of any tenant; see ``clock.longest_wait``
        self._merges = False  # whether any tenant has ``experts``
        self._chooses = False  # whether any tenant's task is choice
        self.evaluation = Evaluation(lambda tenant: bool((self.engine.settings(tenant) or {}).get("label_hold")))
        config = contender.config
        tenants = {pattern: self._for_backtest(config.settings_for(pattern)) for pattern in config.tenants}
        changes: dict[str, Any] = {"defaults": self._for_backtest(config.defaults), "tenants": tenants}
        if "cache_mb" not in config.model_fields_set:
            changes["cache_mb"] = ONE_TENANT_MB if source.one_tenant else CACHE_MB
        self._store = ScratchStore()
        self.engine = Engine(self._store, config.model_copy(update=changes), trace=lambda _: True, history=False)
        self.statuses: Counter[str] = Counter()
        self.starts: dict[str, dict[str, Any] | None] = {}  # the records of warm tenants, before the file
        self._orphans: Counter[str] = Counter()
        self._own_timeouts: set[str] = set()  # tenants whose label_timeout the file has set
        self._now = -(2**62)

    def close(self) -> None:
        self._store.close()

    def take(self, batch: Batch, answers: bool) -> Iterator[Result]:
        """With ``answers`` the results are sure to hold the predictions."""
        if self._warm:
            self._warm_up(
                [name for name in dict.fromkeys(batch.tenants) if name not in self.starts], int(batch.times[0])
            )
        self._now = max(self._now, int(batch.times.max()))
        self._goes_back = not self.longest_wait and (self._goes_back or goes_back(batch))
        redated = batch if self._goes_back else None
        controls = np.flatnonzero(batch.kinds == Kind.CONTROL).tolist()
        if batch.rounds and not self._merges:  # In columns an empty cell is a null, by which an expert has spoken.
            yield from self._run(batch.rounds.events(self.engine.config.limits), answers, redated=redated)
            return
        inputs = batch.inputs()
        if controls:
            values = list(inputs.values)
            for at in controls:
                values[at] = self._with_timeout(batch.tenants[at], values[at] or b"")
            inputs = inputs._replace(values=values)
        events = self._decoded(inputs)
        for control in map(events.objects.get, controls):
            if given := getattr(getattr(control, "snapshot", None) or control, "settings", None):
                self._chooses |= _is_choice(given)
        yield from self._run(events, answers, redated=redated)
        for settings in filter(None, map(self.engine.settings, {batch.tenants[at] for at in controls})):
            self.longest_wait = max(self.longest_wait, longest_wait(TenantSettings.model_validate(settings)))

    def end_waits(self, settle: bool, answers: bool) -> Iterator[Result]:
        """Answer the questions that still wait for advice. With ``settle``, let time run on until all is learned."""
        present = self._now + math.ceil(1000 * self.longest_wait) + 1
        yield from self._run(self._decoded(Inputs()), answers, present)
        if settle:
            self._now = present + 1
            yield from self._run(self._decoded(Inputs()), answers)

    def finish(self) -> Iterator[int]:
        """The lines of the labels that still wait for a question. None can come now, so they count as orphans."""
        self.evaluation.finish()
        for tenant, (_, _, line) in self.engine.early_labels():
            self._orphans[tenant or ""] += 1
            yield line

    def tenants(self) -> list[str]:
        return self.engine.tenants(most=self.engine.tenant_count)

    def record(self, tenant: str) -> dict[str, Any] | None:
        record = self.engine.record(tenant)
        if record and self._orphans[tenant]:
            record |= {"orphaned": record["orphaned"] + record["early_labels"], "early_labels": 0}
        if record and tenant in self.evaluation.values:
            record |= {"estimates": self.evaluation.values[tenant].estimates()}
        return record

    def export(self, tenant: str, longest_delay: float) -> Snapshot | None:
        """With the waits of a live tenant, and a timeout that leaves room for the file's slowest label."""
        if (snapshot := self.engine.export(tenant)) is None:
            return None
        start, live = self._start_of(tenant), self._live_settings(tenant)
        changed = waits_for(live, self._source, self.contender.given if start else live.model_fields_set)
        waits = {name: getattr(live, name) for name in changed if getattr(snapshot.settings, name) == changed[name]}
        if "label_timeout" in waits and longest_delay > live.label_timeout / 2:
            waits["label_timeout"] = min(2 * longest_delay, FOREVER)
        return snapshot.model_copy(update={"settings": snapshot.settings.model_copy(update=waits)})

    def _decoded(self, inputs: Inputs) -> Events:
        return decode_batch(inputs, self.engine.config.limits)

    def _run(
        self, events: Events, answers: bool, present: int | None = None, redated: Batch | None = None
    ) -> Iterator[Result]:
        """The engine may leave some of what falls due for further calls."""
        while True:
            result = self.engine.process(events, self._now, present=present, predictions=answers or self._chooses)
            if self._chooses:
                self.evaluation.see(events, result)
            self._store.write(result.changes)
            self.statuses.update(result.statuses)
            if redated:
                redate(redated, result.learned)
            self.scores.add(result.learned)
            if self._learned:
                self._learned.add(result.learned)
            yield result
            if not self.engine.overdue:
                return
            events = self._decoded(Inputs())

    def _for_backtest(self, settings: TenantSettings, given: Container[str] | None = None) -> TenantSettings:
        waits = waits_for(settings, self._source, settings.model_fields_set if given is None else given)
        settings = settings.changed_by(TenantSettings.model_validate(waits))
        self.longest_wait = max(self.longest_wait, longest_wait(settings))
        self._chooses |= _is_choice(settings)
        self._merges |= bool(settings.experts)
        return settings

    def _with_timeout(self, tenant: str, control: bytes) -> bytes:
        """A tenant to which the file gives a ``default_label`` gets back the timeout that it has in the service."""
        try:
            event = msgspec.json.decode(control)
        except DECLINED:
            return control
        if not isinstance(settings := event.get("settings"), dict):
            return control
        if "label_timeout" in settings:
            self._own_timeouts.add(tenant)
        if settings.get("default_label") is None or tenant in self._own_timeouts:
            return control
        settings["label_timeout"] = self._live_settings(tenant).label_timeout
        return msgspec.json.encode(event)

    def _live_settings(self, tenant: str) -> TenantSettings:
        start = self._start_of(tenant)
        return self._overridden(start.settings) if start else self.contender.settings_for(tenant)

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
                settings = self._for_backtest(self._overridden(snapshot.settings), self.contender.given)
                events.append(import_event(tenant, snapshot.model_copy(update={"settings": settings})))
        inputs = Inputs([Kind.CONTROL] * len(events), events, [time] * len(events))
        result = self.engine.process(self._decoded(inputs), self._now)
        if result.rejected:
            raise InputError(f"the warm start failed: {msgspec.json.decode(result.rejected[0][1])['detail']}")
        self._store.write(result.changes)
        self.starts |= {tenant: self.engine.record(tenant) for tenant in tenants}


def _is_choice(settings: TenantSettings) -> bool:
    if settings.task or settings.learner not in registry.names():
        return settings.task == "choice"
    return registry.find(settings.learner).tasks[0] == "choice"
