"""The searches and the closed forms, against brute force and against each other."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from hedgerow import InputError, Predictor
from hedgerow.events.hypotheses import Hypotheses, HypothesisTable
from hedgerow.learners.hypotheses import build, littlestone, subclasses
from hedgerow.learners.hypotheses.bitsets import pack
from hedgerow.learners.hypotheses.dimension import Dimensions
from tests.support import literal
from tests.support.tables_of_hypotheses import columns, declare, random_table, tables, thresholds


def leaves(node, path=()):
    if "hypothesis" in node:
        return [(int(node["hypothesis"][1:]), path)]
    return [leaf for y in (0, 1) for leaf in leaves(node[str(y)], (*path, (int(node["instance"]), y)))]


def solve(table):
    """Both dimensions, after checking their witnesses."""
    found = Dimensions(HypothesisTable(**declare(table)), limit=10**9)
    ldim = found.ldim()
    ends = leaves(found.shattered_tree(ldim))
    assert len(ends) == 2**ldim
    assert all(len(path) == ldim and all(table[x, i] == y for x, y in path) for i, path in ends)
    shattered, proved = found.shattered_set(ldim)
    assert proved
    assert len(set(columns(table[list(map(int, shattered))]))) == 2 ** len(shattered)
    return ldim, len(shattered)


@settings(max_examples=200)
@given(tables(instances=7, hypotheses=90))
def test_the_searches_agree_with_brute_force(table):
    space = frozenset(columns(table))
    assert solve(table) == (literal.ldim(space), literal.vcdim(space))


@pytest.mark.parametrize(
    ("table", "dimensions"),
    [
        (thresholds(16), (4, 1)),
        (thresholds(1024), (10, 1)),
        (np.eye(9), (1, 1)),
        (np.ones((3, 5)), (0, 0)),
        (np.array([[h >> x & 1 for h in range(256)] for x in range(8)]), (8, 8)),
        (random_table(0, 64, 64), (6, 5)),
    ],
)
def test_known_classes(table, dimensions):
    assert solve(table) == dimensions


def family(kind, **declared):
    return build(TypeAdapter(Hypotheses).validate_python({"kind": kind, **declared}))


@settings(max_examples=150)
@given(st.sampled_from(["thresholds", "intervals", "stumps"]), st.integers(1, 30), st.randoms())
def test_the_closed_forms_agree_with_the_search_on_any_version_space(kind, n, random):
    cuts = {name: list(range(random.randint(1, 5))) for name in "abc"[: 1 + n % 3]}
    hypotheses = family(kind, cuts=cuts if kind == "stumps" else list(range(n)))
    outline, ones = subclasses.outline_of(hypotheses), hypotheses.behaviours(10**6)
    space = pack(np.ones(len(hypotheses.names)))
    for _ in range(6):
        assert subclasses.ldim(outline, space, 0)[0] == littlestone.ldim(ones, space, 10**9)[0]
        says = random.choice(ones)
        space = space & (says if random.random() < 0.2 else ~says)


def test_the_closed_form_for_intervals_on_every_two_runs():
    for cuts in range(1, 23):
        hypotheses = family("intervals", cuts=list(range(cuts)))
        outline, ones = subclasses.outline_of(hypotheses), hypotheses.behaviours(99)
        for says in ones:
            space = pack(np.ones(len(hypotheses.names))) & ~says
            assert subclasses.ldim(outline, space, 0)[0] == littlestone.ldim(ones, space, 10**9)[0]


def test_a_search_gives_up_by_its_steps_alone():
    table = random_table(0, 40, 200, 0.3)
    ones, space = pack(table), pack(np.ones(200))
    depth, steps = littlestone.ldim(ones, space, 10**9)
    assert littlestone.ldim(ones, space, steps) == (depth, steps)
    verdict, spent = littlestone.ldim(ones, space, steps // 2)
    assert verdict == littlestone.TOO_HARD
    assert spent < 0.6 * steps


def test_a_class_that_is_too_hard_is_refused_when_it_is_declared(monkeypatch):
    monkeypatch.setattr(subclasses, "DECLARATION_STEPS", 1000)
    with pytest.raises(InputError, match="takes over 1,000 steps") as refusal:
        Predictor("soa", hypotheses=declare(random_table(7, 40, 200)))
    assert refusal.value.reason == "limit"


@pytest.mark.parametrize(
    "hypotheses",
    [declare(random_table(0, 64, 64)), {"kind": "stumps", "cuts": {f"f{j}": [0, 1] for j in range(40)}}],
)
def test_agnostic_soa_refuses_a_class_with_too_many_version_spaces(hypotheses):
    with pytest.raises(InputError, match="too many"):
        Predictor("agnostic-soa", horizon=100, hypotheses=hypotheses)
