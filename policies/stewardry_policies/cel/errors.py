"""Why an expression has no value."""


class Unevaluable(Exception):
    """An expression does not compile, or has no value for these variables."""


class Absent(Unevaluable):
    """It reads a field, a key or an item that is not there."""
