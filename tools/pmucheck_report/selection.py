"""Turns the logs named on the command line into labelled, judged runs."""

from __future__ import annotations

import os
import re
from collections import deque
from contextlib import suppress
from typing import Callable, Iterable, Iterator, Sequence

from .builder import MAX_REPORT_SIZE
from .files import iter_log, source_name
from .gate import Run
from .report import InputError, Report
from .text import counted, printable

ALL_BOOTS = "all"
LAST_BOOT = "last"
MAX_BOOTS_SHOWN = 32

Judge = Callable[[Report], Run]


def warn(message: object) -> None:
    with suppress(OSError):  # the exit code must not depend on it
        os.write(2, f"pmucheck-report: {printable(message)}\n".encode())


def default_labels(paths: Sequence[str]) -> list[str]:
    """The parts of the paths that tell them apart: a/report.tap and b/report.tap become a and b."""
    names = [source_name(path) for path in paths]
    parts = [os.path.normpath(name).split(os.sep) for name in names]
    if all(path == parts[0] for path in parts):
        return names
    for end in (0, -1):
        while all(len(path) > 1 and path[end] == parts[0][end] for path in parts):
            for path in parts:
                del path[end]
    return [os.sep.join(path) for path in parts]


def load_runs(path: str, label: str, boot: str, judge: Judge, is_users_label: bool) -> list[Run]:
    """The chosen boots of one log. A log without a report gives one INCOMPLETE run."""
    total, source = 0, source_name(path)

    def reports() -> Iterator[Report]:
        nonlocal total
        for report in iter_log(path, lambda why: warn(f"{source}: no pmucheck report found; {why}")):
            total = report.boot
            yield report

    if boot == ALL_BOOTS:
        runs = _latest_and_worst(map(judge, reports()))
    else:
        chosen = deque((report for report in reports() if boot in (LAST_BOOT, str(report.boot))), maxlen=1)
        runs = [judge(report) for report in chosen]
    if total == 0:
        runs = [judge(Report(source, boot=0))]
    elif not runs:
        raise InputError(f"{source}: there is no boot {boot}; it holds {counted(total, 'boot')}")
    elif boot == ALL_BOOTS and len(runs) < total:
        warn(f"{source}: showing {len(runs)} of {total} boots, the latest and the worst; --boot N picks one")
    for run in runs:
        own = run.report.header.get("label", "")
        is_named = not own or re.search(rf"\b{re.escape(own)}\b", label.lower())
        run.label = label if is_users_label or is_named else f"{own} ({label})"
        if total > 1:
            run.label += f" (boot {run.report.boot} of {total})"
    return runs


def _latest_and_worst(runs: Iterable[Run]) -> list[Run]:
    """Drops early boots to bound memory, but never the one that decides the exit code."""
    latest: deque[Run] = deque()
    worst: Run | None = None
    for run in runs:
        if worst is None or run.verdict.severity >= worst.verdict.severity:
            worst = run
        latest.append(run)
        while len(latest) > MAX_BOOTS_SHOWN or (
                len(latest) > 1 and sum(kept.report.size for kept in latest) > MAX_REPORT_SIZE):
            latest.popleft()
    if worst is not None and worst.report.boot < latest[0].report.boot:
        latest.appendleft(worst)
    return list(latest)
