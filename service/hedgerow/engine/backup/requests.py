"""What a backup or a restore asks of one partition, and the answers. Any request may come twice."""

from enum import IntEnum

import msgspec

from hedgerow.engine.backup.pieces import Piece


class Read(msgspec.Struct, tag="read"):
    """For a backup's piece with this number, packed, or nothing after the last. Number 0 takes the snapshot."""

    backup: str
    number: int


class Close(msgspec.Struct, tag="close"):
    backup: str


class Watch(msgspec.Struct, tag="watch"):
    """For the partition's ``Activity``."""


class Activity(msgspec.Struct):
    clock: int  # All input from before this time has been taken.
    owes_answers: bool  # whether events are deferred, or questions wait for advice
    mark: bytes  # It changes with every event, and when the partition starts over.


class Check(msgspec.Struct, tag="check"):
    """For the ``Standings`` of some tenants."""

    names: list[str]
    source: bytes  # A tenant is already restored if its source starts with this.


class Standing(IntEnum):
    ABSENT = 0
    UNFINISHED = 1  # An interrupted restore left a part of it.
    EXISTS = 2
    RESTORED = 3


class Standings(msgspec.Struct):
    standings: list[Standing]
    room: int  # for how many more tenants, under ``limits.tenants``


class Begin(msgspec.Struct, tag="begin"):
    source: bytes  # It is stored with each tenant.
    force: bool
    label_timeout: float | None  # the least, in seconds, for the tenants that have pending questions


class Finish(msgspec.Struct, tag="finish"):
    """Make the tenants whole."""


Work = Begin | list[Piece] | Finish


class Step(msgspec.Struct, tag="step"):
    """One step of a restore, which is answered with ``Progress``. With no work, it only asks for that."""

    run: bytes
    number: int
    work: Work | None = None


class Progress(msgspec.Struct):
    done: int | None  # how many steps are committed, or None if the partition knows of no such run


Request = Read | Close | Watch | Check | Step
