"""The join's rules for one tenant, written as the manual states them, with dicts and no thought of speed."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import count

from hedgerow import Predictor

CAP = 4


@dataclass
class Id:
    state: str
    time: int
    serial: int = 0
    records: list = field(default_factory=list)  # the advice that counts as a repeat
    label: float | None = None
    revision: int = 0
    label_time: int = 0
    until: int = 0  # when it is forgotten, once it no longer waits
    round: tuple = ()  # the advice, the weight and the prediction


class LiteralJoin:
    def __init__(self, settings):
        self.settings = {"default_label": None, "label_hold": 0, "experts": None} | settings
        self.predictor = Predictor(window=settings["window"])
        self.ids, self.gathering, self.counts, self.answers = {}, {}, Counter(), []
        self.regrets, self.serials, self.configured = Counter(), count(), 0

    def ms(self, name):
        return round(1000 * self.settings[name])

    def deadline(self, it):
        if it.state == "held" and self.settings["default_label"] is None:
            return max(it.label_time + self.ms("label_hold"), it.time)
        return it.time + self.ms("label_timeout") if it.state in ("pending", "early", "held") else it.until

    def tick(self, now):
        """Apply the deadlines before ``now``, the earliest first."""
        while True:
            waits = [(it.time + self.ms("advice_wait"), it.serial, id) for id, it in self.gathering.items()]
            wait = min(waits, default=(now,))
            end = max(wait[0], self.configured) if wait[0] < now else now
            due = min(((self.deadline(it), it.serial, id) for id, it in self.ids.items()), default=(now,))
            if due[0] < end:
                self.end(due[2], max(due[0], self.configured))
            elif wait[0] < now:
                self.ask(end, wait[2], self.gathering.pop(wait[2]))
            else:
                return

    def end(self, id, time):
        it = self.ids[id]
        if it.state == "held":
            self.learn(id, it.label, "labelled", time)
        elif it.state == "pending" and self.settings["default_label"] is not None:
            self.counts["defaulted"] += 1
            self.learn(id, self.settings["default_label"], "defaulted", time)
        elif it.state == "pending":
            self.counts["expired"] += 1
            self.predictor.forget(id)
            it.state, it.until = "expired", time + self.ms("dedupe_window")
        else:
            self.counts["orphaned"] += self.ids.pop(id).state == "early"

    def learn(self, id, label, state, time):
        self.predictor.learn(id, label)
        self.ids[id].state, self.ids[id].until = state, time + self.ms("dedupe_window")
        advice, weight, prediction = self.ids[id].round
        for name, value in advice.items():
            self.regrets[name] += weight * ((prediction - label) ** 2 - (value - label) ** 2)

    def take(self, now, event):
        """The event's status, or the reason for its rejection."""
        if "settings" in event:
            self.settings, self.configured = self.settings | event["settings"], now
            return "applied"
        status = self.question(now, event) if "advice" in event else self.label(now, event)
        self.counts["duplicates"] += status == "duplicate"
        return status

    def question(self, now, event):
        id, advice, weight = str(event["id"]), event["advice"], event["weight"]
        if id not in self.gathering and id in self.ids and self.ids[id].state != "early":
            return "duplicate" if advice in self.ids[id].records else "conflicting_question"
        if id not in self.gathering and self.settings["experts"] and len(self.gathering) >= CAP:
            return "limit"
        it = self.gathering.get(id) or Id("gathering", now, next(self.serials), round=({}, None))
        so_far, first_weight = it.round
        if any(so_far.get(name, value) != value for name, value in advice.items()):
            return "conflicting_question"
        if None not in (weight, first_weight) and weight != first_weight:
            return "conflicting_question"
        repeat = advice in it.records
        if not repeat:
            it.records.append(advice)
            it.round = so_far | advice, first_weight if weight is None else weight
        if it.round[0].keys() >= set(self.settings["experts"] or ()):
            self.gathering.pop(id, None)
            return self.ask(now, id, it)
        self.gathering[id] = it
        return "duplicate" if repeat else "waiting"

    def ask(self, now, id, merged):
        early, (advice, weight) = self.ids.get(id), merged.round
        if early is None and self.count("pending", "held") >= CAP:
            return "limit"
        weight = 1 if weight is None else weight
        prediction = self.predictor.predict(id, advice, weight=weight)
        self.answers.append((id, prediction))
        records = [*merged.records, advice]
        self.ids[id] = Id("pending", now, next(self.serials), records, round=(advice, weight, prediction))
        if early:
            self.accept(now, id, early.label, early.revision, early.time)
        return "answered"

    def accept(self, now, id, label, revision, came):
        it, hold = self.ids[id], self.ms("label_hold")
        it.label, it.revision, it.label_time = label, revision, came
        if self.settings["default_label"] is not None or (hold and came + hold >= now):
            it.state = "held"
            return "held"
        self.learn(id, label, "labelled", now)
        return "applied"

    def label(self, now, event):
        id, label, revision = str(event["id"]), event["label"], event["revision"] or 0
        it = self.ids.get(id)
        if it is None and self.count("early") >= CAP:
            return "limit"
        if it is None or (it.state == "early" and revision > it.revision):
            self.ids[id] = Id("early", now, label=label, revision=revision)
            return "waiting"
        if it.state == "pending":
            return self.accept(now, id, label, revision, now)
        if it.state == "held" and revision > it.revision:
            it.label, it.revision = label, revision
            return "held"
        if it.state in ("expired", "defaulted"):
            self.counts["orphaned"] += 1
            return "orphan"
        return "duplicate" if label == it.label or revision < it.revision else "conflicting_label"

    def count(self, *states):
        return sum(it.state in states for it in self.ids.values())

    def regret(self):
        return max(self.regrets.values())

    def record(self):
        learned = self.predictor.record()
        return {
            **{name: learned[name] for name in ("rounds", "loss", "regret", "bound", "weights")},
            **{name: self.counts[name] for name in ("expired", "orphaned", "duplicates", "defaulted")},
            "pending": self.count("pending", "held"),
            "held": self.count("held"),
            "early_labels": self.count("early"),
            "gathering": len(self.gathering),
        }
