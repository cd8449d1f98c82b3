"""Particle filters, for regression and for clustering."""
