"""Takes deleted tenants' bytes out of RocksDB's files, where they would otherwise stay until some later compaction."""

import logging
import threading
import time

from rocksdict import BottommostLevelCompaction, CompactOptions

from hedgerow.engine.batches import Result
from hedgerow.runtime.rocks import RocksStore

log = logging.getLogger(__name__)

OWED = b"d"  # This key is stored with a deletion, so that a restart does not lose the debt.
SHARE = 0.1  # Scrubbing rewrites every file, so it may take only this much of the time.


class Scrubber:
    def __init__(self, store: RocksStore) -> None:
        self._store, self._owed = store, store.get(OWED) is not None
        self._thread: threading.Thread | None = None
        self._succeeded, self._rest_until = False, 0.0

    def see(self, result: Result) -> None:
        """Call it with every result, before that is written. It adds its own changes."""
        if self._thread and not self._thread.is_alive():
            self._thread, self._owed = None, self._owed or not self._succeeded
            if not self._owed:
                result.changes[OWED] = None
        if self._owed and self._thread is None and time.monotonic() >= self._rest_until:
            self._owed, self._thread = False, threading.Thread(target=self._scrub, name="scrubber")
            self._thread.start()
        if any(record is None for _, record in result.regret):
            self._owed, result.changes[OWED] = True, b""

    def stop(self) -> None:
        """Call it before the store is closed."""
        if self._thread:
            self._store.db.cancel_all_background(False)
            self._thread.join()

    def _scrub(self) -> None:
        began, everything = time.monotonic(), CompactOptions()
        everything.set_bottommost_level_compaction(BottommostLevelCompaction.force_optimized())
        try:
            self._store.db.flush()
            self._store.db.compact_range(None, None, everything)
            self._succeeded = True
        except Exception as error:  # rocksdict raises bare exceptions.
            self._succeeded = False
            log.warning("deleted tenants are still in the data folder's files: %s", error)
        self._rest_until = began + max(1.0, (time.monotonic() - began) / SHARE)
