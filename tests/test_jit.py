import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

import hedgerow
from hedgerow.jit import inner, kernel, lean, move
from hedgerow.learners.losses import SQUARE, loss_of


@inner
def tail(array, start):
    return array[start:]


@kernel
def tail_of_copy(array):
    return tail(tail(array + 0.0, 1), 1)


@kernel
def total_of_tail(array):
    return tail(array, 1).sum()


def test_an_inner_kernel_returns_a_slice_that_neither_dangles_nor_leaks():
    array = np.arange(1000.0)
    held, kept = sys.getrefcount(array), [tail_of_copy(array + step) for step in range(20)]
    assert all(np.array_equal(found, array[2:] + step) for step, found in enumerate(kept))
    assert total_of_tail(array) == array.sum()
    assert sys.getrefcount(array) == held


def test_an_array_cannot_be_returned_where_nothing_would_count_its_references():
    with pytest.raises(TypeError, match="cannot return an array"):
        lean(lambda array: array)(np.zeros(1))
    fresh = kernel(lambda array: array)
    with pytest.raises(TypingError, match="cannot free"):
        lean(lambda array: len(fresh(array)))(np.zeros(1))


@kernel
def is_even(number):
    return True if number == 0 else is_odd(number - 1)


@kernel
def is_odd(number):
    return False if number == 0 else is_even(number - 1)


@kernel
def checked_factorial(number):
    if number < 0:
        raise ValueError("below 0", number)
    return 1 if number == 0 else number * checked_factorial(number - 1)


def test_kernels_may_recurse_and_raise():
    assert [is_even(7), is_even(10), checked_factorial(5)] == [False, True, 120]
    with pytest.raises(ValueError, match="'below 0', -2"):
        kernel(lambda number: checked_factorial(number))(-2)


@pytest.mark.slow
def test_kernels_that_call_each_other_also_run_in_a_second_process(tmp_path):
    command = [sys.executable, "-c", "from tests.test_jit import is_even; print(is_even(7))"]
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "cwd": Path(__file__).parents[1], "text": True}
    assert [subprocess.check_output(command, **options) for _ in range(2)] == ["False\n"] * 2


def test_a_kernel_can_be_called_by_a_function_that_numba_compiles_in_its_own_way():
    assert numba.njit(lambda value: loss_of(SQUARE, 0.5, value, 1.0))(4.0) == 9


def test_words_may_be_moved_over_themselves():
    array = np.arange(5.0)
    lean(lambda words: move(words[:4], words[1:]))(array)
    assert array.tolist() == [0, 0, 1, 2, 3]


USER = """
from hedgerow.jit import kernel
from hedgerow.learners.middle import SIZE

@kernel
def size():
    return SIZE

print(size(), sum(size.stats.cache_hits.values()))
"""


@pytest.mark.slow
def test_a_cached_kernel_is_compiled_again_when_a_constant_that_it_imports_changes(tmp_path):
    package = tmp_path / "hedgerow"
    (package / "learners").mkdir(parents=True)
    shutil.copytree(Path(hedgerow.__file__).with_name("jit"), package / "jit")
    (package / "__init__.py").touch()
    (package / "learners" / "__init__.py").touch()
    (package / "learners" / "middle.py").write_text("from hedgerow.learners import sizes\nSIZE = sizes.SIZE")
    (tmp_path / "user.py").write_text(USER)

    def run(size):
        (package / "learners" / "sizes.py").write_text(f"SIZE = {size}")
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
        return subprocess.check_output(
            [sys.executable, "-B", "user.py"], cwd=tmp_path, env=environment, text=True
        ).split()

    assert [run(1), run(1), run(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]


SMALL = """
from hedgerow.jit import address_of
import numpy as np

array = np.zeros(1)
print(address_of(array) == array.ctypes.data, sum(address_of.stats.cache_hits.values()))
"""
NO_ACCOUNT = """
import pwd

def unknown(uid):
    raise KeyError(uid)

pwd.getpwuid = unknown
"""


def run_small(folder, before="", **variables):
    """Whether a kernel gave the right result, and how often it was found in the cache."""
    unset = "HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"
    environment = {name: value for name, value in os.environ.items() if name not in unset} | variables
    return subprocess.check_output([sys.executable, "-c", before + SMALL], cwd=folder, env=environment, text=True)


@pytest.mark.slow
def test_kernels_run_where_no_folder_can_be_written(tmp_path):

    assert run_small(tmp_path, HOME=os.devnull) == run_small(tmp_path, NO_ACCOUNT) == "True 0\n"
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_a_cache_is_read_in_place_and_a_damaged_entry_is_compiled_again(tmp_path):
    assert run_small(tmp_path, NUMBA_CACHE_DIR=str(tmp_path)) == "True 0\n"
    [entry] = tmp_path.iterdir()
    written = tmp_path.stat().st_mtime_ns, entry.stat().st_mtime_ns
    tmp_path.chmod(0o555)
    assert run_small(tmp_path, NUMBA_CACHE_DIR=str(tmp_path)) == "True 1\n"
    assert (tmp_path.stat().st_mtime_ns, entry.stat().st_mtime_ns) == written
    tmp_path.chmod(0o755)
    entry.write_bytes(entry.read_bytes()[:-100])
    assert [run_small(tmp_path, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)] == ["True 0\n", "True 1\n"]


HALF_CACHED = """
import numpy as np
from hedgerow.jit import kernel

@kernel
def ones(count):
    return np.ones(count)

@kernel
def total(count):
    return len(ones(count)) + %d

print(total(2), ones(2).tolist())
"""


@pytest.mark.slow
def test_a_kernel_is_read_from_the_cache_after_another_that_calls_it_was_compiled(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    for more in (0, 1):
        printed = subprocess.check_output([sys.executable, "-c", HALF_CACHED % more], env=environment, text=True)
        assert printed == f"{2 + more} [1.0, 1.0]\n"
