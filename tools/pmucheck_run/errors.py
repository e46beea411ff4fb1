"""The errors that end a run with status 2."""

from __future__ import annotations

import difflib
from contextlib import contextmanager
from typing import Iterable, Iterator


class SetupError(Exception):
    """Bad usage or a missing prerequisite. The message names the cause."""


class UsageError(SetupError):
    """The command line is wrong, whatever the subject."""


def did_you_mean(name: str, known: Iterable[str], most: int = 3) -> str:
    close = difflib.get_close_matches(name, list(known), n=most)
    return f" (did you mean {' or '.join(close)}?)" if close else ""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UsageError:
    guess = did_you_mean(name, known)
    return UsageError(f"there is no {kind} {name!r}{guess}; --list {kind}s shows them all")


@contextmanager
def writing(place: object) -> Iterator[None]:
    """Only a failure to open a file names it; that of a write, as on a full disk, does not."""
    try:
        yield
    except OSError as error:
        if error.errno is None or error.filename or isinstance(error, BrokenPipeError):
            raise
        raise OSError(f"cannot write to {place}: {error.strerror}") from error
