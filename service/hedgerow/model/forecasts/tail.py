"""The end of the state of a tenant that has a panel or quantiles, as Python changes it between rounds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from hedgerow.jit import Words
from hedgerow.learners.forecasts.state import SERIES, SERIES_WORDS
from hedgerow.model.forecasts.layout import FIRST_ROW, HORIZON_CODES, SUMMARY, SUMMARY_WORDS

if TYPE_CHECKING:
    from hedgerow.model.plan import Plan

LARGEST_SUM = 1e100
MOST_HORIZONS = 200  # that are described
_SIGNED = {
    *("last_label", "last_error", "recent_error", "gains", "stretch", "last_miss", "recent_miss"),
    *("scale_model", "shift_model", "excess"),
}


@dataclass
class Tail:
    """Its arrays may be views of a state."""

    summaries: NDArray[Any]  # one SUMMARY
    rows: Words  # a row of words for each series and horizon
    names: Sequence[str]  # the experts of the words that follow each SERIES

    @classmethod
    def new(cls) -> Self:
        return cls(np.zeros(1, SUMMARY), np.zeros((FIRST_ROW, SERIES_WORDS)), ())

    @classmethod
    def of(cls, words: Words, names: Sequence[str]) -> Self:
        """Raises ``ValueError`` if the words are no tail."""
        summaries = words[:SUMMARY_WORDS].view(SUMMARY)
        width = summaries["width"].item()
        if width not in (SERIES_WORDS, SERIES_WORDS + len(names)) or words[-1:].view(np.int64)[0] != len(words):
            raise ValueError("its series do not fill it")
        return cls(summaries, words[SUMMARY_WORDS:-1].reshape(-1, width), tuple(names[: width - SERIES_WORDS]))

    @property
    def summary(self) -> Any:
        return self.summaries[0]

    @property
    def codes(self) -> NDArray[np.int64]:
        return self.rows.view(np.int64)[:, 0]

    def join(self, names: Sequence[str], inherit: Mapping[str, str], more: int = 0) -> list[Words]:
        """Its words, for these experts and with so many more rows. An heir starts as its source stands."""
        rows = self.rows
        if tuple(names) != tuple(self.names):
            rows, known = np.zeros((len(rows), SERIES_WORDS + len(names))), {it: i for i, it in enumerate(self.names)}
            rows[:, :SERIES_WORDS] = self.rows[:, :SERIES_WORDS]
            sources = np.array([known.get(it, known.get(inherit.get(it, ""), -1)) for it in names], np.int64)
            rows[:, SERIES_WORDS + np.flatnonzero(sources >= 0)] = self.rows[:, SERIES_WORDS + sources[sources >= 0]]
        self.summary["width"] = rows.shape[1]
        parts = [self.summaries.view(np.float64), rows.ravel(), np.zeros(more * rows.shape[1])]
        return [*parts, np.array([1 + sum(map(len, parts))], np.int64).view(np.float64)]

    def cut_to(self, words: int, experts: int) -> bool:
        count, before = max((words - SUMMARY_WORDS - 1) // (SERIES_WORDS + experts), FIRST_ROW), len(self.rows)
        self.rows = self.rows[:count]
        return count < before

    def forget_coverage(self) -> None:
        for name in ("judged", "covered", "excess"):
            self.summary[name] = 0

    def coverage(self, plan: "Plan") -> dict[str, float]:
        """By level: the share of the labels that were at or below its quantile."""
        assert plan.forecasts
        judged, levels = self.summary["judged"].item(), plan.forecasts.levels
        pairs = zip(levels, self.summary["covered"].tolist(), strict=False) if judged else ()
        return {repr(level): covered / judged for level, covered in pairs if level in plan.forecasts.published}

    def panel(self) -> dict[str, Any] | None:
        """How many series there are, and what is known of each horizon. None if the questions name neither.

        A horizon's ``relative_error`` is its recent absolute error over that of the series at all horizons. It is kept
        only for quantiles that come from the tenant's own errors.
        """
        rows = np.ascontiguousarray(self.rows[self.codes < 0, :SERIES_WORDS]).view(SERIES).ravel()
        horizons = [
            {
                "horizon": int(row["code"]) + HORIZON_CODES,
                "rounds": int(max(row["rounds"], row["errors"])),
                "relative_error": float(row["slow"]) if row["errors"] else None,
            }
            for row in np.sort(rows, order="code")[:MOST_HORIZONS]
        ]
        series = int(np.count_nonzero(self.codes > 0))
        found = {"series": series, "horizons": horizons, "more_horizons": len(rows) - len(horizons)}
        return found if series or horizons else None

    def is_sound(self) -> bool:
        series = np.ascontiguousarray(self.rows[:, :SERIES_WORDS]).view(SERIES)
        for records in (self.summaries, series):
            for name in set(records.dtype.names or ()) - {"code"}:
                if not ((records[name] >= -LARGEST_SUM * (name in _SIGNED)) & (records[name] <= LARGEST_SUM)).all():
                    return False
        return bool(
            len(self.rows) >= FIRST_ROW
            and not self.codes[:FIRST_ROW].any()
            and (abs(self.rows[:, SERIES_WORDS:]) <= LARGEST_SUM).all()
            and (abs(self.summary["excess"]) <= 10).all()
            and (self.summary["covered"] <= self.summary["judged"]).all()
        )
