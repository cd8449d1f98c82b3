"""The screen of one tenant, in the words of its task."""

import json

from hedgerow.display.comparisons import why_not_compared
from hedgerow.display.measures import accuracy, total_weight
from hedgerow.display.numbers import NONE, counted, listed, percent
from hedgerow.web.dashboard import health, labels, learned
from hedgerow.web.dashboard.curves import loss_panel, regret_panel, weights_panel
from hedgerow.web.dashboard.experts import experts_panel, since
from hedgerow.web.dashboard.glossary import glossary
from hedgerow.web.dashboard.paging import paging_screen
from hedgerow.web.dashboard.parts import (
    Column,
    Content,
    Element,
    Place,
    Record,
    ago,
    bold,
    clock,
    element,
    figure,
    folded,
    group,
    joined,
    link,
    note,
    panel,
    paragraph,
    sentence,
    table,
)
from hedgerow.web.dashboard.subject import Subject, last_event, task_of
from hedgerow.web.dashboard.timeline import Timeline

LONGEST_VALUE = 400  # characters of a setting or a field
CHANGES = 8  # that are listed
OWN_PARAMETERS = ("tenant", "expert", "axis", "span")  # in the address. The rest are the overview's.


def tenant_screen(subject: Subject, rejected: Record, policy: Record | None) -> Content:
    record = subject.record
    fields = {field: value for field, value in record.items() if not field.startswith(("weights", "expert_"))}
    return [
        _heading(subject.place, _facts(subject)),
        health.health_panel(record),
        paging_screen(subject, policy) if policy else _predictions(subject),
        health.rejections_panel(rejected),
        _changes_panel(subject),
        glossary(),
        folded("Settings", _pairs(subject.settings) or [("All", "as by default")]),
        folded("The regret record, as the API gives it", _pairs(fields)),
    ]


def quarantined_screen(record: Record, rejected: Record, place: Place) -> Content:
    return [_heading(place), health.health_panel(record), health.rejections_panel(rejected)]


def rejected_screen(rejected: Record, place: Place) -> Content:
    """For a name that has had nothing but rejections."""
    verdict = (
        "This tenant has not been created, as all of its events were rejected. It appears with its first good one."
    )
    return [_heading(place), paragraph(bold(verdict, tone="warn"), style="verdict"), health.rejections_panel(rejected)]


def _heading(place: Place, facts: Content = None) -> Element:
    back = link({field: value for field, value in place.items() if field not in OWN_PARAMETERS}, "← Tenants")
    title = element("h1", element("bdi", place["tenant"], style="name"))
    return element("div", back, title, facts and note(facts), style="heading", data_key="heading")


def _facts(subject: Subject) -> Content:
    record, task = subject.record, sentence(task_of(subject.record))
    if record["task"] == "paging":
        facts, times = [f"{task} on page replacement"], {"event": last_event(record)}
    else:
        scored = "" if "clusters" in record else f", scored by {subject.measure.noun}"
        facts = [task + scored, f"learner {record['learner']}"]
        times = {"question": record["last_question_time"], "label": record["last_label_time"]}
    return joined([*facts, *([f"last {what} ", ago(time)] for what, time in times.items() if time)], " · ")


def _pairs(fields: Record) -> list[tuple[Content, Content]]:
    def cut(text: str) -> str:
        return text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}…"

    return [(field, element("bdi", cut(json.dumps(value, ensure_ascii=False)))) for field, value in fields.items()]


def _predictions(subject: Subject) -> Content:
    record, timeline = subject.record, Timeline(subject)
    if "clusters" in record:
        clusters = counted(len(record["clusters"]), "cluster")
        found = f"It has learned from {counted(record['rounds'], 'point')}, and found {clusters}."
        return [paragraph(found, " It needs no labels.", style="verdict"), learned.clusters_panel(record)]
    has_experts, charted = subject.has_experts, timeline.is_drawable
    if subject.is_router:
        trust = "Where does the traffic go?", "Each arm’s share of the choices."
    else:
        varies = " It varies with the series or the features, and this is the overall one."
        has_context = bool(subject.details["panel"] or subject.settings.get("context")) and record["learner"] == "auto"
        trust = (
            "Whom does it trust?",
            "Each expert’s weight: its share of the say in a prediction." + varies * has_context,
        )
    failed = "This learner assumes that some expert is never wrong, and all have been. Choose another."
    return [
        group("verdicts", _verdict(subject), record.get("phase") == "failed" and paragraph(failed, style="warn")),
        group(
            "figures",
            has_experts and _expert_figures(subject),
            subject.has_learned and _quality_figures(subject),
            labels.labels_figure(record),
            labels.delay_figure(record),
        ),
        record["rounds"] and timeline.controls(),
        charted
        and group("pair", has_experts and weights_panel(subject, timeline, *trust), loss_panel(subject, timeline)),
        has_experts and experts_panel(subject),
        group(
            "pair",
            learned.coverage_panel(record),
            learned.series_panel(subject.details),
            learned.features_panel(record),
            charted and has_experts and regret_panel(subject, timeline),
            labels.labels_panel(subject),
        ),
    ]


def _verdict(subject: Subject) -> Content:
    record, measure = subject.record, subject.measure
    if not subject.has_learned:
        return paragraph(_why_unlearned(subject), style="verdict")
    learned_from = f"It has learned from {measure.rounds(record['rounds'])}"
    if not subject.comparisons:
        lack = (
            f"none of its {subject.expert}s has been scored"
            if subject.has_experts
            else "has no experts to compare with"
        )
        return paragraph(f"{learned_from}, and {lack}.", style="verdict")
    if not (leader := subject.leader):
        first: Content = f"No single {subject.expert} leads now."
    elif subject.is_router:
        first = ["The most traffic now goes to ", bold(subject.name(leader[0])), f" ({percent(leader[1])})."]
    else:
        first = ["It now trusts ", bold(subject.name(leader[0])), f" most, with {percent(leader[1])} of the weight."]
    second: Content = f"{learned_from}: too few to compare it with its {subject.expert}s."
    if best := subject.best:
        second = [
            f"Over the {measure.rounds(best.rounds)} that both were scored on, Hedgerow has had ",
            [bold(best.text, tone=best.tone), f" {best.link} ", bold(subject.name(best.rival))],
            f", the best single {subject.expert} in hindsight.",
            record.get("estimated") and " That is an estimate, as only the chosen arm’s result is seen.",
        ]
    return [paragraph(first, leader and since(subject, leader[0]), style="verdict"), paragraph(second)]


def _why_unlearned(subject: Subject) -> Content:
    record = subject.record
    if record["rounds"]:
        return "Its labels all had the weight 0, so nothing has been learned."
    if record["held"]:
        return "Labels have arrived, and are held until their wait is over. Nothing has been learned yet."
    if labels.labelled(record) or record["defaulted"]:
        when = subject.began and [" at ", clock(subject.began)]
        return ["It started afresh", when, ", and has learned from no label since."]
    if record["early_labels"] or record["orphaned"]:
        return "Labels have arrived, but none has met its question, so nothing has been learned."
    if record["questions"]:
        return "No label has arrived yet. To teach it, send each question’s true answer with the question’s id."
    return "Nothing has been learned yet. Send questions, and then their labels."


def _expert_figures(subject: Subject) -> Content:
    leader, best = subject.leader, subject.best
    title, whole = ("Most traffic now", "traffic") if subject.is_router else ("Trusts now", "weight")
    return [
        figure(title, subject.name(leader[0]), f"{percent(leader[1])} of the {whole}")
        if leader
        else figure(title, NONE, "several share first place"),
        figure("Best in hindsight", subject.name(best.rival), f"over {subject.measure.rounds(best.rounds)}")
        if best
        else figure("Best in hindsight", NONE, why_not_compared(subject.record)),
    ]


def _quality_figures(subject: Subject) -> Content:
    record, measure = subject.record, subject.measure
    meaning = f"over {measure.rounds(record['rounds'])}"
    if 0 < record["recent_rounds"] < record["rounds"] == total_weight(record):
        recent = measure.figure(record["recent_loss"] / record["recent_rounds"])
        meaning = f"{recent} over the last {measure.rounds(record['recent_rounds'])}"
    if subject.is_router and record["loss"] < 0:
        meaning += ". A reward counts as a negative cost"
    mean = figure(sentence(measure.title), measure.figure(record["loss"] / total_weight(record)), meaning)
    if (right := accuracy(record)) is None:
        return mean
    mistakes = f"{counted(record['mistakes'], 'mistake')} in {measure.rounds(record['rounds'])}"
    return [figure("Accuracy", percent(right), mistakes), measure.title != "accuracy" and mean]


def _changes_panel(subject: Subject) -> Element | None:
    def what(mark: Record) -> Content:
        match mark["what"]:
            case "reset":
                return "It was reset, and forgot what it had learned."
            case "import":
                return "A state was imported, in place of what it had learned."
            case "learner":
                return f"Its learner changed from {mark['former_learner']} to {mark['learner']}."
            case "retire":
                return ["Retired: ", element("bdi", listed(mark["experts"] or ["none"])), "."]
        return ["Settings changed", mark["settings"] and f": {listed(mark['settings'])}", "."]

    columns = [Column("When", lambda mark: clock(mark["time"]), "tight"), Column("What", what, "wide")]
    return panel("Latest changes", table(columns, subject.marks[::-1][:CHANGES])) if subject.marks else None
