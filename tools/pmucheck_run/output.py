"""The directory that a run leaves its logs and reports in."""

from __future__ import annotations

import fcntl
import itertools
import os
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Iterator, Optional, Sequence

from pmucheck_report import Run, render_html, render_json, render_junit

from . import host_log, rerun
from .boot import EMULATOR_LOG, SERIAL_LOG
from .errors import UsageError, writing

DEFAULT = Path("out")
TAP = "report.tap"
RATES = "rates.tsv"
_MARK = ".part-of-a-series"
RENDERED = {"junit.xml": render_junit, "report.json": render_json, "report.html": render_html}


def made(directory: Path) -> Path:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the directory {directory} ({error.strerror}); "
                         "name another with --out") from error
    return directory


def subfolder(directory: Path, name: str) -> Path:
    """For a run of a matrix, or a repeated one. Its mark tells it from a folder that the user named."""
    if name:
        (made(directory / name) / _MARK).touch()
    return directory / name


def _lock(directory: Path) -> Optional[int]:
    """A descriptor that holds the directory, or None if another run does."""
    descriptor = os.open(made(directory), os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    except OSError:
        pass  # NFS cannot lock a directory
    return descriptor


@contextmanager
def claimed(named: Optional[Path]) -> Iterator[Path]:
    """The output directory, for this run alone. While the default is in use, out/2 stands in, and so on."""
    spares = (DEFAULT / str(number) for number in itertools.count(2))
    for directory in [named] if named else itertools.chain([DEFAULT], spares):
        descriptor = _lock(directory)
        if descriptor is not None:
            break
    else:
        raise UsageError(f"another run is writing to {named}; name another directory with --out")
    try:
        yield directory
    finally:
        os.close(descriptor)


def clear(directory: Path) -> None:
    """An earlier run's report must not pass for this one's."""
    for name in (TAP, SERIAL_LOG, EMULATOR_LOG, host_log.NAME, RATES, *RENDERED):
        (directory / name).unlink(missing_ok=True)
    rerun.remove(directory)
    for mark in list(directory.glob(f"*/{_MARK}")):
        discard(mark.parent)


def discard(directory: Path) -> None:
    clear(directory)
    (directory / _MARK).unlink()
    with suppress(OSError):  # the user has put something there
        directory.rmdir()


def write(path: Path, text: str) -> None:
    with writing(path):
        path.write_text(text, encoding="utf-8")


def write_reports(directory: Path, runs: Sequence[Run]) -> None:
    for name, render in RENDERED.items():
        write(directory / name, render(runs))
