"""The user's script of --script. The payload is the judge of what it holds."""

from __future__ import annotations

import argparse
from dataclasses import dataclass

NAME = "script.txt"  # on the volume, whatever the user's file is called
_MAX_BYTES = 64 << 10  # the payload refuses more


@dataclass(frozen=True)
class Script:
    path: str
    contents: bytes


def read(path: str) -> Script:
    """Only once, so that it may be a pipe, and is the same in every run of a series."""
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            return Script(path, file.read(_MAX_BYTES + 1))
    except OSError as error:
        raise argparse.ArgumentTypeError(f"{path}: {error.strerror}") from error
