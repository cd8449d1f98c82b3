"""The table and the HTML report of a paging backtest."""

from pathlib import Path
from typing import Any

import numpy as np

from hedgerow.jit import Ints
from hedgerow.paging.backtest import Backtest
from hedgerow.paging.shadows import Shadows, Tally
from hedgerow.reports import Facts, Grid, Section, line_chart, share_chart, write_html

SCALES = (1 / 8, 1 / 4, 1 / 2, 2, 4, 8)
CURVE_SHADOW_SIZE = 16_384
POINTS = 400
COLUMNS = ("Policy", "Misses", "Miss ratio", "Gain over LRU", "Time in the lead")
FOLLOWER = "Follower"


def table_rows(result: dict[str, Any]) -> list[list[str]]:
    """The follower, the policies from best to worst, and last the optimum."""
    policies, lru = result["policies"], result["policies"]["LRU"]
    ranked = sorted(policies.items(), key=lambda item: (item[0] == "Belady", item[1]))
    return [
        [
            "Belady (knows the future)" if name == "Belady" else name,
            f"{misses:,}",
            f"{misses / result['requests']:.2%}",
            f"{1 - misses / lru:+.1%}" if lru else "",
            f"{result['shares'][name]:.0%}" if result["shares"].get(name) else "",
        ]
        for name, misses in [(FOLLOWER, result["misses"]), *ranked]
    ]


def describe(result: dict[str, Any]) -> str:
    """What the follower is, and how exact the figures are."""
    told = f", told only the policy's name {result['delay']:,} accesses late" if result["delay"] else ""
    text = f"The follower is a real cache that obeys the selector{told}. Its misses include the cost of switching."
    if result["sample_rate"] < 1:
        text += f" All figures are estimates from {result['sample_rate']:.2%} of the pages."
    return text if "Belady" in result["policies"] else f"{text} The trace is too long for Belady's rule."


class Report:
    """Runs a backtest, with other cache sizes beside it, and keeps at most about ``POINTS`` moments of its history."""

    def __init__(self, backtest: Backtest) -> None:
        self._backtest, size = backtest, backtest.shadows.size
        sizes = {max(1, round(size * scale)) for scale in SCALES} - {size}
        self._others = [Shadows(other, CURVE_SHADOW_SIZE) for other in sizes]
        self._history: list[Tally] = [backtest.tally()]
        self._step = 16

    def run(self, ids: Ints) -> None:
        for shadows in self._others:
            shadows.run(ids)
        while len(ids):
            part, ids = np.split(ids, [self._step - self._backtest.shadows.accesses % self._step])
            self._backtest.run(part)
            if self._backtest.shadows.accesses % self._step == 0:
                self._history.append(self._backtest.tally())
                if len(self._history) > POINTS:
                    self._history, self._step = self._history[::2], 2 * self._step

    def write(self, path: Path, trace: str, result: dict[str, Any]) -> None:
        facts = {
            "Accesses": result["requests"],
            "Cache size": result["size"],
            "Gain over LRU": f"{result['gain_over_lru']:+.1%}",
            "Switches": result["switches"],
            "Last policy": result["policy"],
        }
        summary = Section("Result", [Facts(facts), describe(result), Grid(COLUMNS, table_rows(result), bold=[0])])
        write_html(path, f"Page replacement on {trace}", [summary, self._over_time(), self._by_size()])

    def _over_time(self) -> Section:
        test = self._backtest
        history = [*self._history, test.tally()]
        # A trace may switch more often than a page can show, so the leader is looked up at evenly spaced moments.
        moments = np.linspace(0, test.shadows.sampled, 4 * POINTS)
        latest = np.searchsorted([switch.accesses for switch in test.switches], moments, "right") - 1
        leaders = np.array([switch.policy for switch in test.switches])[latest]
        times = np.linspace(0, test.shadows.accesses, len(moments))
        leading = {name: leaders == name for name in dict.fromkeys(leaders.tolist())}
        saved = {
            name: [tally.policies["LRU"] - _misses(tally, name) for tally in history] for name in _best(history[-1])
        }
        accesses = [tally.accesses for tally in history]
        charts = [
            share_chart("The leading policy", times, leading, x_label="accesses"),
            line_chart("Misses saved against LRU", accesses, saved, x_label="accesses", dashed=["LRU"]),
        ]
        return Section("Over time", charts)

    def _by_size(self) -> Section:
        own = self._backtest.shadows
        tallies = dict(sorted((shadows.size, shadows.total()) for shadows in (own, *self._others)))
        ratios = {
            name: [_misses(tally, name) / tally.accesses for tally in tallies.values()] for name in _best(own.total())
        }
        caption = f"Here the follower has no delay, and other sizes above {CURVE_SHADOW_SIZE:,} pages are sampled."
        chart = line_chart(
            "Miss ratio by cache size",
            list(tallies),
            ratios,
            x_label="pages",
            caption=caption,
            dashed=["LRU"],
            log_x=True,
        )
        rows = [
            [size, f"{tally.misses / tally.accesses:.2%}", f"{tally.gain_over_lru:+.1%}", tally.best]
            for size, tally in tallies.items()
        ]
        return Section("By cache size", [chart, Grid(("Pages", "Miss ratio", "Gain over LRU", "Best policy"), rows)])


def _misses(tally: Tally, name: str) -> int:
    return tally.misses if name == FOLLOWER else tally.policies[name]


def _best(tally: Tally) -> list[str]:
    """The lines worth drawing."""
    return list(dict.fromkeys([FOLLOWER, "LRU", *sorted(tally.policies, key=tally.policies.__getitem__)[:4]]))
