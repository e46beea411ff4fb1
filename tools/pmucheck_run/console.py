"""What the user sees: results on standard output, and all else on standard error."""

from __future__ import annotations

import os
import shutil
import sys
from contextlib import suppress
from functools import lru_cache
from typing import TextIO

from pmucheck_report import Report, printable

from .errors import writing
from .layout import COMMAND

_CLEAR_LINE = "\r\x1b[K"


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def has_colour() -> bool:
    return is_terminal(sys.stdout) and not os.environ.get("NO_COLOR")


def _write(stream: TextIO, text: str) -> None:
    """Past the stream's buffer, where text that failed would fail again as Python exits."""
    with open(stream.fileno(), "wb", closefd=False) as raw:
        raw.write(text.encode(stream.encoding, "backslashreplace"))


def show(text: str) -> None:
    with writing("standard output"):
        _write(sys.stdout, text)


def _tell(text: str) -> None:
    with suppress(OSError):  # there is nowhere left to complain
        _write(sys.stderr, text)


def say(text: str) -> None:
    first, *rest = map(printable, text.splitlines() or [""])
    clear_progress()
    _tell("\n  ".join([f"{COMMAND}: {first}", *rest]) + "\n")


say_once = lru_cache(maxsize=None)(say)  # what every run of a series would say again


def clear_progress() -> None:
    if is_terminal(sys.stderr):
        _tell(_CLEAR_LINE)


class Progress:
    """One line that changes on a terminal; in a log, a line for each group of checks."""

    def __init__(self) -> None:
        self._shown = ""

    def update(self, report: Report) -> None:
        if report.running is None:
            return
        if is_terminal(sys.stderr):
            text = f"  {len(report.results)} done, {len(report.findings)} with findings; {report.running}"
            start, end = _CLEAR_LINE, ""
        else:
            text = f"  running {report.running.partition('.')[0]}.*"
            start, end = "", "\n"
        if text != self._shown:
            self._shown = text
            width = shutil.get_terminal_size().columns - 1
            _tell(start + printable(text)[:width] + end)
