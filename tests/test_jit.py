import os
import shutil
import subprocess
import sys
from pathlib import Path

import hedgerow

USER = """
from hedgerow.jit import kernel
from hedgerow.learners.middle import SIZE

@kernel
def size():
    return SIZE

print(size(), sum(size.stats.cache_hits.values()))
"""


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
