"""Reports: one self-contained HTML file of facts, tables and charts."""

from hedgerow.reports.charts import Chart, bar_chart, line_chart, share_chart
from hedgerow.reports.document import Facts, Grid, Section, write_html

__all__ = ["Chart", "Facts", "Grid", "Section", "bar_chart", "line_chart", "share_chart", "write_html"]
