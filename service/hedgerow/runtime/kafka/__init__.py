"""Kafka mode: what the Faust agent in `hedgerow.agent` stands on.

The `worker` joins the consumer group and runs a `shard` for each partition of the state that it is assigned. A shard
restores its partition of the `table`, keeps its inputs fetched (`fetcher`), puts them in order of time (`merge`), and
hands them to the agent, one `step` and one `transaction` at a time. `internals` speaks the protocol.
"""
