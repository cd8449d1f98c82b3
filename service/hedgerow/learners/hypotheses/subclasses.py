"""The Littlestone dimension of a class and of its version spaces, as kernels need it.

A class is given to kernels as an *outline*: an OUTLINE record and, for a table, its distinct hypotheses and rows.

- Thresholds and stumps: some instance halves any version space, so Ldim is floor(log2 |V|).
- Intervals: see ``_intervals``.
- Tables: search, within a limit.
"""

import numpy as np

from hedgerow.errors import InputError
from hedgerow.jit import Words, compiled, fields, kernel, record, rows, span, words
from hedgerow.learners import interface
from hedgerow.learners.hypotheses import bitsets, littlestone
from hedgerow.learners.hypotheses.bitsets import BITS, Bits, floor_log2, has, restrict, size
from hedgerow.learners.hypotheses.littlestone import TOO_HARD, YES
from hedgerow.learners.hypotheses.ranges import RangeClass
from hedgerow.learners.hypotheses.table import TableClass, distinct_rows

DECLARATION_STEPS = 200_000_000  # The search for the whole class, when it is declared.

TABLE, HALVES, INTERVALS = range(3)
OUTLINE = record(kind=int, ldim=int, width=int, count=int)  # The count is of a table's rows, or of intervals' cuts.
OUTLINE_WORDS = words(OUTLINE)


def outline_of(hypotheses: interface.HypothesisClass | None) -> Words:
    """Raises ``InputError`` if the class has no dimension that can be found in time."""
    if not isinstance(hypotheses, TableClass | RangeClass):
        raise InputError(
            "hypotheses: this learner needs a table, thresholds, intervals or stumps; halving-wm needs none"
        )
    everyone = bitsets.pack(np.ones(len(hypotheses.names)))
    body = [everyone]
    if isinstance(hypotheses, TableClass):
        body = [hypotheses.representatives(), *hypotheses.ones[distinct_rows(hypotheses.ones)]]
        kind, count = TABLE, len(body) - 1
    else:
        kind, count = INTERVALS if hypotheses.kind == "intervals" else HALVES, sum(map(len, hypotheses.cuts.values()))
    head = interface.pack(OUTLINE, kind=kind, ldim=0, width=len(everyone), count=count)
    outline = np.concatenate([head.view(np.uint64), *body]).view(np.float64)
    depth = outline[:OUTLINE_WORDS].view(OUTLINE)["ldim"][0] = ldim(outline, everyone, DECLARATION_STEPS)[0]
    if depth == TOO_HARD:
        raise InputError(
            f"hypotheses: finding this table's Littlestone dimension takes over {DECLARATION_STEPS:,} steps; "
            "use halving or halving-wm, which need none",
            "limit",
        )
    return outline


def ldim_in(outline: Words) -> int:
    """Ldim of the whole class."""
    return int(np.frombuffer(outline, OUTLINE, 1)["ldim"][0])


@kernel
def _table(outline: Words, space: Bits) -> tuple[Bits, Bits]:
    """The rows of a table, and ``space`` with one of each group of equal hypotheses."""
    head = fields(outline, OUTLINE)
    body = rows(span(outline, OUTLINE_WORDS, (1 + head.count) * head.width), BITS)
    ones = span(body, head.width, head.count * head.width).reshape((head.count, head.width))
    return ones, restrict(space, span(body, 0, head.width), True)


@compiled()
def ldim(outline: Words, space: Bits, limit: int) -> tuple[int, int]:
    """Ldim of a version space, or TOO_HARD after ``limit`` steps, and the steps taken."""
    head = fields(outline, OUTLINE)
    if head.kind == TABLE:
        ones, distinct = _table(outline, space)
        return littlestone.ldim(ones, distinct, limit)
    if head.kind == INTERVALS:
        return _intervals(space, head.count), head.count**2
    return floor_log2(size(space)), len(space)


@compiled()
def deeper_side(outline: Words, space: Bits, says: Bits, limit: int) -> tuple[int, int, int]:
    """Split a version space by its answers to an instance, on which ``says`` holds the hypotheses that say 1.

    Gives the answer of the side with the larger Ldim (1 on a tie), the other side's Ldim or TOO_HARD, and the steps.
    """
    zeros, first = ldim(outline, restrict(space, says, False), limit)
    ones, second = ldim(outline, restrict(space, says, True), limit - first)
    return int(ones >= zeros), min(zeros, ones), first + second


@compiled()
def safe_side(outline: Words, space: Bits, depth: int, says: Bits) -> int:
    """For a table's ``space`` known to have an Ldim of at most ``depth``: an answer whose other side has less.

    The search that proved the limit met this very instance, and asked the same of the same side. So this costs no
    more than that search did, but for its own restarts with a larger memo.
    """
    ones, distinct = _table(outline, space)
    rarer = 2 * size(restrict(distinct, says, True)) < size(distinct)
    verdict, _ = littlestone.shatters(ones, restrict(distinct, says, rarer), depth, 8 * DECLARATION_STEPS)
    return int(rarer == (verdict == YES))


@compiled()
def _intervals(space: Bits, cuts: int) -> int:
    """Ldim of a version space of intervals: ``never`` first, then the pairs of cuts in order.

    After a label 1, a choices of left end and b of right end remain, and are learned apart: Ldim is the sum of
    floor(log2 a) and floor(log2 b). Until then, the labels 0 break the cuts into runs. The adversary's best is the
    best such product within the longest run, and one more if each 0 would leave it a product just one level worse.
    With a longest run of 4u to 8u cuts, u a power of 2, that takes u spare cuts in it or a second run of 3u.
    """
    lefts = rights = longest = second = 0
    run, member = 1, 1
    for low in range(cuts):
        count = 0
        for high in range(low + 1, cuts):
            count += has(space, member + high - low - 1)
        lefts, rights, member = lefts + (count > 0), max(rights, count), member + cuts - low - 1
        if count:
            run += 1
        else:
            longest, second, run = max(longest, run), max(second, min(longest, run)), 1
    if not has(space, 0):
        return floor_log2(lefts) + floor_log2(rights) if lefts else -1
    if longest < 4:
        return longest - 1
    power = floor_log2(longest) - 1
    u = 1 << (power - 1)
    odd = longest >= 6 * u
    return 2 * power + odd + (longest >= (5 + 2 * odd) * u or second >= 3 * u)
