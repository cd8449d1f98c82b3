import numpy as np

from hedgerow.jit import kernel
from hedgerow.jit.vectors import LANES, dot


@kernel
def call_dot(first, second, count):
    return dot(first, second, count)


def test_the_dot_product_reads_only_so_many_words_and_adds_them_in_a_fixed_order():
    first, second = np.random.default_rng(0).normal(size=(2, 3 * LANES + 1))
    for count in range(len(first) + 1):
        products, whole = np.zeros(4 * LANES), count // LANES
        products[:count] = first[:count] * second[:count]
        blocks = products.reshape(-1, LANES)
        lanes = sum(blocks[:whole], blocks[whole])
        while len(lanes) > 1:
            lanes = np.add(*np.split(lanes, 2))
        assert call_dot(np.append(first[:count], np.nan), second, count) == lanes[0]
