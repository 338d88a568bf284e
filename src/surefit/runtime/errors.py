"""The errors that are the input's fault."""


class InputError(ValueError):
    """Bad input or usage. The message gives the cause and the remedy."""


class Unusable(InputError):
    """Input that cannot be worked on as it is held. That says nothing of what it contains."""
