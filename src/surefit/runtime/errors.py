"""The errors that are the input's fault."""


class InputError(ValueError):
    """Bad input or usage. The message gives the cause and the remedy."""
