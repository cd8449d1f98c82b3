"""A small forecast hub, made up."""

import random
from datetime import date, timedelta

HUB = "model_id reference_date target horizon target_end_date location output_type output_type_id value".split()  # noqa: SIM905
LEVELS = [0.1, 0.5, 0.9]
PLACES = {"06": 400, "36": 30}


def day(number):
    return (date(2024, 1, 6) + timedelta(number)).isoformat()


def hub_truths():
    weeks = [(place, day(7 * week), size + week) for place, size in PLACES.items() for week in range(12)]
    return [("location", "target_end_date", "observation"), *weeks]


def hub_rows():
    """By model, as a hub's files are. One model joins late."""
    dice, rows = random.Random(0), []
    for model, bias, start in (("steady", 1.0, 0), ("high", 1.4, 0), ("late", 0.9, 3)):
        for week, place, horizon in ((w, p, h) for w in range(start, 8) for p in PLACES for h in (1, 2)):
            middle = (PLACES[place] + week + horizon) * bias * dice.uniform(0.9, 1.1)
            about = model, day(7 * week), "cases", horizon, day(7 * (week + horizon)), place, "quantile"
            rows += [(*about, level, round(middle * (0.75 + level / 2), 1)) for level in LEVELS]
    return rows
