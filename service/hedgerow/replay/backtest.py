"""Several learners on one file, read once."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import msgspec

from hedgerow.events.batches import Result
from hedgerow.events.settings import Snapshot
from hedgerow.learners.losses import CODES
from hedgerow.replay.batches import Batch, Source
from hedgerow.replay.clock import Arrivals
from hedgerow.replay.contenders import Contender
from hedgerow.replay.curves import Curves
from hedgerow.replay.exports import Writer
from hedgerow.replay.health import health_notes
from hedgerow.replay.oracles.learned import LearnedRounds
from hedgerow.replay.oracles.mixes import Oracles
from hedgerow.replay.rejections import Rejections
from hedgerow.replay.trial import Trial
from hedgerow.replay.verdicts.scores import Scores
from hedgerow.tables.notes import lookalikes

ESTIMATING = 1000  # tenants, from which the mean delay of labels is taken


class _Refusal(msgspec.Struct):
    offset: int
    reason: str
    detail: str


class Backtest:
    """A context. Oracles are found for the first ``oracles`` tenants, and curves kept unless ``charts`` is None."""

    def __init__(
        self,
        source: Source,
        contenders: Sequence[Contender],
        rejections: Rejections,
        warm: Mapping[str, Snapshot],
        oracles: float = 0,
        charts: Sequence[str] | None = None,
    ) -> None:
        self.source, self.rejections = source, rejections
        self._learned = LearnedRounds(oracles, charts or ()) if oracles else None
        self.trials = [
            Trial(each, source, warm, None if at else self._learned, Scores(charts or ()))
            for at, each in enumerate(contenders)
        ]
        self.ailing = Counter[str]()  # the tenants that have each health code, once ``notes`` has been called
        self.curves = None if charts is None else Curves(self.trials, charts)
        self._arrivals = Arrivals()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for part in filter(None, (*self.trials, self._learned)):
            part.close()

    def run(
        self,
        predictions: Writer | None,
        advance: Callable[[float], None],
        settle: bool | None = None,
        see: Callable[[Batch], None] = lambda _: None,
    ) -> None:
        """``settle`` says whether time runs on after the file. By default it does unless the file is cut off."""
        for batch in self.source.batches(advance):
            self.rejections.add_faults(self.source)
            self._arrivals.see(batch)
            see(batch)
            for part in self.curves.cut(batch) if self.curves else [batch]:
                for trial in self.trials:
                    self._report(trial, trial.take(part, predictions is not None), predictions)
            self.rejections.require(self._taken, at_end=False)
        self.rejections.add_faults(self.source)
        if any(trial.longest_wait for trial in self.trials) and self._arrivals.first_question is not None:
            self._end_waits(settle, predictions)
        for trial in self.trials:
            self.rejections.add(
                (line, "orphan", "id: the file has no question for this label") for line in trial.finish()
            )
        self.rejections.require(self._taken, at_end=True)
        if self.curves:
            self.curves.finish()

    def notes(self) -> list[str]:
        """What the user should know of the file, once it has run."""
        first, notes = self.trials[0], list(self.source.notes)
        notes += lookalikes("tenants", self.tenants())
        if duplicates := first.statuses["duplicate"]:
            notes.append(f"{duplicates:,} event(s) repeat an earlier id, and were not counted again")
        if (delay := self.source.longest_delay) > first.contender.config.defaults.label_timeout:
            notes.append(
                f"labels come up to {delay / 86400:.3g} days late, so a tenant needs a label_timeout above that"
            )
        notes += first.evaluation.notes()
        self.ailing.clear()
        notes += health_notes(map(self._count_health, filter(None, map(first.record, first.tenants()))))
        return [*notes, *filter(None, [self.rejections.summary()])]

    def tenants(self) -> list[str]:
        return sorted({tenant for trial in self.trials for tenant in trial.tenants()})

    def oracles(self, tenant: str) -> Oracles | None:
        """None unless every learner has had one and the same loss, and the first has kept what it learned."""
        first, stretches = self.trials[0], [trial.scores.by_tenant.get(tenant, []) for trial in self.trials]
        if not (self._learned and stretches[0]) or len({it.scoring for each in stretches for it in each}) > 1:
            return None
        plan, record, start = stretches[0][-1].plan, first.engine.record(tenant), first.starts.get(tenant)
        oracles = self._learned.oracles(tenant, CODES[plan.loss], plan.settings.quantile)
        return (
            oracles
            if oracles and record and oracles.rounds == record["rounds"] - (start["rounds"] if start else 0)
            else None
        )

    def states(self) -> Iterator[tuple[str, Snapshot]]:
        trial = self.trials[0]
        for tenant in trial.tenants():
            if trial.engine.policy(tenant) is None and (state := trial.export(tenant, self.source.longest_delay)):
                yield tenant, state

    @property
    def _taken(self) -> int:
        return sum(trial.statuses[status] for trial in self.trials for status in ("answered", "applied")) + sum(
            trial.engine.next_answer is not None for trial in self.trials
        )

    def _count_health(self, record: dict[str, Any]) -> dict[str, Any]:
        self.ailing.update({finding["code"] for finding in record["health"]})
        return record

    def _end_waits(self, settle: bool | None, predictions: Writer | None) -> None:
        first, notes, paced = self.trials[0], self.source.notes, self.source.paced_delay is not None
        cut_off = settle is None and not paced and self._arrivals.cut_off(self.mean_delay())
        settle, before = not cut_off if settle is None else settle, first.engine.pending_count
        for trial in self.trials:
            self._report(trial, trial.end_waits(settle, predictions is not None), predictions)
        settled = before - first.engine.pending_count
        if cut_off:
            notes.add(
                f"the file ends while labels are on their way, so {first.engine.pending_count:,} question(s) stay "
                "pending; if no label is missing, --settle learns them"
            )
        elif settled > 0 and not paced:
            notes.add(
                f"{settled:,} question(s) still waited when the file ended, and were settled as if no label is "
                "missing; --no-settle leaves them pending"
            )
            if not self._arrivals.span:
                notes.add("the file has no times, so no wait ended before it did, and predictions learned from none")

    def mean_delay(self) -> float:
        first = self.trials[0]
        records = filter(None, map(first.record, first.engine.tenants(most=ESTIMATING)))
        pairs = [(it["label_delay"], it["questions"]) for it in records if it.get("label_delay") is not None]
        return sum(delay * count for delay, count in pairs) / max(sum(count for _, count in pairs), 1)

    def _report(self, trial: Trial, results: Iterable[Result], predictions: Writer | None) -> None:
        for result in results:
            if predictions and result.predictions:
                predictions(self._named(trial, result))
            refusals = (msgspec.json.decode(record, type=_Refusal) for _, record in result.rejected)
            self.rejections.add(map(msgspec.structs.astuple, refusals))

    def _named(self, trial: Trial, result: Result) -> list[bytes]:
        if len(self.trials) == 1:
            return [record for _, record in result.predictions]
        end = b',"learner":%b}' % msgspec.json.encode(trial.contender.name)
        return [record[:-1] + end for _, record in result.predictions]
