"""A backtest's result in words and in a table."""

from typing import Any

FOLLOWER = "Follower"
TIE = 0.005  # Results closer than this share of the better one are a tie.
SAMPLED_TIE = 0.02  # The same, where they are estimates.

Result = dict[str, Any]  # As ``Backtest.result`` gives it.


def scores(result: Result) -> tuple[str, int, dict[str, int]]:
    """What the objective counts, and how many of those the follower and each policy had."""
    if result["objective"] == "bytes":
        return "missed bytes", result["missed_bytes"], result["policies_missed_bytes"]
    return "misses", result["misses"], result["policies"]


def listed(names: list[str]) -> str:
    """
    >>> listed(["a", "b"]), listed(list("abcdefg"))
    ('a and b', 'a, b, c and 4 more')
    """
    *others, last = names if len(names) <= 4 else [*names[:3], f"{len(names) - 3} more"]
    return f"{', '.join(others)} and {last}" if others else last


def _against(missed: int, other: int, unit: str, name: str) -> str:
    if missed == other:
        return f"as many {unit} as {name}"
    return f"{abs(missed / max(other, 1) - 1):.1%} {'fewer' if missed < other else 'more'} {unit} than {name}"


def ties(missed: dict[str, int], tie: float) -> list[str]:
    """The best name, and those that tie with it."""
    ranked = sorted(missed, key=lambda name: (missed[name], name != "LRU"))
    return [name for name in ranked if missed[name] <= (1 + tie) * missed[ranked[0]]]


def _tie(result: Result) -> float:
    return TIE if result["sample_rate"] == 1 else SAMPLED_TIE


def best_policies(result: Result) -> list[str]:
    """Of the candidates."""
    return ties({name: scores(result)[2][name] for name in result["shares"]}, _tie(result))


def verdict(result: Result) -> str:
    """The best fixed policy, and whether following pays."""
    (unit, followed, policies), best = scores(result), best_policies(result)
    least, lru, tie = policies[best[0]], policies["LRU"], _tie(result)
    if len(best) == 1:
        fixed = f"The best fixed policy is {best[0]}"
    elif len(best) == len(result["shares"]):
        fixed = f"No fixed policy is best: all {len(best)} tie"
    else:
        fixed = f"{listed(best)} tie as the best fixed policy"
    fixed += "." if "LRU" in best else f", with {_against(least, lru, unit, 'LRU')}."
    rival = best[0] if len(best) == 1 else "the best of them"
    if max(followed, least) <= (1 + tie) * min(followed, least):
        return f"{fixed} Following the selector ties with {rival}."
    pays = "pays" if followed < least else "does not pay on this trace"
    beside_lru = "" if "LRU" in best else f", and {_against(followed, lru, unit, 'LRU')}"
    return f"{fixed} Following the selector {pays}: it has {_against(followed, least, unit, rival)}{beside_lru}."


def table(result: Result) -> tuple[list[str], list[list[str]]]:
    """The columns, and rows for the follower, the policies from best to worst, and last the optimum."""
    _, followed, policies = scores(result)
    misses, scored = {FOLLOWER: result["misses"], **result["policies"]}, {FOLLOWER: followed, **policies}
    columns = {
        "Policy": lambda name: "Belady (knows the future)" if name == "Belady" else name,
        "Misses": lambda name: f"{misses[name]:,}",
        "Miss ratio": lambda name: f"{misses[name] / result['requests']:.2%}",
    }
    if "bytes" in result:
        missed_bytes = {FOLLOWER: result["missed_bytes"], **result["policies_missed_bytes"]}
        columns["Bytes missed"] = lambda name: f"{missed_bytes[name] / result['bytes']:.2%}"
    columns["Gain over LRU"] = lambda name: f"{1 - scored[name] / scored['LRU']:+.1%}" if scored["LRU"] else ""
    columns["Time in the lead"] = lambda name: f"{result['shares'][name]:.0%}" if result["shares"].get(name) else ""
    ranked = [FOLLOWER, *sorted(policies, key=lambda name: (name == "Belady", policies[name]))]
    return list(columns), [[cell(name) for cell in columns.values()] for name in ranked]


def cache_size(result: Result) -> str:
    return f"{result['size']:,} pages" if "size" in result else f"{result['cache_bytes']:,} bytes"


def describe(result: Result) -> str:
    """What the follower is, and how exact the figures are."""
    told = f", told only the policy's name {result['delay']:,} accesses late" if result["delay"] else ""
    text = f"The follower is a real cache that obeys the selector{told}. Its misses include the cost of switching."
    if result["objective"] == "bytes":
        text += " Gains are in missed bytes."
    if result["sample_rate"] < 1:
        text += f" All figures are estimates from {result['sample_rate']:.2%} of the pages."
    if "Belady" not in result["policies"]:
        text += " Belady's rule is left out of a trace with sizes or deletions, or a very long one."
    return text
