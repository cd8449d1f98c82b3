"""The learning rules, as numba kernels over flat arrays. Start with ``interface.py``."""
