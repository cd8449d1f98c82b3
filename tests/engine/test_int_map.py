from hypothesis import given
from hypothesis import strategies as st

from hedgerow.engine.storage.int_map import IntMap

keys = st.integers(0, 40) | st.integers(-(2**63), 2**63 - 1)


@given(st.lists(st.tuples(keys, st.integers(-1, 1)), max_size=300))
def test_it_holds_what_a_dict_would(changes):
    found, expected = IntMap(), {}
    for key, value in [*changes, *((key, 0) for key, _ in changes[::2])]:
        assert found.put(key, value) == expected.get(key, 0)
        expected[key] = value
    assert {key: found.get(key) for key in expected} == expected
    assert len(found) == sum(map(bool, expected.values()))
