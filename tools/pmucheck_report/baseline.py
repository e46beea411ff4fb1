"""Reads a baseline: the failures that a user knows of and accepts."""

from __future__ import annotations

import json
import re

from .capture import strip_terminal_codes
from .files import read_bounded
from .gate import GLOB, GROUPS, KnownFailure
from .report import InputError

MAX_BASELINE_BYTES = 1 << 20
_ENTRY = re.compile(r"([^\s:#,;]+)[\s:#,;]*(.*)")


def read_baseline(path: str) -> list[KnownFailure]:
    """Reads lines of `NAME-OR-GLOB reason`."""
    data = read_bounded(path, MAX_BASELINE_BYTES, "a baseline")
    text = strip_terminal_codes(_decode(data).replace("\0", "").encode()).decode()
    lines = enumerate((" ".join(line.split()) for line in text.splitlines()), 1)
    return [_parse_entry(line, f"{path}:{number}") for number, line in lines if line and line[0] != "#"]


def _decode(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def _parse_entry(line: str, place: str) -> KnownFailure:
    entry = _ENTRY.fullmatch(line)
    pattern, reason = (entry[1].lower(), entry[2]) if entry else ("", "")
    if not GLOB.fullmatch(pattern) or not set(pattern) & set(".*"):
        raise InputError(f"{place}: expected a check's name or glob, then why; found: {line[:80]}")
    if line[len(pattern):].startswith(",") and reason.startswith(tuple(group + "." for group in GROUPS)):
        raise InputError(f"{place}: give one name or glob on each line, each with its reason")
    if not reason:
        raise InputError(f"{place}: {pattern} has no reason; write after it why the failure is accepted")
    return KnownFailure(pattern, reason)
