"""The errors that vmtune raises on purpose. Each says what is wrong and, in its hint, what to do."""


class VmtuneError(Exception):
    """Base of every error below."""

    exit_status = 3

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}" if self.hint else self.message


class InputError(VmtuneError):
    """A file, flag or value cannot be used as given."""

    exit_status = 2


class DoesNotFit(InputError):
    """The request is well formed, but the host is too small for it."""


class EnvironmentFailure(VmtuneError):
    """This machine lacks a program, a permission or a resource."""


class RunFailure(VmtuneError):
    """A guest or a benchmark started and did not finish properly."""
