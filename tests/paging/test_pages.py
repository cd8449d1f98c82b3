import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hedgerow.errors import InputError
from hedgerow.paging.pages import accesses_of, in_sample, page_id, page_ids

integers = st.integers(-(2**63), 2**64 - 1)


@given(st.lists(integers | integers.map(str) | st.text()))
def test_a_page_has_one_id_whatever_its_neighbours(pages):
    assert page_ids(pages).tolist() == [page_id(page) for page in pages]


@given(integers)
def test_an_integer_keeps_its_bits_in_both_forms(number):
    assert page_id(number) == page_id(str(number))
    assert page_id(number) % 2**64 == number % 2**64


def test_other_forms_are_other_pages():
    assert len({page_id(page) for page in (7, "07", "+7", " 7", "7.0", "٧", str(2**64 + 7), "\ud800")}) == 8


@pytest.mark.parametrize("page", [2**64, -(2**63) - 1, 1.0, None, (1, 2), b"7"])
def test_anything_else_is_refused(page):
    with pytest.raises(InputError, match="64-bit integer or a string"):
        page_ids([1, page])


@pytest.mark.parametrize("stride", [1, 4096, 2**40])
def test_the_sample_is_fair_and_takes_all_of_a_pages_accesses(stride):
    ids = np.arange(100_000) * stride
    assert len(np.unique(accesses_of(ids)["page"])) == len(ids)
    pages, counts = np.unique(in_sample(accesses_of(np.tile(ids, 3)), 0.05)["page"], return_counts=True)
    assert len(pages) == pytest.approx(5000, rel=0.05)
    assert set(counts) == {3}
