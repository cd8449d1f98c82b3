"""Boosted trees, which turn labelled history into experts."""
