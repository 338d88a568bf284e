"""How large a table may be. Each limit is checked before the memory is spent."""

MAX_BYTES = 2**30
MAX_LINE_LENGTH = 2**24
MAX_COLUMNS = 50_000
MAX_CELLS = 250_000_000
