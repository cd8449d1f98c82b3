"""Every version space that a copy of SOA can reach by learning from at most Ldim mistakes, listed in advance."""

from typing import NamedTuple

import numpy as np

from hedgerow.errors import InputError
from hedgerow.jit import Ints, Words, compiled
from hedgerow.learners.hypotheses.bitsets import Bits, pack, restrict
from hedgerow.learners.hypotheses.littlestone import TOO_HARD
from hedgerow.learners.hypotheses.ranges import RangeClass
from hedgerow.learners.hypotheses.subclasses import DECLARATION_STEPS, deeper_side
from hedgerow.learners.hypotheses.table import TableClass

MOST_MOVES = 1 << 20  # Version spaces times distinct instances.
MOST_SPACES = 1 << 14
_STEPS_PER_MOVE = 300  # Charged on top of the searches, for what a move costs in any case.


class Automaton(NamedTuple):
    """Space 0 is the whole class."""

    instances: Bits  # For each distinct instance, the hypotheses that say 1.
    moves: Ints  # By instance and space: SOA's answer, plus twice the space that remains if that is wrong.


def automaton_of(hypotheses: TableClass | RangeClass, outline: Words, depth: int) -> Automaton:
    """Raises ``InputError`` as soon as it is clear that there are too many spaces within ``depth`` mistakes."""
    instances = hypotheses.behaviours(MOST_MOVES)
    if instances is None:
        raise _too_large()
    whole = pack(np.ones(len(hypotheses.names))).tobytes()
    places, queue, moves, steps = {whole: 0}, [(whole, 0)], [], 0
    for space, mistakes in queue:
        answers, left = np.empty(len(instances), np.int64), np.empty_like(instances)
        members = np.frombuffer(space, np.uint64).copy()
        steps += _play(outline, members, instances, answers, left, 2 * DECLARATION_STEPS - steps)
        if steps > 2 * DECLARATION_STEPS:
            raise _too_large()
        targets = left.view(f"V{len(space)}").ravel().tolist() if mistakes < depth else [space] * len(instances)
        for target in dict.fromkeys(targets):
            if target not in places:
                places[target] = len(queue)
                queue.append((target, mistakes + 1))
        if len(queue) > min(MOST_SPACES, MOST_MOVES // len(instances)):
            raise _too_large()
        moves.append(answers + 2 * np.array([places[target] for target in targets]))
    return Automaton(instances, np.ascontiguousarray(np.transpose(moves)))


@compiled()
def _play(outline: Words, space: Bits, instances: Bits, answers: Ints, left: Bits, limit: int) -> int:
    """Fill in SOA's answer to each instance, and what is left if it is wrong. Gives the steps taken."""
    steps = 0
    for x in range(len(instances)):
        answers[x], other, spent = deeper_side(outline, space, instances[x], limit - steps)
        steps += spent + _STEPS_PER_MOVE
        if other == TOO_HARD or steps > limit:
            return limit + 1
        for word, members in enumerate(restrict(space, instances[x], answers[x] == 0)):
            left[x, word] = members
    return steps


def _too_large() -> InputError:
    return InputError(
        f"hypotheses: agnostic-soa lists every version space in advance, and this class has too many (the limits are "
        f"{MOST_SPACES:,} spaces, {MOST_MOVES:,} spaces times instances and {2 * DECLARATION_STEPS:,} steps); "
        "use soa-wm or halving-wm",
        "limit",
    )
