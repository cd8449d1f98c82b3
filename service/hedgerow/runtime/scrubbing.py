"""Takes deleted tenants' bytes out of RocksDB's files, where they would otherwise stay until some later compaction."""

import logging
import threading
import time

from rocksdict import BottommostLevelCompaction, CompactOptions, Rdict

log = logging.getLogger(__name__)

SCRUB_KEY = b"!"  # This key is written with a deletion, so that a restart still scrubs.
SHARE = 0.1  # Scrubbing rewrites every file, so it may take only this much of the time.
GATHER = 1.0  # seconds to wait for further deletions


class Scrubber:
    """Hold ``lock`` while writing ``SCRUB_KEY`` and calling ``request``."""

    def __init__(self, db: Rdict) -> None:
        self.lock = threading.Lock()
        self._db, self._requested, self._closing = db, False, threading.Event()
        self._thread: threading.Thread | None = None
        if db.get(SCRUB_KEY) is not None:
            self.request()

    def request(self) -> None:
        self._requested = True
        if self._thread is None:
            self._thread = threading.Thread(target=self._run, name="scrubber", daemon=True)
            self._thread.start()

    def finish(self) -> None:
        """Scrub at once if that was requested, and wait for it."""
        self._closing.set()
        if thread := self._thread:
            thread.join()

    def _run(self) -> None:
        pause, everything = GATHER, CompactOptions()
        everything.set_bottommost_level_compaction(BottommostLevelCompaction.force_optimized())
        try:
            while True:
                self._closing.wait(pause)
                with self.lock:
                    if not self._requested:
                        self._db.delete(SCRUB_KEY)
                        self._thread = None
                        return
                    self._requested, began = False, time.monotonic()
                self._db.flush()
                self._db.compact_range(None, None, everything)
                pause = max(GATHER, (time.monotonic() - began) / SHARE)
        except Exception as error:  # rocksdict raises bare exceptions.
            log.warning("deleted tenants are still in the data folder's files: %s", error)
            self._thread = None
