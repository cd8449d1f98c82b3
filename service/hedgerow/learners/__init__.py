"""Learners: numba kernels over flat arrays, free of I/O."""
