"""What can go wrong. Each carries the compiler's or the runtime's own message."""


class Error(Exception):
    """The base of the others, and a failure of the backend or of the order of runs."""


class CompileError(Error):
    """The compiler refused the model or the options."""


class PlanError(Error):
    """A plan cannot be read, or is damaged or too new."""


class DataError(Error, ValueError):
    """An array has the wrong name, shape or type, or holds a value that the model forbids."""


class ContextFull(DataError):
    """The state has no room for the run, and is as it was."""


class Cancelled(Error):
    """Another thread has called `cancel`. The instance stays usable."""


class CompileWarning(UserWarning):
    """The compiler made a plan, but has doubts."""
