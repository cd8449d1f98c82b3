"""Equilibria of zero-sum games, by exponential weights."""
