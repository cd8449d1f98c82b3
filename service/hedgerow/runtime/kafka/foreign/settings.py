"""One table of `[[kafka.inputs]]` in the settings file."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from hedgerow.events.base import Settings
from hedgerow.events.inputs import MODELS, TOPICS
from hedgerow.runtime.kafka.formats.columns import TYPE_NAME, Path
from hedgerow.runtime.kafka.formats.settings import TopicName

_KINDS = {name: kind for kind, name in TOPICS.items()}
_WITH_MEMBERS = ("advice", "features", "losses", "meta")
_OUTCOMES = {"label", "losses", "loss", "reward"}


class Place(NamedTuple):
    """Where in a record a value is."""

    part: Literal["value", "key", "header"]
    path: Path

    def __str__(self) -> str:
        if self.path == TYPE_NAME:
            return "@schema"
        return ".".join(self.path if self.part == "value" and self.path else (f"@{self.part}", *self.path))


def parse_place(text: str) -> Place:
    r"""
    >>> tuple(parse_place(r"txn.a\.b")), tuple(parse_place("@key.id")), tuple(parse_place("@header.x.y"))
    (('value', ('txn', 'a.b')), ('key', ('id',)), ('header', ('x.y',)))
    """
    if text == "@schema":
        return Place("value", TYPE_NAME)
    if text.startswith("@header.") and (name := text.removeprefix("@header.")):
        return Place("header", (name,))
    first, *rest = names = [name.replace("\\.", ".") for name in re.split(r"(?<!\\)\.", text)]
    if not all(names) or (first.startswith("@") and first not in ("@key", "@value")):
        raise ValueError(
            f"{text!r} must be a field such as txn.id, or @key, @key.FIELD, @header.NAME, @schema or @value"
        )
    if first == "@key":
        return Place("key", tuple(rest))
    return Place("value", tuple(rest if first == "@value" else names))


def _target(name: str) -> Path:
    """A field of the event, or one of its members. Only the first dot divides, as an expert's name may hold more."""
    return tuple(name.split(".", 1))


def _leaves(table: Mapping[str, Any], at: Path = ()) -> Iterator[tuple[Path, Any]]:
    for name, value in table.items():
        path = (*at, name) if at else _target(name)
        yield from _leaves(value, path) if isinstance(value, dict) else [(path, value)]


class GroupStart(Settings):
    group: str = Field(min_length=1, description="A consumer group, from whose committed offsets reading starts.")


class InputSettings(Settings):
    """How the records of a foreign topic become events."""

    topic: TopicName
    kind: Literal["questions", "labels", "accesses"]
    fields: dict[str, Any] | None = Field(
        None,
        description="For each field of the event: where the record has it, or a list of places to try in turn. "
        "By default the record has the event's own fields.",
    )
    constants: dict[str, Any] = Field({}, description="Fields of the event that are the same for every record.")
    optional: list[str] = Field([], description="Those of `fields` that a record may lack.")
    filter: dict[str, Any] = Field(
        {}, description="For each place: the value, or one of the values, that it must have."
    )
    format: Literal["json", "avro", "protobuf", "json-schema"] | None = Field(
        None, description="By default json, or with a registry whichever of the others a record's schema is."
    )
    key_format: Literal["text", "json", "integer"] | None = Field(
        None, description="By default a key is in the registry's framing if it starts with a zero byte, and else text."
    )
    start: Literal["earliest", "latest"] | GroupStart | None = Field(
        None, description="Where reading first starts. By default earliest in a new service, and else latest."
    )

    @property
    def event_kind(self) -> int:
        return int(_KINDS[self.kind])

    @cached_property
    def fixed(self) -> dict[Path, Any]:
        """The constants, by the field of the event."""
        return dict(_leaves(self.constants))

    @cached_property
    def places(self) -> dict[Path, list[Place]]:
        """By the field of the event: the places to try."""
        if self.fields is None:
            own = MODELS[self.event_kind].model_fields
            return {(it,): [Place("value", (it,))] for it in own if it not in {path[0] for path in self.fixed}}
        places = {}
        for target, given in _leaves(self.fields):
            texts = given if isinstance(given, list) else [given]
            if not texts or not all(isinstance(text, str) for text in texts):
                raise ValueError(f"fields: {'.'.join(target)} must name a field. A fixed value goes under constants")
            places[target] = list(map(parse_place, texts))
        return places

    @cached_property
    def conditions(self) -> dict[Place, list[Any]]:
        conditions = {}
        for path, given in _leaves(self.filter):
            allowed = conditions[parse_place(".".join(path))] = given if isinstance(given, list) else [given]
            if not allowed or not all(isinstance(value, str | int | float) for value in allowed):
                raise ValueError(f"filter: {'.'.join(path)} must be text, a number, true or false, or a list of those")
        return conditions

    def may_lack(self, target: Path) -> bool:
        if self.fields is None:
            return target != ("tenant",)
        return any(target[: len(path)] == path for path in map(_target, self.optional))

    @model_validator(mode="after")
    def _can_make_an_event(self) -> Self:
        targets, model = [*self.places, *self.fixed], MODELS[self.event_kind]
        for number, target in enumerate(targets):
            name = ".".join(target)
            if target[0] not in model.model_fields or (len(target) > 1 and target[0] not in _WITH_MEMBERS):
                raise ValueError(f"{self.kind} have no field {name}. They have {', '.join(model.model_fields)}")
            if not all(target) or re.search(r'["\\\x00-\x1f]', name):
                raise ValueError(f"{name!r} has an empty name, a quote, a backslash or a control character")
            if any(other[: len(target)] == target[: len(other)] for other in targets[:number]):
                raise ValueError(f"{name} is given twice")
        for name in self.optional:
            if not any(target[: len(_target(name))] == _target(name) for target in self.places):
                raise ValueError(f"optional: {name} is not in fields")
        given = {target[0] for target in targets}
        needed = [name for name, field in model.model_fields.items() if field.is_required() and name not in given]
        needed += ["id"] * ("id" not in given and not given >= {"series", "target_time"})
        needed += ["label"] * (self.kind == "labels" and not given & _OUTCOMES)
        needed += ["advice"] * (self.kind == "questions" and not given & {"advice", "features", "instance"})
        if needed:
            raise ValueError(f"{self.topic} gives no {needed[0]}: add it to fields or constants")
        self.conditions  # noqa: B018 - Reading it checks it.
        return self
