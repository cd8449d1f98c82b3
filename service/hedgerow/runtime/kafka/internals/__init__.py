"""Every use of a private or undocumented name of Faust or aiokafka.

Their versions are bounded for this package's sake, and tests/kafka/test_internals.py checks what it assumes.
"""
