"""Hedgerow on Kafka: one Faust agent and one table.

Questions and labels come in. The engine answers each question from its experts' advice, holds it until its label comes,
and learns from the two. Predictions, regret and the table's changes go out in one Kafka transaction, with the input
offsets, so each question has exactly one prediction whatever fails.

The state is split by tenant into *shards*, one for each partition of the table. Faust assigns the shards to workers.
"""

import faust

from hedgerow.events.codec import decode_batch
from hedgerow.runtime.kafka.internals.group import PartitionedTable
from hedgerow.runtime.kafka.step import Step
from hedgerow.runtime.kafka.topics import Topics


def declare(app: faust.App, topics: Topics) -> None:
    """Put the table and the agent on a worker's Faust app."""
    # Every tenant's learner, pending questions and remembered ids: in RocksDB, and backed by a changelog topic.
    table: PartitionedTable = app.Table("state", changelog_topic=app.topic(topics.name("changelog")))
    inputs = app.topic(*map(topics.name, ("questions", "labels", "accesses", "control", "forwarded")))

    @app.agent(inputs, concurrency=topics.shards)  # type: ignore[untyped-decorator]
    async def predict_and_learn(steps: faust.StreamT[Step]) -> None:
        """Each step is one shard's next batch of events, from all its input partitions, in order of time."""
        async for step in steps:
            async with step:  # If anything here fails, the shard starts over from its last commit.
                state, engine, transaction = table.partition(step.shard), step.engine, step.transaction

                # 1. Decode the questions and labels. Those of foreign topics were mapped as they were fetched.
                events = decode_batch(step.inputs, engine.config.limits)

                # 2. Predict, join labels to questions, learn, and apply deadlines. The engine reads `state.store`,
                #    and writes nothing: it returns its outputs and its changes.
                result = step.result = engine.process(events, step.watermark, step.publish, present=step.present)

                # 3. Gather the outputs, and the events that belong to other shards.
                step.forward(result)
                transaction.send("predictions", step.predictions(result))
                transaction.send("regret", result.regret)
                transaction.send("policies", result.policies)
                transaction.send("rejected", result.rejected)

                # 4. Add the table's changes, and how far the inputs are read, for the changelog.
                state.log_changes(result.changes, transaction)

                # 5. Commit. Readers see all of it or none. The shard then replies to any HTTP callers.
                await step.commit()

                # 6. Only now write to RocksDB, so that a crash never leaves it ahead of the changelog.
                state.apply(transaction)
