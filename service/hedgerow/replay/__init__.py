"""Replay: a file's events in order, and backtests of learners on them."""
