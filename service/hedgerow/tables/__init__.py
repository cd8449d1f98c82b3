"""Tables as users save them: CSV, TSV or Parquet, compressed or not, read by Arrow a chunk at a time."""

from hedgerow.tables.chunks import Chunk
from hedgerow.tables.table import Table, open_table

__all__ = ["Chunk", "Table", "open_table"]
