"""Between events and words: labels, the options of a question, and answers."""

import math
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from hedgerow.errors import InputError
from hedgerow.events.inputs import Label
from hedgerow.jit import Words
from hedgerow.learners.interface import pack
from hedgerow.model.layout import CHOICE, CHOSEN_LOSS, DRAWN, LOSSES, NAME, NUMBER, RANKING, TICKET, TICKET_WORDS, VALUE
from hedgerow.model.options import CHOICES, CHOICES_WORDS

pack_value, _pack_code = struct.Struct("=qd").pack, struct.Struct("=qq").pack
_TRUTHS = {"true": 1.0, "false": 0.0}


def name_of(option: str | float) -> str:
    """
    >>> name_of(2.0), name_of(2.5), name_of(True)
    ('2', '2.5', 'true')
    """
    return str(option).lower().removesuffix(".0") if not isinstance(option, str) else option


def code_of(name: str) -> int:
    """64 bits for a name. A name that is the plain spelling of a number has that number's bits, as its label has."""
    try:
        number = _TRUTHS[name] if name in _TRUTHS else float(name)
    except ValueError:
        number = math.nan
    if math.isfinite(number) and name in (name_of(number), repr(number), *_TRUTHS):
        return int.from_bytes(struct.pack("<d", number + 0.0), "little", signed=True)
    return xxh3_64_intdigest(name.encode()) >> 1


def pack_label(event: Label) -> bytes:
    """A label's outcome. It does not depend on the tenant, whose question may not have come yet."""
    if event.losses is not None:
        prices = sorted((code_of(name), loss + 0.0) for name, loss in event.losses.items())
        return pack_value(LOSSES, 0.0) + b"".join(pack_value(*price) for price in prices)
    if event.loss is not None:
        return pack_value(CHOSEN_LOSS, event.loss + 0.0)
    if isinstance(event.label, str):
        return _pack_code(NAME, code_of(event.label))
    return pack_value(VALUE, (event.label or 0.0) + 0.0)


def score_options(task: str, advice: Mapping[str, Any], limit: int) -> dict[str, dict[str, float]]:
    """Each awake expert's scores by option. Where experts are themselves the options, their scores are empty."""
    given = {expert: answer for expert, answer in advice.items() if answer is not None}
    if task == "choice" and all(isinstance(answer, int | float) for answer in given.values()):
        return {expert: {} for expert in given}
    scores = {expert: _scores(task, expert, answer) for expert, answer in given.items()}
    count = len(set().union(*scores.values()))
    if count > limit:
        raise InputError(f"advice: names {count} options, and limits.options is {limit}", "limit")
    return scores


def _scores(task: str, expert: str, answer: Any) -> dict[str, float]:
    if task == "ranking":
        if not isinstance(answer, list) or not answer or len(set(answer)) < len(answer):
            raise InputError(f"advice.{expert}: the ranking task takes a list of distinct items, best first")
        return {item: 1 / rank for rank, item in enumerate(answer, 1)}
    if isinstance(answer, list):
        raise InputError(f"advice.{expert}: the {task} task takes a name, or a probability for each name")
    if not isinstance(answer, dict):
        if task == "classes" and not isinstance(answer, str) and answer % 1:
            raise InputError(f"advice.{expert}: a class is a name or a whole number; give probabilities by class")
        return {name_of(answer): 1.0}
    total = math.fsum(answer.values())
    if abs(total - 1) > 0.05 or min(answer.values()) < 0:
        raise InputError(f"advice.{expert}: probabilities must be 0 or more and sum to 1, not {total:.4g}")
    return {option: chance / total for option, chance in answer.items()}


def pack_offer(experts: Sequence[str], scores: Mapping[str, Mapping[str, float]]) -> bytes:
    """The inputs of ``learners.options``, for a tenant that knows these experts."""
    direct = not any(scores.values())
    spelling = {code_of(name): name for name in sorted(set().union(*scores.values()), reverse=True)}
    options = list(experts) if direct else sorted(spelling.values())
    codes = [code_of(name) for name in options]
    place = {code: at for at, code in enumerate(codes)}
    table = np.zeros((len(experts), 1 if direct else len(options)))
    for row, expert in zip(table, experts, strict=True):
        if expert not in scores:
            row[0] = math.nan
        for option, score in scores.get(expert, {}).items():
            row[place[code_of(option)]] += score
    text = msgspec.json.encode(options)
    text += b" " * (-len(text) % 8)
    head = pack(CHOICES, experts=len(experts), options=len(options), text=len(text) // 8, direct=direct)
    return head.tobytes() + text + np.array([*codes, *map(code_of, experts)], np.int64).tobytes() + table.tobytes()


def read_answer(ticket: Words, extras: Sequence[str]) -> dict[str, Any]:
    """The fields of a prediction, from a ticket or just its answer."""
    prediction, mean, rounds, form, end, _, _ = ticket[:TICKET_WORDS].view(TICKET).item()
    values = ticket[TICKET_WORDS:end]
    answer = {"prediction": prediction, "rounds": rounds}
    if form == DRAWN:
        answer |= {"prediction": int(prediction), "probability": mean}
    if form in (NUMBER, DRAWN):
        pairs = zip(extras, values.tolist(), strict=False)
        return answer | {name: None if math.isnan(value) else value for name, value in pairs}
    cut = CHOICES_WORDS + values[:CHOICES_WORDS].view(CHOICES)["text"][0]
    names = msgspec.json.decode(values[CHOICES_WORDS:cut].tobytes())
    chances = dict(zip(names, values[cut:].tolist(), strict=True))
    if form == RANKING:
        return answer | {"prediction": sorted(names, key=lambda item: -chances[item])}
    if form == CHOICE:
        chances = {name: chance for name, chance in chances.items() if chance}
    return answer | {"prediction": names[int(prediction)], "probabilities": chances}
