"""Decision trees over named features."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from hedgerow.errors import InputError
from hedgerow.events.hypotheses import Split, Trees
from hedgerow.jit import Words, kernel, record, rows

# Node i is the root of tree i. A split's low child is at ``low``, and its high child just after. In a leaf ``low``
# is the answer.
NODE = record(feature=np.int32, low=np.int32, threshold=float, missing_high=int)
LEAF = -1


@kernel
def advise(constants: Words, inputs: Words, advice: Words) -> None:
    nodes = rows(constants, NODE)
    for i in range(len(advice)):
        at = i
        while nodes[at].feature != LEAF:
            node = nodes[at]
            value = inputs[node.feature] if node.feature < len(inputs) else math.nan
            at = node.low + (node.missing_high if math.isnan(value) else value > node.threshold)
        advice[i] = nodes[at].low


class TreeClass:
    advise = staticmethod(advise)

    def __init__(self, declared: Trees) -> None:
        self.names = list(declared.trees)
        self._features: dict[str, int] = {}
        queue, nodes = list(declared.trees.values()), []
        for node in queue:
            if isinstance(node, Split):
                feature = self._features.setdefault(node.feature, len(self._features))
                missing_high = node.missing == "high" if node.missing else node.threshold < 0
                nodes.append((feature, len(queue), node.threshold, missing_high))
                queue += [node.low, node.high]
            else:
                nodes.append((LEAF, node, 0.0, False))
        self.constants = np.array(nodes, NODE).view(np.float64)

    def encode(self, instance: str | float | None, features: Mapping[str, float] | None) -> Sequence[float]:
        if features is None:
            raise InputError("features: the tenant's trees need them")
        return [features.get(feature, math.nan) for feature in self._features]
