"""Foreign topics: those that `[[kafka.inputs]]` names, which belong to others and are only ever read.

A shard turns their records into Hedgerow's own JSON events as it fetches them. From there on they are merged,
forwarded and committed like any other event, whatever the settings of the worker that handles them next.
"""
