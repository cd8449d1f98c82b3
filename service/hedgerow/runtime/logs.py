"""Logs on standard error: one JSON object a line, or plain lines for people. Known secrets are blanked."""

import json
import logging
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class Formatter(logging.Formatter):
    """What a call passes as ``extra`` becomes fields of the line."""

    def __init__(self, as_json: bool, secrets: Iterable[str] = ()) -> None:
        super().__init__()
        self._as_json, self._secrets = as_json, sorted(filter(None, secrets), key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = self._blanked(record.getMessage())
        extra = {name: self._blanked(value) for name, value in vars(record).items() if name not in _STANDARD}
        trace = {"exception": self._blanked(self.formatException(record.exc_info))} if record.exc_info else {}
        if self._as_json:
            level = record.levelname.lower()
            return json.dumps({"time": time, "level": level, "logger": record.name, "message": message} | extra | trace)
        shown = message if message.isprintable() else repr(message)
        line = " ".join([time, record.levelname, shown, *(f"{name}={value!r}" for name, value in extra.items())])
        return "\n".join([line, *trace.values()])

    def _blanked(self, value: Any) -> Any:
        if value is None or isinstance(value, int | float):
            return value
        text = str(value)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text


def set_up(level: str, as_json: bool, secrets: Iterable[str] = ()) -> None:
    """``level`` is Hedgerow's own. Libraries log warnings and worse only, as their debug lines hold users' data."""
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(as_json, secrets))
    own = logging.getLevelNamesMapping()[level.upper()]
    logging.basicConfig(level=max(own, logging.WARNING), handlers=[handler], force=True)
    logging.getLogger("hedgerow").setLevel(own)
    logging.getLogger("aiokafka").setLevel(logging.ERROR if own == logging.DEBUG else logging.CRITICAL)  # Every retry.
    logging.captureWarnings(True)
