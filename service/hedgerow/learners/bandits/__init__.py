"""Learners that see only the loss of the chosen action."""
