"""Backups: every tenant of a partition, whole, in a form that any other partition can take in.

``file`` frames a backup and ``pieces`` fills the frames. ``reading`` makes pieces from a snapshot of the store, and
``restoring`` writes them into another. ``runtime.backups`` drives every partition through ``transfers``.
"""
