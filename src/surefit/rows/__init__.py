"""Training rows in blocks."""

from surefit.rows.arrays import Array, namespace
from surefit.rows.blocks import Block, RowBlocks, Rows

__all__ = ["Array", "Block", "RowBlocks", "Rows", "namespace"]
