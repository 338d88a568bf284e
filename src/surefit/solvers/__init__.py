"""Convex programs over given patterns."""
