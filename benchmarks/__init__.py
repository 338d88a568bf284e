"""Races between surefit and its peers. README.md gives the method."""
