"""The errors that are the input's fault."""


class InputError(ValueError):
    """Bad input or usage. The message gives the cause and the remedy."""


class Unusable(InputError):
    """Rows that cannot be worked on as they are held. That says nothing of what they contain."""
