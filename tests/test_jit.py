import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hedgerow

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
