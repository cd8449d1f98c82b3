"""Events per CPU-second of one worker on foreign topics in each format, beside its own topics, on a real broker.

    python -m benchmarks.kafka_inputs

Every worker gets the same stream. They take turns, each with a backlog, and the median turn of each is given. The
foreign records nest their fields under other names, have the tenant as their key and the producer's clock, and each
expert's score is mapped by itself. Afterwards every result is checked.
"""

import io
import json
from contextlib import ExitStack
from statistics import median

import click
import msgspec
import numpy as np

from benchmarks.kafka_load import Processes, Stream, load, settings, site_on
from hedgerow.cli.output import print_table
from tests.support.broker import any_broker
from tests.support.deployment import JAVA, C, until

FORMATS = ("native", "json", "avro", "protobuf")
TOPICS = {"questions": "scores", "labels": "outcomes"}


def encoders(format, site, registry, names):
    """By stream. The frames come from confluent-kafka's serializers, which are too slow to write the whole backlog."""
    from fastavro import parse_schema, schemaless_writer

    from tests.support.registry import compile_protobuf, record, serializer

    if format == "json":
        return dict.fromkeys(TOPICS, msgspec.json.encode)
    if format == "avro":
        txn, scores = record("Txn", id="string"), record("Scores", **dict.fromkeys(names, "double"))
        schemas = record("Score", txn=txn, scores=scores), record("Outcome", txn=txn, amount="double")
    else:
        scores = " ".join(f"double {name} = {number};" for number, name in enumerate(names, 1))
        text = f"""syntax = "proto3"; message Score {{ Txn txn = 1; Scores scores = 2; }} message Scores {{ {scores} }}
            message Outcome {{ Txn txn = 1; double amount = 2; }} message Txn {{ string id = 1; }}"""
        [module] = compile_protobuf(site.folder, benchmark=text)
        schemas = module.Score, module.Outcome

    def encoder(topic, schema, example):
        serialize = serializer(registry, topic, schema)
        if format == "protobuf":
            frame = serialize(schema())
            return lambda value: frame + schema(**value).SerializeToString()
        frame, parsed = serialize(example)[:5], parse_schema(schema)

        def encode(value):
            schemaless_writer(data := io.BytesIO(), parsed, value)
            return frame + data.getvalue()

        return encode

    example = {"txn": {"id": ""}, "scores": dict.fromkeys(names, 0), "amount": 0}
    pairs = zip(TOPICS.items(), schemas, strict=True)
    return {stream: encoder(site.topic(topic), schema, example) for (stream, topic), schema in pairs}


class Contender:
    def __init__(self, format, site, registry, stream, learner):
        self.format, self.site, self.stream, self.rates = format, site, stream, []
        self.names = [expert.replace("-", "_") for expert in stream.experts]
        self.topics = list(TOPICS if format == "native" else TOPICS.values())
        site.configure(settings(learner), session_timeout=600)
        if format != "native":
            site.create(*self.topics, clock="CreateTime")
            self.encode = encoders(format, site, registry, self.names)
            with (site.folder / "settings.toml").open("a") as file:
                file.write(self._tables(registry))
        self.worker = site.worker().start()

    def _tables(self, registry):
        pairs = zip(self.stream.experts, self.names, strict=True)
        fields = {"questions": {f"advice.{it}": f"scores.{name}" for it, name in pairs}, "labels": {"label": "amount"}}
        text = f'[kafka.registry]\nurl = "{registry}"\n' * (self.format != "json")
        for stream, topic in TOPICS.items():
            text += f'[[kafka.inputs]]\ntopic = "{self.site.topic(topic)}"\nkind = "{stream}"\n[kafka.inputs.fields]\n'
            for name, place in ({"tenant": "@key", "id": "txn.id"} | fields[stream]).items():
                text += f"{json.dumps(name)} = {json.dumps(place)}\n"
        return text

    def _foreign(self, stream, key, value):
        event = msgspec.json.decode(value)
        theirs = {"txn": {"id": event["id"]}}
        if stream == "labels":
            theirs["amount"] = event["label"]
        else:
            theirs["scores"] = dict(zip(self.names, event["advice"].values(), strict=True))
        return TOPICS[stream], key, self.encode[stream](theirs)

    def take_turn(self, events, partitioner):
        """Events per CPU-second."""
        site, process, records = self.site, Processes([self.worker.process]), self.stream.events(events // 2)
        with process.suspended():
            load(site, records if self.format == "native" else (self._foreign(*it) for it in records), partitioner)
            ends, cpu = site.ends(*self.topics), process.cpu_seconds()
        until(lambda: self._has_read(ends), "the input to be read", 600, pause=0.2)
        site.drain()
        return events / (process.cpu_seconds() - cpu)

    def _has_read(self, ends):
        assert self.worker.alive, f"the worker has exited:\n{self.worker.log.read_text()[-3000:]}"
        return self.site.lag(ends) == 0

    def check(self):
        stream = self.stream
        until(lambda: sum(it["rounds"] for it in self.site.latest().values()) == stream.asked, "the regret records")
        ids = [msgspec.json.decode(record.value())["id"] for record in self.site.records("predictions")]
        assert len(ids) == len(set(ids)) == stream.asked, f"{self.format} gave {len(ids)} answers to {stream.asked}"
        records = self.site.latest()
        losses = [[records[tenant]["expert_losses"][it] for it in stream.experts] for tenant in stream.tenants]
        np.testing.assert_allclose(losses, stream.losses, rtol=1e-6, err_msg=self.format)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--events", default=400_000, help="In each turn.")
@click.option("--turns", default=3)
@click.option("--format", "formats", multiple=True, default=FORMATS[1:], type=click.Choice(FORMATS[1:]))
@click.option("--learner", default="auto")
@click.option("--tenants", default=1000)
@click.option("--experts", default=16)
@click.option("--crc32", is_flag=True, help="Place keys as C clients do, so that most records are forwarded.")
def main(events, turns, formats, learner, tenants, experts, crc32):
    from tests.support.registry import any_registry

    with ExitStack() as stack:
        broker, registry = stack.enter_context(any_broker()), stack.enter_context(any_registry())
        contenders = [
            Contender(format, stack.enter_context(site_on(broker)), registry, Stream(tenants, experts), learner)
            for format in ("native", *formats)
        ]
        for contender in contenders:
            contender.worker.ready()
            contender.take_turn(max(events // 10, 20 * tenants), C if crc32 else JAVA)
        for contender in contenders * turns:
            contender.rates.append(contender.take_turn(events, C if crc32 else JAVA))
        for contender in contenders:
            contender.check()
    rates = {contender.format: median(contender.rates) for contender in contenders}
    lines = [[format, round(rate), f"{rate / rates['native']:.0%}"] for format, rate in rates.items()]
    print_table(["", "per CPU-second", "of native"], lines)


if __name__ == "__main__":
    main()
