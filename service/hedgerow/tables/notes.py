"""Telling the user what a reader passed over or reinterpreted."""

import unicodedata
from collections.abc import Hashable, Iterable


class Notes(list[str]):
    """A file is read in chunks, and more than once, but each thing is said once."""

    def __init__(self) -> None:
        super().__init__()
        self._subjects: set[Hashable] = set()

    def add(self, text: str, subject: Hashable = None) -> None:
        if (subject or text) not in self._subjects:
            self._subjects.add(subject or text)
            self.append(text)


def lookalikes(what: str, names: Iterable[str]) -> list[str]:
    """A note on the first two names that a person would take for the same, if there are any.

    >>> lookalikes("tenants", ["new york", "boston", "new  york"])
    ["the tenants 'new york' and 'new  york' differ only in their spaces, and are kept apart"]
    >>> lookalikes("tenants", ["acme", "ACME."])
    ["the tenants 'acme' and 'ACME.' look alike, and are kept apart"]
    """
    seen: dict[str, str] = {}
    for name in names:
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).strip(".\0\ufeff\u200b")
        if (other := seen.setdefault(plain, name)) != name:
            how = "differ only in their spaces" if other.split() == name.split() else "look alike"
            return [f"the {what} {other[:60]!a} and {name[:60]!a} {how}, and are kept apart"]
    return []
