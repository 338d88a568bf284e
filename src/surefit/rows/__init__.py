"""Training rows in blocks."""

from surefit.rows.blocks import Array, Block, Rows, namespace

__all__ = ["Array", "Block", "Rows", "namespace"]
