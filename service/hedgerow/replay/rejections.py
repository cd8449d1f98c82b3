"""Telling the user of each line that was refused."""

from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from hedgerow.errors import InputError
from hedgerow.replay.batches import Source
from hedgerow.replay.exports import Writer

COLUMNS = ("line", "reason", "detail")
SHOWN = 20
HOPELESS = 1000  # rejections with nothing taken, after which the rest of a file is not tried


class Rejections:
    """A line counts once, though both its question and its label are refused, or several learners refuse it."""

    def __init__(self, path: Path, tell: Callable[[str], None], write: Writer | None, strict: bool) -> None:
        self._path, self._tell, self._write, self._strict = path, tell, write, strict
        self._seen = bytearray()  # a bit for each line
        self.reasons: Counter[str] = Counter()
        self.first: list[tuple[int, str, str]] = []

    def add(self, found: Iterable[tuple[int, str, str]]) -> None:
        """Each is a line, a reason and a detail."""
        fresh = [item for item in sorted(found, key=lambda item: item[0]) if self._is_new(item[0])]
        if self._write and fresh:
            self._write([msgspec.json.encode(dict(zip(COLUMNS, item, strict=True))) for item in fresh])
        for line, reason, detail in fresh[: SHOWN - len(self.first)]:
            if self._strict:
                raise InputError(f"{self._path}, line {line}: {detail}", reason)
            self._tell(f"Rejected line {line}: {detail}")
            self.first.append((line, reason, detail))
        self.reasons.update(reason for _, reason, _ in fresh)

    def add_faults(self, source: Source) -> None:
        faults, source.faults = source.faults, []
        self.add((line, "invalid", detail) for line, detail in faults)

    def require(self, taken: int, at_end: bool) -> None:
        """Give up on a file from which nothing can be used."""
        if not taken and (at_end or self.reasons.total() >= HOPELESS):
            why = f"on line {self.first[0][0]}, {self.first[0][2]}" if self.first else "it holds no events"
            raise InputError(f"nothing in {self._path} could be used: {why}")

    def summary(self) -> str | None:
        if not (total := self.reasons.total()):
            return None
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.reasons.most_common())
        hint = "; --rejected FILE lists them all" if total > SHOWN and not self._write else ""
        return f"rejected {total:,} line(s): {reasons}{hint}"

    def _is_new(self, line: int) -> bool:
        at, bit = line >> 3, 1 << (line & 7)
        self._seen += bytes(max(at + 1 - len(self._seen), 0))
        new = not self._seen[at] & bit
        self._seen[at] |= bit
        return new
