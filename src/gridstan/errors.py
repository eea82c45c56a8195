"""Exception and warning classes."""


class InputError(ValueError):
    """An argument, a file or a Stan program is invalid.

    The message names the parameter, the rule, the value and the fix.
    """


class ParameterError(InputError):
    """An `InputError` about one argument, whose name the command line replaces with its option."""

    def __init__(self, parameter: str, detail: str) -> None:
        """Store `detail`, the part of the message that follows the name of `parameter`."""
        super().__init__(parameter, detail)
        self.parameter = parameter
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.parameter} {self.detail}"


class ElementError(ParameterError):
    """A `ParameterError` about one element, whose index a file reader replaces with its row."""

    def __init__(
        self, parameter: str, index: int, detail: str, related_parameter: str | None = None
    ) -> None:
        """Store `related_parameter`, the other argument that the element conflicts with, if any."""
        super().__init__(parameter, detail)
        self.args = (parameter, index, detail, related_parameter)  # Pickle calls __init__ on these.
        self.index = index
        self.related_parameter = related_parameter

    def __str__(self) -> str:
        return f"{self.parameter}[{self.index}] {self.detail}"


class StanError(RuntimeError):
    """Stan could not be installed, or could not compile or run a program."""


class ApproximationWarning(UserWarning):
    """A fit failed its diagnostics. `diagnose(fit)` lists the problems."""
