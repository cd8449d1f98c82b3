"""Time in a backtest: how long questions wait, and what becomes of those that still wait when the file ends.

Three settings make something happen when a wait is over: ``default_label``, ``label_hold`` and ``experts``. The file's
own times drive them. A table with no times is *paced*: each row takes one tick, and the waits are counted in rows.
"""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow.events.inputs import Kind
from hedgerow.events.settings import TenantSettings
from hedgerow.replay.batches import TICK, Batch, Source

FOREVER = 100 * 365 * 86400.0
ENOUGH_LABELS = 10  # to tell from their absence that a file was cut off


def longest_wait(settings: TenantSettings) -> float:
    """The seconds after which all that a tenant holds back is answered and learned. 0 if it holds nothing back."""
    timeout = 0 if settings.default_label is None else settings.label_timeout
    return timeout + settings.label_hold + (settings.advice_wait if settings.experts else 0)


def waits_for(settings: TenantSettings, source: Source, given: Container[str]) -> dict[str, Any]:
    """The waits that a backtest has in place of a live tenant's. Those ``given`` by the user stay, if there are times.

    No label is too late, unless silence has a meaning. Ids are remembered throughout, if any could recur.
    """
    waits: dict[str, Any] = {name: FOREVER for name in ("label_timeout", "dedupe_window") if name not in given}
    if settings.default_label is not None:
        waits.pop("label_timeout", None)
    if source.distinct:
        waits["dedupe_window"] = 0
    if source.paced_delay is not None:
        merging = 0 if source.distinct else len(settings.experts or [""]) - 1
        waits |= {"advice_wait": _rows(merging), "label_hold": 0, "label_timeout": FOREVER}
        waits |= {} if source.distinct else {"dedupe_window": FOREVER}
        if settings.default_label is not None:
            waits["label_timeout"] = min(_rows(source.paced_delay + merging), FOREVER)
    return waits


def _rows(count: int) -> float:
    """The seconds from a row until after ``count`` more, and before the next."""
    return (count * TICK + TICK // 2) / 1000


@dataclass
class Arrivals:
    """When a file's questions and labels came, in milliseconds."""

    first_question: int | None = None
    last_question: int = 0
    labels: int = 0
    trailing_labels: int = 0  # after the last question

    def see(self, batch: Batch) -> None:
        asked, told = np.flatnonzero(batch.kinds == Kind.QUESTION), batch.kinds == Kind.LABEL
        self.labels += int(told.sum())
        if len(asked):
            if self.first_question is None:
                self.first_question = int(batch.times[asked[0]])
            self.last_question, self.trailing_labels = int(batch.times[asked[-1]]), 0
        self.trailing_labels += int(told[asked[-1] if len(asked) else 0 :].sum())

    @property
    def span(self) -> float:
        """The seconds from the first question to the last."""
        return 0.0 if self.first_question is None else (self.last_question - self.first_question) / 1000

    def cut_off(self, mean_delay: float) -> bool:
        """Whether the file ends while labels are still on their way, as one that was exported today does.

        By Little's law, the number on their way at any moment is their rate times their mean delay. In a complete
        file, about that many follow the last question.

        >>> [Arrivals(0, 100_000, 1000, trailing).cut_off(mean_delay=20) for trailing in (3, 190)]
        [True, False]
        """
        on_their_way = self.labels * min(mean_delay / self.span, 1) if self.span > 0 else 0
        return on_their_way >= ENOUGH_LABELS and self.trailing_labels < on_their_way / 4
