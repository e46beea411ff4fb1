"""Writes a long document that starts with its totals, without holding it in memory."""

from __future__ import annotations

import tempfile
from typing import Callable, Iterable, Iterator

from .report import InputError

_HELD = 1 << 20


def spooled(head: Callable[[], str], body: Iterable[str], tail: str) -> Iterator[str]:
    """The document in parts. The head is asked for, and the first part given, only after the whole body."""
    try:
        with tempfile.SpooledTemporaryFile(_HELD, "w+", encoding="utf-8") as spool:
            for part in body:
                spool.write(part)
            spool.seek(0)
            yield head()
            yield from iter(lambda: spool.read(_HELD), "")
    except OSError as error:
        raise InputError(f"cannot write to {tempfile.tempdir or 'TMPDIR'}: {error.strerror}") from error
    yield tail
