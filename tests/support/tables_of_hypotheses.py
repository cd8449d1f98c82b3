"""Small classes for tests. A table is an array with a row for each instance and a column for each hypothesis."""

import numpy as np
from hypothesis import strategies as st


def declare(table):
    """The ``hypotheses`` setting of a table. Its instances are 0, 1 and so on."""
    rows = {str(x): "".join(map(str, row)) for x, row in enumerate(np.asarray(table, int).tolist())}
    return {"kind": "table", "names": [f"h{i}" for i in range(len(table[0]))], "rows": rows}


def columns(table):
    return [tuple(column) for column in np.asarray(table, int).T.tolist()]


def thresholds(count):
    return np.tri(count - 1, count, dtype=int)


def random_table(seed, instances, hypotheses, density=0.5):
    return (np.random.default_rng(seed).random((instances, hypotheses)) < density).astype(int)


def tables(instances=6, hypotheses=12, fewest=1):
    shape = st.integers(1, instances), st.integers(fewest, hypotheses), st.sampled_from([0.15, 0.3, 0.5, 0.8])
    return st.builds(random_table, st.integers(0, 10**6), *shape)
