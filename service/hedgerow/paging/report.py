"""A paging backtest with its history, as a summary for the terminal or, with charts, as an HTML report."""

from pathlib import Path

import numpy as np

from hedgerow.display.names import colours
from hedgerow.display.numbers import count, listed
from hedgerow.jit import Ints
from hedgerow.paging import summary
from hedgerow.paging.backtest import Backtest
from hedgerow.paging.shadows import Shadows, Tally
from hedgerow.paging.summary import FOLLOWER, Result, missed_in
from hedgerow.reports import Advice, Axis, Chart, Grid, Line, Palette, Section, line_chart, share_chart, write_html
from hedgerow.reports.charts import GREY, INK

SCALES = (1 / 8, 1 / 4, 1 / 2, 2, 4, 8)
CURVE_SHADOW_SIZE = 16_384
POINTS = 128
LINES = 3  # of the best policies, beside the follower's and LRU's


class Report:
    """Runs a backtest, and keeps at most about ``POINTS`` moments of its history.

    For ``charts`` it runs other cache sizes beside it.
    """

    def __init__(self, backtest: Backtest, charts: bool) -> None:
        self._backtest, plan = backtest, backtest.shadows.plan
        sizes = {max(1, round(plan.capacity * scale)) for scale in SCALES if charts} - {plan.capacity}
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
        while self._taken + len(ids) > POINTS * self._step:
            self._history, self._step = self._history[::2], 2 * self._step
        start = 0
        while start < len(ids):
            stop = min(start + self._step - self._taken % self._step, len(ids))
            self._backtest.run(ids[start:stop], *(it if it is None else it[start:stop] for it in (sizes, times)))
            self._taken, start = self._taken + stop - start, stop
            if self._taken % self._step == 0:
                self._history.append(self._moment())

    @property
    def _tallies(self) -> list[Tally]:
        return [tally for _, tally, _ in (*self._history, self._moment())]

    def verdict(self, result: Result) -> Advice:
        return summary.verdict(result, self._tallies)

    def summary(self, result: Result) -> list[Section]:
        return [Section("", summary.blocks(result, self._tallies))]

    def write(self, path: Path, trace: str, result: Result) -> None:
        (unit, missed), palette = summary.scores(result), Palette()
        best = [name for name in sorted(result["shares"], key=missed.__getitem__) if name != "LRU"][:LINES]
        importance = {name: share for name, share in result["shares"].items() if share} | dict.fromkeys(
            [*best, "LRU"], 2
        )
        shades = {FOLLOWER: INK} | {name: palette(name) for name in colours(importance)}
        lines = {name: shades[name] for name in (FOLLOWER, *best, "LRU")}
        sections = [
            Section("", summary.blocks(result, self._tallies, shades)),
            Section("Over time", [[self._saved(unit, lines), self._leaders(shades)]]),
            self._by_size(lines),
        ]
        write_html(path, f"Page replacement on {trace}", sections)

    def _saved(self, unit: str, shades: dict[str, str]) -> Chart:
        accesses, tallies, _ = zip(*self._history, self._moment(), strict=True)
        lines = [
            Line(name, colour, accesses, [it.policies["LRU"] - missed_in(it, name) for it in tallies], name == "LRU")
            for name, colour in shades.items()
        ]
        caption = f"{unit.capitalize()} saved so far. Higher is better."
        return line_chart("Lead over LRU", Axis("accesses"), lines, caption)

    def _leaders(self, shades: dict[str, str]) -> Chart:
        accesses, _, led = zip(*self._history, self._moment(), strict=True)
        spells = {name: np.diff([it[name] for it in led]).clip(0) for name in led[-1] if led[-1][name]}
        lengths = np.sum([np.zeros(len(led) - 1), *spells.values()], axis=0)
        filled = np.flatnonzero(lengths > 0.5)
        edges = np.stack([np.array(accesses)[filled], np.array(accesses)[filled + 1]], axis=1).ravel()
        shares = {name: np.repeat(spell[filled] / lengths[filled], 2) for name, spell in spells.items()}
        layers = [Line(name, shades[name], edges, shares.pop(name)) for name in list(shares) if name in shades]
        if shares or not layers:
            layers.append(Line(f"{len(shares)} more", GREY, edges, sum(shares.values(), np.zeros(len(edges)))))
        return share_chart("The leading policy", Axis("accesses"), layers, "The one that the selector advised.")

    def _by_size(self, shades: dict[str, str]) -> Section:
        own = self._backtest.shadows
        unit = "bytes" if own.plan.sized else "pages"
        ratio = "byte miss ratio" if own.plan.objective == "bytes" else "miss ratio"
        caches = sorted((own, *self._others), key=lambda shadows: shadows.plan.capacity)
        sizes, tallies = [it.plan.capacity for it in caches], [it.total() for it in caches]
        lines = [
            Line(name, colour, sizes, [missed_in(it, name) / it.requested for it in tallies], name == "LRU")
            for name, colour in shades.items()
        ]
        caption = f"Here the follower has no delay, and other sizes above {count(CURVE_SHADOW_SIZE)} pages are sampled."
        chart = line_chart(f"{ratio.capitalize()} by cache size", Axis(unit, "log"), lines, caption, shares=True)
        columns = unit, f"the follower's {ratio}", "its gain over LRU", "best fixed policy", f"that policy's {ratio}"
        rows = [
            [
                size,
                f"{it.missed / it.requested:.2%}",
                f"{it.gain_over_lru:+.1%}".replace("-", "−"),
                *_best_of(it, cache),
            ]
            for size, it, cache in zip(sizes, tallies, caches, strict=True)
        ]
        return Section("By cache size", [[chart], Grid(columns, rows, bold=[sizes.index(own.plan.capacity)])])


def _best_of(tally: Tally, shadows: Shadows) -> tuple[str, str]:
    tied = summary.ties({name: tally.policies[name] for name in shadows.weights}, shadows.rate)
    name = f"{len(tied)} tie" if len(tied) > 2 else listed(tied) + " (a tie)" * (len(tied) > 1)
    return name, f"{tally.policies[tally.best] / tally.requested:.2%}"
