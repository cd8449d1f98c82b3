"""Tables as users save them: CSV, TSV or Parquet, compressed or not, read by Arrow a chunk at a time."""

from hedgerow.offline.tables.chunks import Chunk
from hedgerow.offline.tables.table import Table, open_table

__all__ = ["Chunk", "Table", "open_table"]
