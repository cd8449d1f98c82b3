"""The Littlestone dimension of a table, by search.

A set V of hypotheses *shatters a tree* of depth k if k is 0 and V is not empty, or if some instance splits V into
two sides that each shatter a tree of depth k - 1. Ldim(V) is the largest such k (Littlestone 1988).

The search drops an instance if a side has under 2^(k-1) members, tries the most even split first and its smaller
side first, and remembers each verdict. Every search starts with an empty memo and counts its steps rather than
seconds, so whether it finishes depends on nothing but its arguments. A step takes about a nanosecond.
"""

import numpy as np

from hedgerow.jit import compiled, kernel, record
from hedgerow.learners.hypotheses.bitsets import Bits, floor_log2, popcount, size

NO, YES, TOO_HARD = 0, 1, -2
_OPEN, _MEMO_FULL = -1, -3
_MEMO_WORDS = 1 << 24  # A search that needs more than these 128 MB is too hard, whatever its limit.
_OVERHEAD = 3  # Steps charged for looking at an instance, on top of one for each word.

# The search for a tree of depth k is at frames[k].
_FRAME = record(
    splitters=np.int64,  # How many instances split its set.
    instance=np.int64,  # The one being tried.
    answer=np.int64,  # The side being searched.
    sides_left=np.int64,  # How many sides of that instance are not yet known to shatter a tree.
)
_SPLIT = record(instance=np.int32, smaller=np.int32, answer=np.int64)  # The size and the answer of the smaller side.


@compiled()
def ldim(ones: Bits, space: Bits, limit: int) -> tuple[int, int]:
    """Ldim of ``space``, or TOO_HARD after ``limit`` steps, and the steps taken.

    Row x of ``ones`` holds the hypotheses that say 1 on instance x. No two members of ``space`` may be equal.

    >>> thresholds = np.array([[0b0001], [0b0011], [0b0111]], np.uint64)
    >>> ldim(thresholds, np.array([0b1111], np.uint64), 1000)[0]
    2
    """
    depth, spent = floor_log2(size(space)), 0
    while depth > 1:
        verdict, steps = shatters(ones, space, depth, limit - spent)
        spent += steps
        if verdict != NO:
            return (depth if verdict == YES else TOO_HARD), spent
        depth -= 1
    return depth, spent


@compiled()
def shatters(ones: Bits, space: Bits, depth: int, limit: int) -> tuple[int, int]:
    """Whether ``space`` shatters a tree of this depth (YES, NO or TOO_HARD), and the steps taken."""
    if depth < 0:
        return YES, 0
    if size(space) >> depth == 0:
        return NO, 0
    if depth <= 1:
        return YES, 0
    slots, spent = 64, 0
    while slots * (len(space) + 1) <= _MEMO_WORDS:
        verdict, steps = _search(ones, space, depth, limit - spent, slots)
        spent += steps
        if verdict != _MEMO_FULL:
            return verdict, spent
        slots *= 8
    return TOO_HARD, spent


@compiled()
def _search(ones: Bits, space: Bits, depth: int, limit: int, slots: int) -> tuple[int, int]:
    """Depth-first search with its own stack, for a depth of at least 2."""
    width = len(space)
    frames = np.empty(depth + 2, _FRAME)
    splits = np.empty((depth + 2, len(ones)), _SPLIT)
    spaces = np.empty((depth + 1, width), np.uint64)
    live = np.empty(width, np.int64)
    keys = np.empty((slots, width), np.uint64)
    marks = np.zeros(slots, np.int8)  # 2 * depth + verdict, or 0 for a free slot.
    frames[depth + 1].splitters = len(ones)
    for instance in range(len(ones)):
        splits[depth + 1, instance].instance = instance
    for word in range(width):
        spaces[depth, word] = space[word]

    level, verdict, steps, stored = depth, _OPEN, 0, 0  # The verdict is that of the frame below, if it has one.
    while level <= depth:
        if steps > limit:
            return TOO_HARD, steps
        frame, here = frames[level], spaces[level]
        steps += 8 * _OVERHEAD + 2 * width
        if verdict == _OPEN:
            mark = marks[_slot(keys, marks, here, level)] if level > 2 else 0
            if mark:
                level, verdict = level + 1, mark & 1
                continue
            # Only an instance that splits the set above can split this one, and only in the words that are in use.
            members = used = 0
            for word in range(width):
                live[used] = word
                used += here[word] != 0
                members += popcount(here[word])
            frame.splitters = 0
            for place in range(frames[level + 1].splitters):
                instance, count = splits[level + 1, place].instance, 0
                for word in range(used):
                    count += popcount(here[live[word]] & ones[instance, live[word]])
                steps += _OVERHEAD + used
                split = splits[level, frame.splitters]
                split.instance, split.smaller = instance, min(count, members - count)
                split.answer = 2 * count < members
                frame.splitters += split.smaller > 0
                if level == 2 and split.smaller >= 2:  # Any two hypotheses shatter a tree of depth 1.
                    verdict = YES
                    break
            if level == 2:
                level, verdict = 3, max(verdict, NO)
                continue

        if verdict == YES:
            frame.sides_left -= 1
            frame.answer = 1 - frame.answer
        else:
            best, evenest = -1, (1 << (level - 1)) - 1
            for place in range(frame.splitters):
                if splits[level, place].smaller > evenest:
                    best, evenest = place, splits[level, place].smaller
            steps += frame.splitters
            if best >= 0:
                split = splits[level, best]
                frame.instance, frame.answer, frame.sides_left, split.smaller = split.instance, split.answer, 2, 0
            else:
                frame.sides_left = -1

        if frame.sides_left > 0:
            for word in range(width):
                says = ones[frame.instance, word]
                spaces[level - 1, word] = here[word] & (says if frame.answer else ~says)
            level, verdict = level - 1, _OPEN
            continue
        verdict = YES if frame.sides_left == 0 else NO
        stored += 1
        if 2 * stored > slots:
            return _MEMO_FULL, steps
        slot = _slot(keys, marks, here, level)
        marks[slot] = 2 * level + verdict
        for word in range(width):
            keys[slot, word] = here[word]
        level += 1
    return verdict, steps


@kernel
def _slot(keys: Bits, marks: np.ndarray, space: Bits, depth: int) -> int:
    """Where the memo holds, or would hold, the verdict on this set and depth."""
    mixed = np.uint64(depth)
    for word in space:
        mixed = (mixed ^ word) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    slot = np.int64(mixed >> np.uint64(8)) & (len(marks) - 1)
    while marks[slot]:
        same = marks[slot] >> 1 == depth
        for word in range(len(space)):
            same = same and keys[slot, word] == space[word]
        if same:
            break
        slot = (slot + 1) & (len(marks) - 1)
    return slot  # type: ignore[return-value]
