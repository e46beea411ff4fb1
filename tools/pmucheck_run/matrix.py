"""The subjects that several --cpu, --kernel, --qemu or --xen values stand for."""

from __future__ import annotations

import itertools
import os
import re
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

from . import catalogue, kernel_packages, xen_packages
from .errors import UsageError

MAX_CELLS = 256
_FOLDER_LENGTH = 100


@dataclass(frozen=True)
class Cell:
    arguments: Namespace  # with one value of each
    label: str  # the values that tell it from the others; empty if it is alone
    folder: str  # in --out


def _values(axis: str, given: Sequence[str]) -> list[str]:
    """Commas make a list only beside a name of ours, since in QEMU's -cpu they start the properties."""
    ours = {"cpu": set(catalogue.profiles()), "kernel": set(kernel_packages.SUITES),
            "xen": set(xen_packages.SUITES)}.get(axis, set())
    lists = (names if ours.intersection(names := re.findall(r"[^, ][^,]*", text)) and not os.path.exists(text)
             else [text] for text in given)
    return list(dict.fromkeys(itertools.chain(*lists)))


def _labels(values: Sequence[str]) -> dict[str, str]:
    names = [Path(value).name for value in values]
    return dict(zip(values, names if all(names) and len(set(names)) == len(names) else values))


def cells(arguments: Namespace) -> list[Cell]:
    axes = {axis: _labels(_values(axis, given)) for axis, given in sorted(arguments.axes.items())}
    found: list[Cell] = []
    for values in itertools.product(*axes.values()):
        if len(found) == MAX_CELLS:
            raise UsageError(f"a matrix can have {MAX_CELLS} runs at most")
        chosen = dict(zip(axes, values))
        varied = {axis: axes[axis][value] for axis, value in chosen.items() if len(axes[axis]) > 1}
        folder = re.sub(r"[^\w.+=-]+", "_", "_".join(map("-".join, varied.items())))[:_FOLDER_LENGTH]
        if any(folder == cell.folder for cell in found):
            folder += f"_{len(found) + 1}"
        found.append(Cell(Namespace(**{**vars(arguments), **chosen}), ", ".join(varied.values()), folder))
    for flag in ("gdb", "tap", "payload"):
        if len(found) > 1 and getattr(arguments, flag):
            raise UsageError(f"--{flag} cannot be combined with a matrix; give --{next(iter(varied))} once")
    return found
