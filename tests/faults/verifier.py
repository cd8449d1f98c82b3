"""Checks a finished run from its topics alone. It shares no code with Hedgerow, and knows only the public contract.

It reads with `read_committed` through librdkafka, and shows that

- each distinct question has exactly one prediction, and nothing else has one;
- each input was answered, applied, left pending, counted as a duplicate, expired or rejected, exactly once;
- each tenant's `rounds`, `loss` and `expert_losses` are what the topics imply.

It assumes that a run is shorter than the dedupe window, and that no label races its question's timeout.
"""

import base64
import math
from collections import Counter, defaultdict

import msgspec

from tests.support.deployment import committed_records

NEEDS = {"questions": ("advice", dict), "labels": ("label", (int, float)), "accesses": ("pages", list)}


def parse(stream, value):
    """The tenant, id and content of a well-formed event, or None."""
    try:
        event = msgspec.json.decode(value)
        field, kind = NEEDS[stream]
        content = event[field]
        if isinstance(content, kind) and (kind is not dict or {type(x) for x in content.values()} <= {int, float}):
            return event["tenant"], str(event["id"]), content
    except (ValueError, TypeError, KeyError):
        pass
    return None


class Tenant:
    def __init__(self):
        self.advice, self.labels, self.predictions, self.batches = {}, {}, {}, {}
        self.duplicates = 0
        self.orphans = set()
        self.conflicts = []


class Verifier:
    def __init__(self, client, prefix):
        self.client, self.prefix = client, prefix
        self.tenants = defaultdict(Tenant)
        self.faults = []
        self.counts = Counter()

    def records(self, stream):
        return committed_records(self.client, f"{self.prefix}.{stream}")

    def run(self):
        """Everything that is wrong, as sentences."""
        rejections = self.read_rejections()
        for stream in NEEDS:
            self.read_input(stream, rejections)
        self.faults += [f"{place} is rejected but is no input" for place in rejections]
        self.read_predictions()
        reports = {stream: self.read_latest(stream) for stream in ("regret", "policies")}
        for name, tenant in self.tenants.items():
            if tenant.batches:
                expected = {"accesses": sum(tenant.batches.values()), "duplicates": tenant.duplicates}
                self.compare(name, expected, reports["regret"].get(name, {}) | reports["policies"].get(name, {}))
            else:
                self.check_experts(name, tenant, reports["regret"].get(name, {}))
        return self.faults

    def read_rejections(self):
        rejections = {}
        for record in self.records("rejected"):
            rejection = msgspec.json.decode(record.value())
            place = rejection["topic"], rejection["partition"], rejection["offset"]
            if place in rejections:
                self.faults.append(f"{place} is rejected twice")
            rejections[place] = rejection
        return rejections

    def read_input(self, stream, rejections):
        for record in self.records(stream):
            self.counts[stream] += 1
            place, value = (record.topic(), record.partition(), record.offset()), record.value()
            event, rejection = parse(stream, value), rejections.pop(place, None)
            if rejection:
                self.counts["rejected"] += 1
                if base64.b64decode(rejection["original"] or "") != (value or b""):
                    self.faults.append(f"the rejection of {place} holds other bytes")
            if event is None:
                if not rejection:
                    self.faults.append(f"{place} is bad but is not rejected")
                continue
            name, id, content = event
            tenant = self.tenants[name]
            if rejection is None:
                self.accept(tenant, stream, id, content)
            elif stream == "labels" and rejection["reason"] == "orphan":
                tenant.orphans.add(id)
            elif stream == "labels" and rejection["reason"] == "conflicting_label":
                tenant.conflicts.append((id, content))
            else:
                self.faults.append(f"{place} is good but is rejected: {rejection['detail']}")

    def accept(self, tenant, stream, id, content):
        seen = {"questions": tenant.advice, "labels": tenant.labels, "accesses": tenant.batches}[stream]
        if id not in seen:
            seen[id] = len(content) if stream == "accesses" else content
            return
        tenant.duplicates += 1
        if stream == "labels" and seen[id] != content:
            self.faults.append(f"two different labels of {id} were accepted")

    def read_predictions(self):
        for record in self.records("predictions"):
            self.counts["predictions"] += 1
            answer = msgspec.json.decode(record.value())
            tenant, id = self.tenants[answer["tenant"]], answer["id"]
            if id in tenant.predictions:
                self.faults.append(f"{answer['tenant']} {id} is answered twice")
            # A binary learner is scored on its chance of saying 1.
            tenant.predictions[id] = (
                answer["prediction"] if answer.get("probability") is None else answer["probability"]
            )

    def read_latest(self, stream):
        values = {record.key().decode(): record.value() for record in self.records(stream)}
        return {name: msgspec.json.decode(value) for name, value in values.items() if value}

    def check_experts(self, name, tenant, report):
        if unmatched := tenant.advice.keys() ^ tenant.predictions.keys():
            self.faults.append(
                f"{name}: {len(unmatched)} questions and predictions do not pair, such as {min(unmatched)}"
            )
            return
        if tenant.orphans & tenant.advice.keys():
            self.faults.append(f"{name}: labels were orphaned although their questions exist")
        if any(tenant.labels.get(id, label) == label for id, label in tenant.conflicts):
            self.faults.append(f"{name}: a label was rejected as conflicting, but with no other")
        power = 1 if report.get("learner", "").endswith("-wm") else 2
        joined = tenant.advice.keys() & tenant.labels.keys()
        losses = defaultdict(float)
        for id in joined:
            for expert, advice in tenant.advice[id].items():
                losses[expert] += abs(advice - tenant.labels[id]) ** power
        expected = {
            "rounds": len(joined),
            "loss": math.fsum(abs(tenant.predictions[id] - tenant.labels[id]) ** power for id in joined),
            "questions": len(tenant.advice),
            "unlabelled": len(tenant.advice) - len(joined),
            "early_labels": len(tenant.labels) - len(joined),
            "orphaned": len(tenant.orphans),
            "duplicates": tenant.duplicates,
        }
        self.counts["expired"] += report.get("expired", 0)
        self.compare(name, expected, report | {"unlabelled": report.get("pending", 0) + report.get("expired", 0)})
        self.compare(name, losses, report.get("expert_losses", {}))

    def compare(self, name, expected, published):
        for field, value in expected.items():
            if not math.isclose(published.get(field, math.nan), value, rel_tol=1e-9, abs_tol=1e-9):
                self.faults.append(f"{name}: {field} is {published.get(field)}, but the topics imply {value}")
