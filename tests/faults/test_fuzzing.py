import subprocess
import sys
from pathlib import Path


def test_no_record_batch_crashes_its_reader_or_takes_memory_out_of_proportion():
    """In a process of its own, as the codec is compiled code."""
    command = [sys.executable, "-m", "tests.faults.fuzz_batches", "--cases", "4000"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout) == (0, "No fault in 4000 cases.\n"), done.stderr
