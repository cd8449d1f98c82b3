"""Mistake-bound learners, for yes-or-no labels."""
