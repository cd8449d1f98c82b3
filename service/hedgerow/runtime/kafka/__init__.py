"""Kafka mode: a Faust worker that commits outputs, state and offsets in one transaction for each batch.

Faust keeps the group, assigns the partitions and holds the table. Each assigned partition is a `lane`, which
restores its `state`, fetches its `sources`, `merge`s them by time, and commits what its engine returns.
"""
