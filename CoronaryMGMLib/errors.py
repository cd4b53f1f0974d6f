"""Exceptions for failures that the user can correct."""


class CoronaryMGMError(Exception):
    """A failure whose message is one line, meant for the user."""


class SetupError(CoronaryMGMError):
    """The model, a library or the device cannot be used, so that every input would fail."""


class DecodingError(CoronaryMGMError):
    """A library failed to read `subject`. Its `detail` may quote paths and header values."""

    def __init__(self, subject: str, detail: str) -> None:
        super().__init__(subject, detail)
        self.subject, self.detail = subject, detail

    def __str__(self) -> str:
        return f"cannot read {self.subject}: {self.detail}"


class NoTreeError(CoronaryMGMError):
    """The frame shows no coronary tree."""

    def __init__(self, message: str = "no coronary tree found") -> None:
        super().__init__(message)


class CorrectionsChangedError(CoronaryMGMError):
    """Another process stored corrections while a result was computed, so it must be recomputed."""


def format_error(error: BaseException) -> str:
    """Return the message of `error` on one line, or its type name if the message is empty."""
    return " ".join(str(error).split()) or type(error).__name__


def check_version(stored_version: int, supported_version: int, message_prefix: str) -> None:
    """Raise if `stored_version` is unsupported. `message_prefix` is like "this scene is"."""
    if stored_version > supported_version:
        raise CoronaryMGMError(
            f"{message_prefix} from a later CoronaryMGM; please update "
            f"(format version {stored_version}; this release reads up to {supported_version})"
        )
