"""Reports: verdicts, facts, tables and charts, for the terminal or for one self-contained HTML file."""

from hedgerow.reports.blocks import Advice, Block, Cell, Facts, Grid, Section, gain_cell
from hedgerow.reports.charts import Axis, Chart, Line, Palette, line_chart, share_chart
from hedgerow.reports.document import write_html

__all__ = [
    "Advice",
    "Axis",
    "Block",
    "Cell",
    "Chart",
    "Facts",
    "Grid",
    "Line",
    "Palette",
    "Section",
    "gain_cell",
    "line_chart",
    "share_chart",
    "write_html",
]
