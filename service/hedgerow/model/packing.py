"""Between events and words: labels, the options of a question, and answers."""

import math
import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from hedgerow.errors import InputError
from hedgerow.jit import Words, unpacker
from hedgerow.model.forecasts.layout import FORECAST
from hedgerow.model.forecasts.packing import read_forecast
from hedgerow.model.layout import CHOICE, CHOSEN_LOSS, DRAWN, LOSSES, NAME, NUMBER, RANKING, TICKET, TICKET_WORDS, VALUE
from hedgerow.model.options import HEADING, HEADING_WORDS

pack_value, _pack_code = struct.Struct("=qd").pack, struct.Struct("=qq").pack
_pack_heading, _pack_adviser, _pack_score = (struct.Struct(form).pack for form in ("=4q", "=iiq", "=iid"))
_TEXT_AT = (HEADING.names or ()).index("text")
_unpack_choice = struct.Struct(f"=d{8 * (TICKET_WORDS - 1 + _TEXT_AT)}xq").unpack_from  # `prediction`, `text`
_unpack_answer = unpacker(TICKET, "prediction", "mean", "rounds", "form", "answer")
_TRUTHS = {"true": 1.0, "false": 0.0}

Scores = dict[str, float]  # one expert's, by option


def name_of(option: str | float) -> str:
    """
    >>> name_of(2.0), name_of(2.5), name_of(True)
    ('2', '2.5', 'true')
    """
    return str(option).lower().removesuffix(".0") if not isinstance(option, str) else option


@lru_cache(maxsize=8192)
def code_of(name: str) -> int:
    """64 bits for a name. The plain spelling of a number or a truth value has that number's bits, as its label has.

    >>> len({code_of(name) for name in ("1", "1.0", "true", "True", "TRUE")}), code_of("01") == code_of("1")
    (1, False)
    """
    number = _TRUTHS.get(name.lower())
    if number is None:
        try:
            number = float(name)
            if not math.isfinite(number) or name not in (name_of(number), repr(number), str(int(number))):
                number = None
        except ValueError:
            pass
    if number is None:
        return xxh3_64_intdigest(name.encode()) >> 1
    return int.from_bytes(struct.pack("<d", number + 0.0), "little", signed=True)


def pack_label(event: Any) -> bytes:
    """The outcome of an event's ``label``, ``losses``, ``loss`` or ``reward``. It does not depend on the tenant."""
    if event.losses is not None:
        losses = sorted((code_of(name), loss + 0.0) for name, loss in event.losses.items())
        return pack_value(LOSSES, 0.0) + b"".join(pack_value(*pair) for pair in losses)
    if event.loss is not None or event.reward is not None:
        logged = b"" if event.action is None else pack_value(code_of(event.action), event.propensity or 0.0)
        return pack_value(CHOSEN_LOSS, (-event.reward if event.loss is None else event.loss) + 0.0) + logged
    return pack_truth(event.label or 0.0)


def pack_truth(label: str | float) -> bytes:
    return _pack_code(NAME, code_of(label)) if isinstance(label, str) else pack_value(VALUE, label + 0.0)


def score_options(task: str, advice: Mapping[str, Any]) -> tuple[dict[str, Scores], dict[str, str]]:
    """The scores of each expert whose advice can be used, and for each of the others what is wrong with it."""
    given = {expert: answer for expert, answer in advice.items() if answer is not None}
    scores, faults = {}, {}
    own_actions = task == "choice" and all(isinstance(answer, int | float) for answer in given.values())
    for expert, answer in given.items():
        try:
            if isinstance(answer, float) and not math.isfinite(answer):
                raise InputError("must be finite")
            scores[expert] = {expert: 1.0} if own_actions else _scores(task, answer)
        except InputError as error:
            faults[expert] = f"advice.{expert}: {error}"
    return scores, faults


def _scores(task: str, answer: Any) -> Scores:
    if task == "ranking":
        if not isinstance(answer, list) or not answer or len(set(map(code_of, answer))) < len(answer):
            raise InputError("the ranking task takes a list of distinct items, best first")
        return {item: 1 / rank for rank, item in enumerate(answer, 1)}
    if isinstance(answer, list):
        raise InputError(f"the {task} task takes a name, or a probability for each name")
    if not isinstance(answer, dict):
        if task == "classes" and not isinstance(answer, str) and answer % 1:
            raise InputError("a class is a name or a whole number; give probabilities by class")
        return {name_of(answer): 1.0}
    in_range = all(0 <= chance <= 2 for chance in answer.values())
    total = math.fsum(answer.values()) if in_range else sum(answer.values())
    if not (in_range and abs(total - 1) <= 0.05):
        raise InputError(f"probabilities must be 0 or more and sum to 1, not {total:.4g}")
    return {option: chance / total for option, chance in answer.items()}


def list_options(scores: Mapping[str, Scores]) -> list[str]:
    """The options that these experts name, each under the first of its spellings.

    Experts that are themselves the options stay in the order given. Other options are sorted.
    """
    if all(len(given) == 1 and expert in given for expert, given in scores.items()):
        names = list(scores)
    else:
        names = sorted(set().union(*scores.values()))
    first = {code_of(name): name for name in reversed(names)}
    return [name for name in names if first[code_of(name)] == name]


def pack_option_scores(options: Sequence[str], advisers: Sequence[tuple[int, int, Scores | None]]) -> bytes:
    """The inputs of ``model.options``. An adviser is its column, its name's code, and its scores if they are usable."""
    codes = [code_of(name) for name in options]
    place = {code: at for at, code in enumerate(codes)}
    by_option: list[dict[int, float]] = [{} for _ in options]
    for adviser, (_, _, scores) in enumerate(advisers):
        for option, score in (scores or {}).items():
            if score:
                given = by_option[place[code_of(option)]]
                given[adviser] = given.get(adviser, 0.0) + score
    cells = [_pack_score(option, *pair) for option, given in enumerate(by_option) for pair in given.items()]
    text = pack_names(options)
    head = _pack_heading(len(advisers), len(options), len(text) // 8, len(cells)), text
    experts = (_pack_adviser(column, scores is not None, code) for column, code, scores in advisers)
    return b"".join(chain(head, [struct.pack(f"={len(codes)}q", *codes)], experts, cells))


def pack_names(names: Sequence[str]) -> bytes:
    """JSON in whole words."""
    text = msgspec.json.encode(names)
    return text + b" " * (-len(text) % 8)


_read_names = msgspec.json.Decoder(list[str]).decode
_recall_names = lru_cache(maxsize=16)(_read_names)


def read_choice(ticket: bytes) -> str:
    """Just the ``prediction`` of a choice."""
    (chosen, text), start = _unpack_choice(ticket), 8 * (TICKET_WORDS + HEADING_WORDS)
    return _recall_names(ticket[start : start + 8 * text])[int(chosen)]


def read_answer(ticket: Words, extras: Sequence[str] = ()) -> dict[str, Any]:
    """The fields of a prediction, from a ticket or just its answer, whatever has become of its learner since."""
    prediction, mean, rounds, form, end = _unpack_answer(ticket.data)
    values = ticket[TICKET_WORDS:end]
    answer = {"prediction": prediction, "rounds": rounds}
    if form == FORECAST:
        return read_forecast(answer, mean, values)
    if form == DRAWN:
        answer |= {"prediction": int(prediction), "probability": mean}
    if form in (NUMBER, DRAWN):
        if len(values):
            cut = 1 + int(values[0])
            for name, value in zip(_read_names(values[cut:].tobytes()), values[1:cut].tolist(), strict=True):
                answer[name] = None if math.isnan(value) else value
        return answer
    cut = HEADING_WORDS + _unpack_choice(ticket.data)[1]
    names = _recall_names(values[HEADING_WORDS:cut].tobytes())
    chances = dict(zip(names, values[cut:].tolist(), strict=True))
    if form == RANKING:
        return answer | {"prediction": sorted(names, key=lambda item: -chances[item])}
    if form == CHOICE and 0 in chances.values():
        chances = {name: chance for name, chance in chances.items() if chance}
    return answer | {"prediction": names[int(prediction)], "probabilities": chances}
