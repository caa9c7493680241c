"""Failures that a user can act on. The CLI prints them without a traceback."""


class TrimtabError(Exception):
    """The message names the cause and, where there is one, the remedy."""


class InputError(TrimtabError, ValueError):
    """A file, object or argument is wrong."""
