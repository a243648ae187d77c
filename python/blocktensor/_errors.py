"""The exceptions for which Python has no class of its own."""


class Error(Exception):
    """The base of blocktensor's own exceptions."""

    __module__ = "blocktensor"


class ConflictError(Error):
    """Another writer changed the same elements first. Run the transaction again."""

    __module__ = "blocktensor"


class CorruptError(Error):
    """Stored bytes are missing or damaged. Retrying will not help; restore the files."""

    __module__ = "blocktensor"


class OutdatedError(Error):
    """The version or write session is no longer retained. Start again from the newest version."""

    __module__ = "blocktensor"


class UnsupportedError(Error):
    """The format, type or operation is valid, but this release cannot handle it."""

    __module__ = "blocktensor"
