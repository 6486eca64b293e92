"""The errors that callers can cause. Each also derives from the corresponding built-in."""


class SimIndexError(Exception):
    """The base class of all errors of this package."""

    def __str__(self) -> str:
        # KeyError would put the message in quotes.
        return str(self.args[0]) if self.args else ""


class InputError(SimIndexError, ValueError):
    """An invalid document, file, query or setting."""


class InputTypeError(InputError, TypeError):
    """An argument of the wrong type."""


class NotFoundError(SimIndexError, KeyError):
    """A word, document or field that the index does not have."""


class MissingFileError(SimIndexError, FileNotFoundError):
    """A file or directory that does not exist."""


class ExistingFileError(SimIndexError, FileExistsError):
    """A file that must not be replaced."""


class StorageError(SimIndexError, OSError):
    """Reading, writing or connecting failed."""


class FormatError(SimIndexError, ValueError):
    """A file that is not an index, or an index format that this release cannot read."""


class DamageError(FormatError):
    """An index file that is corrupt: its bytes differ from those that were written."""


class BusyError(SimIndexError, TimeoutError):
    """Another writer held the write lock until the timeout."""


class SolverError(SimIndexError, RuntimeError):
    """A solver stopped before reaching the optimum."""


class MissingExtraError(SimIndexError, ImportError):
    """A feature whose optional dependency is not installed."""

    @classmethod
    def for_extra(cls, extra: str, feature: str) -> MissingExtraError:
        return cls(f'{feature} requires the "{extra}" extra: pip install ".[{extra}]" in a clone')
