"""The errors and warnings that clearfit raises."""


class InputError(ValueError):
    """A user's mistake. The command line prints its message alone and exits with status 2."""


class DivergenceError(ArithmeticError, ValueError):
    """Training blew up. The message names the step and the remedy.

    It is a ``ValueError`` too, since that is what scikit-learn raises for an overflow.
    """


class SeparationWarning(UserWarning):
    """Some columns separate the classes, so an unpenalised logistic fit has no optimum."""


class DriftWarning(UserWarning):
    """New rows are unlike the training rows. The message names the columns, and how many rows."""
