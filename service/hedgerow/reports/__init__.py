"""Reports: one self-contained HTML page of facts, tables and charts."""

from hedgerow.reports.charts import Chart, bar_chart, line_chart, share_chart
from hedgerow.reports.page import Facts, Grid, Section, write_page

__all__ = ["Chart", "Facts", "Grid", "Section", "bar_chart", "line_chart", "share_chart", "write_page"]
