"""How large the parts of an input table may be. Past a limit, the table is refused."""

MAX_CELL_CHARS = 16_000_000
MAX_COLUMNS = 10_000
MAX_ROUTE_POINTS = 100_000  # nodes, links or positions in one cell
MAX_TITLE_ROWS = 100  # above the header
MAX_WHOLE_BYTES = 2_000_000_000  # of a file that is read whole, unzipped; a full sheet of 20 columns is about half that
MAX_SHEET_ROWS = 1_048_575  # Excel's own limit, below a header
