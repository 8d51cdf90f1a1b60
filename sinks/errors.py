"""Errors for input that the caller must correct."""

from collections.abc import Iterable


class InputError(ValueError):
    """The policy, the site or a file is wrong. The message names the cause."""

    __module__ = "guardcore"


def did_you_mean(word: str, known: Iterable[str], prefix: str = "") -> str:
    """A suffix for an error message: the nearest of `known`, or nothing."""
    import difflib

    nearest = difflib.get_close_matches(word, sorted(known), n=1, cutoff=0.6)
    return f"; did you mean {prefix + nearest[0]!r}?" if nearest else ""
