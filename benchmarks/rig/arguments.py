"""Types for command-line options."""

from argparse import ArgumentTypeError


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"should be a whole number from 1, not {text!r}")
    return int(text)
