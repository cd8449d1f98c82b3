"""The HTML report of a paging backtest."""

from pathlib import Path

import numpy as np

from hedgerow.jit import Ints
from hedgerow.paging.backtest import Backtest
from hedgerow.paging.shadows import Shadows, Tally
from hedgerow.paging.summary import (
    FOLLOWER,
    TIE,
    Result,
    best_policies,
    cache_size,
    describe,
    listed,
    scores,
    table,
    ties,
    verdict,
)
from hedgerow.reports import Facts, Grid, Section, line_chart, share_chart, write_html

SCALES = (1 / 8, 1 / 4, 1 / 2, 2, 4, 8)
CURVE_SHADOW_SIZE = 16_384
POINTS = 400


class Report:
    """Runs a backtest, with other cache sizes beside it, and keeps at most about ``POINTS`` moments of its history."""

    def __init__(self, backtest: Backtest) -> None:
        self._backtest, plan = backtest, backtest.shadows.plan
        sizes = {max(1, round(plan.capacity * scale)) for scale in SCALES} - {plan.capacity}
        alike = plan._replace(with_curve=False)
        self._others = [
            Shadows(alike._replace(capacity=size, shadow_size=min(size, CURVE_SHADOW_SIZE))) for size in sizes
        ]
        self._history = [self._moment()]
        self._step, self._taken = 16, 0

    def _moment(self) -> tuple[int, Tally, dict[str, float]]:
        """The accesses so far, their tally, and for how many of them each policy led."""
        shadows = self._backtest.shadows
        led = {name: share * shadows.accesses for name, share in shadows.shares.items()}
        return shadows.accesses, self._backtest.tally(), led

    def run(self, ids: Ints, sizes: Ints | None = None, times: Ints | None = None) -> None:
        for shadows in self._others:
            shadows.run(ids, sizes, times)
        start = 0
        while start < len(ids):
            stop = min(start + self._step - self._taken % self._step, len(ids))
            self._backtest.run(ids[start:stop], *(it if it is None else it[start:stop] for it in (sizes, times)))
            self._taken, start = self._taken + stop - start, stop
            if self._taken % self._step == 0:
                self._history.append(self._moment())
                if len(self._history) > POINTS:
                    self._history, self._step = self._history[::2], 2 * self._step

    def write(self, path: Path, trace: str, result: Result) -> None:
        (unit, _, policies), best = scores(result), best_policies(result)
        facts = {
            "Best fixed policy": best[0] if len(best) == 1 else f"A tie of {len(best)}",
            "Its gain over LRU": f"{1 - policies[best[0]] / policies['LRU'] if policies['LRU'] else 0:+.1%}",
            "The follower's gain over LRU": f"{result['gain_over_lru']:+.1%}",
            "The follower's switches": result["switches"],
            "Accesses": result["requests"],
            "Cache size": cache_size(result),
        }
        summary = Section("Verdict", [verdict(result), Facts(facts), Grid(*table(result), bold=[0]), describe(result)])
        write_html(path, f"Page replacement on {trace}", [summary, self._over_time(unit), self._by_size()])

    def _over_time(self, unit: str) -> Section:
        accesses, tallies, led = zip(*self._history, self._moment(), strict=True)
        spells = {name: np.diff([it[name] for it in led]).clip(0) for name in led[-1] if led[-1][name]}
        lengths = np.sum([np.zeros(len(led) - 1), *spells.values()], axis=0)
        filled = np.flatnonzero(lengths > 0.5)
        edges = np.stack([np.array(accesses)[filled], np.array(accesses)[filled + 1]], axis=1).ravel()
        leading = {name: np.repeat(spell[filled] / lengths[filled], 2) for name, spell in spells.items()}
        saved = {name: [it.policies["LRU"] - _missed(it, name) for it in tallies] for name in _lines(tallies[-1])}
        charts = [
            share_chart("The leading policy", edges, leading, x_label="accesses"),
            line_chart(f"{unit.capitalize()} saved against LRU", accesses, saved, x_label="accesses", dashed=["LRU"]),
        ]
        return Section("Over time", charts)

    def _by_size(self) -> Section:
        own = self._backtest.shadows
        unit = "bytes" if own.plan.sized else "pages"
        ratio = "byte miss ratio" if own.plan.objective == "bytes" else "miss ratio"
        tallies = dict(sorted((shadows.plan.capacity, shadows.total()) for shadows in (own, *self._others)))
        lines = {name: [_missed(it, name) / it.requested for it in tallies.values()] for name in _lines(own.total())}
        caption = f"Here the follower has no delay, and other sizes above {CURVE_SHADOW_SIZE:,} pages are sampled."
        title = f"{ratio.capitalize()} by cache size"
        chart = line_chart(title, list(tallies), lines, x_label=unit, caption=caption, dashed=["LRU"], log_x=True)
        columns = unit.capitalize(), f"The follower's {ratio}", "Its gain over LRU", "Best fixed policy", f"Its {ratio}"
        rows = [
            [size, f"{it.missed / it.requested:.2%}", f"{it.gain_over_lru:+.1%}", *_best_of(it, list(own.weights))]
            for size, it in tallies.items()
        ]
        return Section("By cache size", [chart, Grid(columns, rows)])


def _best_of(tally: Tally, candidates: list[str]) -> tuple[str, str]:
    tied = ties({name: tally.policies[name] for name in candidates}, TIE)
    return listed(tied) + " (a tie)" * (len(tied) > 1), f"{tally.policies[tally.best] / tally.requested:.2%}"


def _missed(tally: Tally, name: str) -> int:
    return tally.missed if name == FOLLOWER else tally.policies[name]


def _lines(tally: Tally) -> list[str]:
    """The lines worth drawing."""
    return list(dict.fromkeys([FOLLOWER, "LRU", *sorted(tally.policies, key=tally.policies.__getitem__)[:4]]))
