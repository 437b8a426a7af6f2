"""The one exception that reaches users without a traceback."""


class UserError(Exception):
    """A mistake in the input or settings. The message names the file or key, cause and remedy."""
