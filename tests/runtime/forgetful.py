"""``hedgerow`` with RocksDB's log turned off, so that a kill loses acknowledged events."""

from hedgerow.cli import main
from hedgerow.runtime import embedded
from hedgerow.runtime.rocks import RocksStore


class Forgetful(RocksStore):
    def __init__(self, path):
        super().__init__(path, log=False)

    def write(self, changes, sync=False):
        super().write(changes)


if __name__ == "__main__":
    embedded.RocksStore = Forgetful
    main()
