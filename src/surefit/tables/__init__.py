"""The file reader and its schema."""

from surefit.tables.table import read_table

__all__ = ["read_table"]
