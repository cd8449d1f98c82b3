"""The default learner. Start with ``learner.py``."""
