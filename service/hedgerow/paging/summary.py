"""A backtest's result as a verdict and a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.display.comparisons import Comparison
from hedgerow.display.measures import measure_for
from hedgerow.display.numbers import count, counted, listed, percent
from hedgerow.paging.shadows import Tally
from hedgerow.reports import Advice, Block, Cell, Facts, Grid, gain_cell
from hedgerow.reports.charts import GREY
from hedgerow.reports.intervals import excess_interval

FOLLOWER = "Follower"
TIE = 0.005  # Results closer than this share of the better one are a tie.
SAMPLED_TIE = 0.02  # The same, where they are estimates.

Result = dict[str, Any]  # As ``Backtest.result`` gives it.


def scores(result: Result) -> tuple[str, dict[str, int]]:
    """What the objective counts, and how many of those the follower and each policy had."""
    if result["objective"] == "bytes":
        return "missed bytes", {FOLLOWER: result["missed_bytes"], **result["policies_missed_bytes"]}
    return "misses", {FOLLOWER: result["misses"], **result["policies"]}


def missed_in(tally: Tally, name: str) -> int:
    return tally.missed if name == FOLLOWER else tally.policies[name]


def ties(missed: dict[str, int], sample_rate: float) -> list[str]:
    """The best name, and those that tie with it."""
    ranked = sorted(missed, key=lambda name: (missed[name], name != "LRU"))
    return [
        name for name in ranked if missed[name] <= (1 + (TIE if sample_rate == 1 else SAMPLED_TIE)) * missed[ranked[0]]
    ]


def best_policies(result: Result) -> list[str]:
    """Of the candidates."""
    return ties({name: scores(result)[1][name] for name in result["shares"]}, result["sample_rate"])


def compare(result: Result, name: str, rival: str, tallies: Sequence[Tally] = ()) -> Comparison:
    """``tallies`` are taken along the trace, and give the interval."""
    (unit, missed), accesses = scores(result), result["requests"]
    found = Comparison(measure_for("paging", unit), rival, accesses, accesses, missed[name], missed[rival])
    if len(tallies) < 2 or found.share is None:
        return found
    totals = np.array([(missed_in(it, name), it.requested, missed_in(it, rival), it.requested) for it in tallies])
    return found._replace(interval=excess_interval(np.diff(totals, axis=0).clip(0), relative=True))


def verdict(result: Result, tallies: Sequence[Tally]) -> Advice:
    """Whether following the selector pays, or else which fixed policy to use. The counts decide, as they are exact."""
    missed, best, rate = scores(result)[1], best_policies(result), result["sample_rate"]
    fixed = "LRU" if "LRU" in best else best[0]
    if len(best) == 1:
        which = f"The best fixed policy is {fixed}"
    elif len(best) == len(result["shares"]):
        which = f"No fixed policy is best: all {len(best)} tie"
    else:
        which = f"{listed(best)} tie as the best fixed policy"
    claims = [] if fixed == "LRU" else [(fixed, compare(result, fixed, "LRU", tallies))]
    claims += [("The follower", compare(result, FOLLOWER, rival, tallies)) for rival in dict.fromkeys([best[0], "LRU"])]
    reasons = [f"{which}.", *(_sentence(name, it) for name, it in claims)]
    ahead, cautions = ties({name: missed[name] for name in (FOLLOWER, best[0])}, rate), []
    if len(ahead) == 2:
        action = "keep LRU, as following the selector does no better" if fixed == "LRU" else ""
        return Advice(f"It is a tie: {action or f'follow the selector, or use {fixed}'}.", reasons)
    if compare(result, FOLLOWER, best[0], tallies).outcome == "tie":
        cautions.append(f"The lead changes hands between the follower and {best[0]}, so a longer trace may differ.")
    if ahead == [FOLLOWER]:
        return Advice("Follow the selector: it pays on this trace.", reasons, cautions, "good")
    return Advice(f"Use {fixed}: following the selector does not pay on this trace.", reasons, cautions, "warn")


def _sentence(name: str, comparison: Comparison) -> str:
    interval = f" (95% interval: {comparison.range})" if comparison.interval and not comparison.is_level else ""
    return f"{name} has {comparison.text} {comparison.link} {comparison.rival}{interval}."


def blocks(result: Result, tallies: Sequence[Tally], colours: dict[str, str] | None = None) -> list[Block]:
    """The verdict, how the trace was run, and the table."""
    return [verdict(result, tallies), _conditions(result), _table(result, colours or {})]


def _conditions(result: Result) -> Facts:
    size = f"{count(result['size'])} pages" if "size" in result else f"{count(result['cache_bytes'])} bytes"
    late = f"It is told only the policy's name, {counted(result['delay'], 'access', 'accesses')} late"
    facts = {
        "Trace": f"{counted(result['requests'], 'access', 'accesses')}, on a cache of {size}",
        "Follower": f"A real cache that obeys the selector. Its {scores(result)[0]} include the cost of "
        + counted(result["switches"], "switch", "switches"),
        "Delay": late if result["delay"] else "None: it switches as soon as the selector does",
    }
    if result["sample_rate"] < 1:
        facts["Sampling"] = f"All figures are estimates from {percent(result['sample_rate'])} of the pages"
    return Facts(facts)


def _table(result: Result, colours: dict[str, str]) -> Grid:
    """The follower and the policies from best to worst, and last the optimum."""
    (unit, scored), misses = scores(result), {FOLLOWER: result["misses"], **result["policies"]}
    missed_bytes = {FOLLOWER: result.get("missed_bytes"), **result.get("policies_missed_bytes", {})}
    ranked = sorted(scored, key=lambda name: (name == "Belady", scored[name]))
    rows = [
        [
            Cell(name, "(knows the future)" * (name == "Belady"), colour=colours.get(name, GREY if colours else "")),
            misses[name],
            f"{misses[name] / result['requests']:.2%}",
            f"{missed_bytes[name] / result['bytes']:.2%}" if result.get("bytes") else "",
            gain_cell(compare(result, name, "LRU")) if name != "LRU" else "",
            percent(share) if (share := result["shares"].get(name)) else "",
        ]
        for name in ranked
    ]
    caption = f"Gains are in {unit}." * (unit != "misses")
    if "Belady" not in result["policies"]:
        caption += " Belady's rule is left out of a trace with sizes or deletions, or a very long one."
    columns = "policy", "misses", "miss ratio", "bytes missed", "gain over LRU", "time in the lead"
    winners = ties({name: scored[name] for name in (FOLLOWER, *result["shares"])}, result["sample_rate"])
    return Grid(columns, rows, caption.strip(), [ranked.index(name) for name in winners]).without_empty_columns()
