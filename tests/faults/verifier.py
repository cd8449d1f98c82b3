"""Checks a finished run from its topics alone. It shares no code with Hedgerow, and knows only the public contract.

It reads with `read_committed` through librdkafka, and shows that

- each distinct question has exactly one prediction, with its `meta`, and nothing else has one;
- each input was answered, applied, left pending, counted as a duplicate, expired or rejected, exactly once;
- each tenant's `rounds`, `loss` and `expert_losses` are what the topics imply, weights included.

Where an event races a deadline, the rejected topic tells which won, and the accounts must agree with it. It assumes
that a run is shorter than the dedupe window, and that every short deadline has passed.
"""

import base64
import math
from collections import Counter, defaultdict

import msgspec

from tests.support.deployment import committed_records

NEEDS = {
    "control": ("action", str),
    "questions": ("advice", dict),
    "labels": ("label", (int, float)),
    "accesses": ("pages", list),
}
MOST_BYTES, MOST_EXPERTS = 1_100_000, 4096


def parse(stream, value):
    """A well-formed event, or None."""
    try:
        event = msgspec.json.decode(value)
        field, kind = NEEDS[stream]
        if "reward" in event:
            event["label"] = event.pop("reward")
        if "target_time" in event:
            event["id"] = "@".join(str(event[name]) for name in ("series", "target_time", "horizon") if name in event)
        content = event[field]
        if kind is dict and (len(content) > MOST_EXPERTS or set(map(type, content.values())) - {int, float, dict}):
            return None
        if isinstance(content, kind) and len(value) <= MOST_BYTES and event["tenant"] and event["id"]:
            return event
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        pass
    return None


def loss_of(family, forecast, truth):
    if family == "quantiles":
        errors = {float(level): truth - value for level, value in forecast.items()}
        return sum(max(level * error, (level - 1) * error) for level, error in errors.items()) / len(errors)
    return abs(forecast - truth) ** (1 if family == "hybrid" else 2)


class Tenant:
    """The events of one tenant that were not rejected, by id, and those that were, by reason."""

    def __init__(self, name):
        self.name, self.family = name, name.partition("-")[0]
        self.questions, self.labels, self.batches, self.controls, self.predictions = {}, {}, {}, {}, {}
        self.rejected = defaultdict(list)
        self.quantiles = {}  # by id, for a panel
        self.duplicates = 0
        self.revised = set()  # Whether the other revision counts as a duplicate depends on which came first.
        self.revision_partitions = defaultdict(set)  # by id: where the accepted copies of its revision were written

    def accept(self, stream, event):
        """False if the event contradicts another that was accepted."""
        seen = {"questions": self.questions, "labels": self.labels, "accesses": self.batches}.get(stream, self.controls)
        first = seen.setdefault(event["id"], event)
        if event.get("revision"):
            self.revision_partitions[event["id"]].add(event["partition"])
        if first is event:
            return True
        if stream == "questions" and self.family == "merged":
            self.duplicates += event["advice"].items() <= first["advice"].items()
            first["advice"] |= event["advice"]
        elif stream == "labels" and event.get("revision", 0) != first.get("revision", 0):
            self.duplicates += event["id"] in self.revised
            self.revised.add(event["id"])
            seen[event["id"]] = max(first, event, key=lambda label: label.get("revision", 0))
        else:
            self.duplicates += 1
            return event[NEEDS[stream][0]] == first[NEEDS[stream][0]]
        return True

    def truths(self):
        """What each question must have been scored against."""
        if self.family == "panel":  # A truth's id lacks the horizon.
            told = {id: self.labels.get(id.rpartition("@")[0]) for id in self.questions}
            return {id: event["label"] for id, event in told.items() if event}
        silence = dict.fromkeys(self.questions, 0) if self.family == "silent" else {}
        return silence | {id: event["label"] for id, event in self.labels.items() if id in self.questions}


class Verifier:
    def __init__(self, client, prefix):
        self.client, self.prefix = client, prefix
        self.tenants = {}
        self.faults = []
        self.counts = Counter()

    def records(self, stream):
        return committed_records(self.client, f"{self.prefix}.{stream}")

    def tenant(self, name):
        return self.tenants.get(name) or self.tenants.setdefault(name, Tenant(name))

    def run(self):
        """Everything that is wrong, as sentences."""
        rejections = self.read_rejections()
        for stream in NEEDS:
            self.read_input(stream, rejections)
        self.faults += [f"{place} is rejected but is no input" for place in rejections]
        if not self.counts["questions"]:
            self.faults.append("no question was read")
        self.read_predictions()
        reports = {stream: self.read_latest(stream) for stream in ("regret", "policies")}
        for name, tenant in self.tenants.items():
            report = reports["regret"].get(name, {})
            self.counts[f"rounds of {tenant.family}"] += report.get("rounds", 0)
            if tenant.batches:
                accesses = sum(len(batch["pages"]) for batch in tenant.batches.values())
                expected = {"accesses": accesses, "duplicates": tenant.duplicates}
                self.compare(name, expected, report | reports["policies"].get(name, {}))
            elif unmatched := tenant.questions.keys() ^ tenant.predictions.keys():
                self.faults.append(f"{name}: {len(unmatched)} questions and predictions do not pair: {min(unmatched)}")
            else:
                self.check_rejections(tenant)
                self.check_counts(tenant, report)
                if tenant.family in ("routed", "logged"):
                    self.check_rewards(tenant, report)
                elif tenant.family != "changing":  # A new learner starts new accounts.
                    self.check_losses(tenant, report)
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
            if event:
                event["partition"] = record.partition()
            if rejection:
                self.counts["rejected"] += 1
                original = base64.b64decode(rejection["original"] or "")
                if original != (value or b"")[: len(original) if rejection["truncated"] else None]:
                    self.faults.append(f"the rejection of {place} holds other bytes")
            if event is None:
                if not rejection:
                    self.faults.append(f"{place} is bad but is not rejected")
            elif rejection:
                self.counts[rejection["reason"]] += 1
                self.tenant(event["tenant"]).rejected[rejection["reason"]].append(event)
            elif not self.tenant(event["tenant"]).accept(stream, event):
                self.faults.append(f"{event['tenant']}: two different {stream} of {event['id']} were accepted")

    def read_predictions(self):
        for record in self.records("predictions"):
            self.counts["predictions"] += 1
            answer = msgspec.json.decode(record.value())
            tenant, id = self.tenant(answer["tenant"]), answer["id"]
            if id in tenant.predictions:
                self.faults.append(f"{tenant.name} {id} is answered twice")
            if answer.get("meta") != tenant.questions.get(id, {}).get("meta"):
                self.faults.append(f"{tenant.name} {id} has another question's meta")
            # A binary learner is scored on its chance of saying 1.
            scored = "quantiles" if tenant.family == "quantiles" else "probability"
            tenant.predictions[id] = answer["prediction"] if answer.get(scored) is None else answer[scored]
            if tenant.family == "panel":
                tenant.quantiles[id] = answer["quantiles"]

    def read_latest(self, stream):
        values = {record.key().decode(): record.value() for record in self.records(stream)}
        return {name: msgspec.json.decode(value) for name, value in values.items() if value}

    def check_rejections(self, tenant):
        for reason, events in tenant.rejected.items():
            for event in events:
                id = event["id"]
                if reason == "orphan":
                    right = tenant.family in ("brief", "silent")
                elif reason == "conflicting_label":
                    # A late copy of a revision may overtake one that is in time, but only from another partition.
                    overtook = event.get("revision") and tenant.revision_partitions[id] - {event["partition"]}
                    right = tenant.labels.get(id, event)["label"] != event["label"] or overtook
                elif reason == "conflicting_question":
                    right = not event["advice"].items() <= tenant.questions.get(id, event)["advice"].items()
                else:  # Its tenant or its expert may not exist at that moment.
                    right = event.get("action") == "retire" and reason in ("unknown_tenant", "invalid")
                if not right:
                    self.faults.append(f"{tenant.name} {id} is good but is rejected as {reason}")

    def check_counts(self, tenant, report):
        truths, asked = tenant.truths(), tenant.questions.keys()
        if tenant.family == "panel":
            asked = {id.rpartition("@")[0] for id in asked}
        expected = {
            "questions": len(tenant.questions),
            "expired" if tenant.family == "brief" else "pending": len(tenant.questions) - len(truths),
            "pending" if tenant.family == "brief" else "expired": 0,
            "defaulted": len(truths.keys() - tenant.labels.keys()) if tenant.family == "silent" else 0,
            "early_labels": len(tenant.labels.keys() - asked),
            "orphaned": len(tenant.rejected["orphan"]),
        }
        if not tenant.duplicates <= report.get("duplicates", -1) <= tenant.duplicates + len(tenant.revised):
            expected["duplicates"] = tenant.duplicates
        self.compare(tenant.name, expected, report)
        self.counts.update({name: report.get(name, 0) for name in ("expired", "defaulted")})
        self.counts["revised"] += len(tenant.revised)
        if tenant.family == "merged":
            self.counts["merged"] += sum(len(event["advice"]) == 4 for event in tenant.questions.values())

    def check_losses(self, tenant, report):
        truths, ours, experts = tenant.truths(), [], defaultdict(float)
        for id, truth in truths.items():
            weight = tenant.questions[id].get("weight", 1)
            ours.append(weight * loss_of(tenant.family, tenant.predictions[id], truth))
            for expert, advice in tenant.questions[id]["advice"].items():
                experts[expert] += weight * loss_of(tenant.family, advice, truth)
        published = report.get("expert_losses", {})
        if tenant.family == "retiring" and tenant.controls and published.get("d", 0) < experts["d"] - 1e-6:
            self.counts["retired"] += 1  # Its account began anew.
            del experts["d"]
        self.compare(tenant.name, {"rounds": len(truths), "loss": math.fsum(ours)}, report)
        self.compare(tenant.name, experts, published)
        if tenant.family == "panel" and truths:
            covered = Counter(it for id in truths for it, value in tenant.quantiles[id].items() if truths[id] <= value)
            coverage = {level: count / len(truths) for level, count in covered.items()}
            self.compare(tenant.name, coverage, report.get("coverage") or {})

    def check_rewards(self, tenant, report):
        """The experts' losses are estimates, and so is the learner's own on another policy's log."""
        rewards = tenant.truths()
        loss = {"loss": -math.fsum(rewards.values())} if tenant.family == "routed" else {}
        self.compare(tenant.name, {"rounds": len(rewards)} | loss, report)

    def compare(self, name, expected, published):
        for field, value in expected.items():
            if not math.isclose(published.get(field, math.nan), value, rel_tol=1e-9, abs_tol=1e-9):
                self.faults.append(f"{name}: {field} is {published.get(field)}, but the topics imply {value}")
