"""Hypothesis classes: what turns a question into advice, and the dimensions that limit learning on it."""

from hedgerow.events.hypotheses import Hypotheses, HypothesisTable, Trees
from hedgerow.learners.hypotheses.ranges import RangeClass
from hedgerow.learners.hypotheses.table import TableClass
from hedgerow.learners.hypotheses.trees import TreeClass
from hedgerow.learners.interface import HypothesisClass


def build(declared: Hypotheses) -> HypothesisClass:
    if isinstance(declared, HypothesisTable):
        return TableClass(declared)
    return TreeClass(declared) if isinstance(declared, Trees) else RangeClass(declared)
