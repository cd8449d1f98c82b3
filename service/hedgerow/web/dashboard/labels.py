"""What has become of a tenant's questions and labels. A reset or an import leaves these counts as they are."""

from hedgerow.display.numbers import count, counted, duration, number, percent
from hedgerow.web.dashboard.parts import Column, Element, Record, bar, figure, keyed, note, panel, table
from hedgerow.web.dashboard.subject import Subject


def labelled(record: Record) -> int:
    """The questions that got their label."""
    return record["questions"] - record["pending"] - record["expired"] - record["defaulted"] + record["held"]


def labels_figure(record: Record) -> Element | None:
    if not record["questions"]:
        return None
    meaning = f"for its {counted(record['questions'], 'question')} in all"
    return figure("Labels received", percent(labelled(record) / record["questions"]), meaning)


def delay_figure(record: Record) -> Element | None:
    return (
        None if record["label_delay"] is None else figure("Label delay", duration(record["label_delay"]), "on average")
    )


def labels_panel(subject: Subject) -> Element | None:
    record = subject.record
    if not (record["questions"] or record["early_labels"] or record["orphaned"] or record["gathering"]):
        return None
    was_reset = subject.points[-1]["period"] > 0
    questions = [
        ("good", "Got their label", labelled(record)),
        ("own", "Got the default label", record["defaulted"] or None),
        ("rest", "Awaiting a label", record["pending"] - record["held"]),
        ("bad", "Got none in time" + ", or before a fresh start" * was_reset, record["expired"]),
    ]
    rows = [
        *((keyed(colour, what), amount) for colour, what, amount in questions),
        ("Labels held, to be learned later", record["held"] or None),
        ("Questions awaiting more advice", record["gathering"] or None),
        ("Labels awaiting their question", record["early_labels"]),
        ("Labels that met no question", record["orphaned"]),
        ("Repeats, counted only once", record["duplicates"]),
    ]
    columns = [
        Column("Since the tenant began", lambda row: row[0]),
        Column("Count", lambda row: count(row[1]), "right"),
    ]
    return panel(
        "Are the labels arriving?",
        bar(
            *(
                (amount / record["questions"], colour)
                for colour, _, amount in questions
                if amount and record["questions"]
            )
        ),
        table(columns, [row for row in rows if row[1] is not None]),
        _cost_of_delay(subject),
    )


def _cost_of_delay(subject: Subject) -> Element | None:
    cost, loss = subject.record["delay_cost"], subject.record["loss"]
    if not cost > 0:
        return None
    amount = percent(cost / loss) if subject.measure.relative and loss >= cost else number(cost)
    return note(f"Of the total loss, {amount} is due to labels coming late.")
