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

    @app.agent(inputs)  # type: ignore[untyped-decorator]
    async def predict_and_learn(steps: faust.StreamT[Step]) -> None:
        """Each step is this worker's next batch of events, from the input partitions of all its shards."""
        async for step in steps:
            async with step:  # If anything here fails, the shards start over from their last commit.
                # 1. Decode the questions and labels, and give each to its tenant's shard, in order of time.
                step.split(decode_batch(step.inputs, step.limits))

                for part in step:
                    # 2. Predict, join labels to questions, learn, and apply deadlines. The engine reads the table,
                    #    and writes nothing: it returns its outputs and its changes.
                    result = part.engine.process(part.events, part.watermark, part.publish, present=part.present)

                    # 3. Gather the outputs, and the events of shards that other workers have.
                    part.forward(result)
                    part.send("predictions", part.predictions(result))
                    part.send("regret", result.regret)
                    part.send("policies", result.policies)
                    part.send("rejected", result.rejected)
                    part.result = result

                    # 4. Add the table's changes, and how far the inputs are read, for the changelog.
                    table.partition(part.shard).log_changes(result.changes, step.transaction)

                # 5. Commit. Readers see all of it or none. The worker then replies to any HTTP callers.
                await step.commit()

                # 6. Only now write to RocksDB, so that a crash never leaves it ahead of the changelog.
                for part in step:
                    table.partition(part.shard).apply(step.transaction)
