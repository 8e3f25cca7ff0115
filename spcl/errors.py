"""Errors that a user can put right."""

import errno
from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class UserError(Exception):
    """Shown without a traceback. The message names the cause and the way out."""


def nearest(word: str, valid: Iterable[str]) -> str:
    """A sentence that names the valid choice nearest to `word`, or nothing if none is near."""
    found = get_close_matches(word.lower(), list(valid), n=1, cutoff=0.5)
    return f"Did you mean {found[0]!r}?" if found else ""


def suggest(word: str, valid: Iterable[str]) -> str:
    """The nearest valid choice, or else all of them."""
    choices = list(valid)
    return nearest(word, choices) or f"Choose from: {', '.join(choices)}."


def some(names: Sequence[str]) -> str:
    """The first few, for a message."""
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def first_line(error: Exception) -> str:
    """Of a library's message, which may go on for pages."""
    return str(error).strip().partition("\n")[0]


def describe_failure(error: UserError | OSError) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"The disk is full ({error.strerror}). Finished work is safe. Free some space (`spcl clean` lists "
            "what no result rests on) and run again to continue."
        )
    return str(error)
