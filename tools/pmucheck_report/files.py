"""Reads the files that the user names, which may be missing, huge or endless."""

from __future__ import annotations

import io
import os
import stat
from typing import BinaryIO, Callable, Iterator, Union

from . import containers
from .reader import LogReader
from .report import InputError, Report

MAX_LOG_BYTES = 256 << 20
MAX_JSON_BYTES = 32 << 20
STANDARD_INPUT = "-"
SAVED_REPORT = "report.tap"
_CHUNK_BYTES = 1 << 16

LogPath = Union[str, "os.PathLike[str]"]
Listener = Callable[[str], None]


def read_bounded(path: LogPath, limit: int, kind: str) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if len(data) > limit:
        raise InputError(f"{path}: larger than the limit of {limit >> 20} MiB for {kind}")
    return data


def _refuse_size(size: int, source: str) -> None:
    if size > MAX_LOG_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_LOG_BYTES >> 20} MiB; "
                         "cut out the part with the report, for example with tail -c 100M")


def _opened(start: bytes, rest: BinaryIO, source: str) -> tuple[bytes, BinaryIO]:
    """The start and the rest of the log itself, where the file wraps it up."""
    if packing := containers.packing(start):
        raise InputError(f"{source}: compressed with {packing}; unpack it, or pipe it in and name the log -")
    if not containers.may_be_json(start):
        return start, rest
    data = start + rest.read(MAX_JSON_BYTES)
    if len(data) > MAX_JSON_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_JSON_BYTES >> 20} MiB for JSON; "
                         "take the log out of it, for example with jq -r or docker logs")
    log = io.BytesIO(containers.log_in_json(data))
    return log.read(_CHUNK_BYTES), log


def _reports(chunk: bytes, rest: BinaryIO, source: str) -> Iterator[Report]:
    reader, size = LogReader(source), 0
    while chunk:
        size += len(chunk)
        _refuse_size(size, source)
        reader.feed(chunk)
        yield from reader.take_finished()
        chunk = rest.read(_CHUNK_BYTES)
    yield from reader.close()


def iter_stream(stream: BinaryIO, source: str, on_none: Listener | None = None) -> Iterator[Report]:
    """Yields each report of a log in turn, holding on to none. If it has none, `on_none` is told why."""
    file_start = stream.read(_CHUNK_BYTES)
    start, rest = _opened(file_start, stream, source)
    report = None
    for report in _reports(start, rest, source):
        if report.damage and (cause := containers.why_damaged(start)):
            report.damage.insert(0, cause)
        yield report
    if on_none and report is None:
        on_none(containers.why_no_report(file_start))


def source_name(path: str) -> str:
    return "standard input" if path == STANDARD_INPUT else path


def iter_log(path: LogPath, on_none: Listener | None = None) -> Iterator[Report]:
    """As iter_stream(), for a file, a folder that run.sh wrote, or "-", standard input."""
    name = os.fspath(path)
    if name != STANDARD_INPUT and os.path.isfile(os.path.join(name, SAVED_REPORT)):
        name = os.path.join(name, SAVED_REPORT)
    source = source_name(name)
    try:
        with open(0, "rb", closefd=False) if name == STANDARD_INPUT else open(name, "rb") as log:
            status = os.fstat(log.fileno())
            if stat.S_ISREG(status.st_mode):
                _refuse_size(status.st_size, source)
            yield from iter_stream(log, source, on_none)
    except IsADirectoryError as error:
        raise InputError(f"{source}: a folder with no {SAVED_REPORT}; name the logs in it") from error
    except OSError as error:
        raise InputError(f"{source}: {error.strerror}") from error


def read_log(path: LogPath) -> list[Report]:
    """Every report in a log file; none is not an error."""
    return list(iter_log(path))


def read_bytes(data: bytes, source: str = "log") -> list[Report]:
    return list(iter_stream(io.BytesIO(data), source))
