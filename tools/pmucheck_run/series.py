"""Several runs with one result: the cells of a matrix, each once or repeatedly."""

from __future__ import annotations

import itertools
from argparse import Namespace
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Optional, Sequence

from pmucheck_report import Report, Run, Verdict, judge, render_summary
from pmucheck_report.gate import worst_verdict
from pmucheck_report.report import describe_counts
from pmucheck_report.text import join_sections

from . import console, output, qemu, rates, single_run, targets
from .during_soak import Disturbed
from .errors import SetupError, UsageError
from .matrix import Cell
from .plan import Plan
from .single_run import Booted, Gates


@dataclass
class _Subject:
    cell: Cell
    rates: rates.Rates = field(default_factory=rates.Rates)
    worst: Optional[Run] = None  # the first with the worst verdict
    last: Optional[Booted] = None

    def add(self, run: Run, folder: Path) -> bool:
        """True if it shows something new."""
        if self.worst is None or run.verdict.severity > self.worst.verdict.severity:
            self.worst = run
        return self.rates.add(run, folder)


def _check_cpu(planned: Plan) -> None:
    """QEMU itself refuses an unknown CPU, but only when that cell's turn has come."""
    machine = planned.machine.machine if isinstance(planned.machine, Disturbed) else planned.machine
    if isinstance(machine, (qemu.Qemu, qemu.DirectQemu)) and not planned.target.uses_model:
        qemu.check_cpu(machine)


def _seeded(arguments: Namespace, number: int) -> Namespace:
    """The first run is as without --repeat."""
    seed = number if number > 1 and arguments.seed is None else arguments.seed
    return Namespace(**{**vars(arguments), "seed": seed})


def _run_once(subject: _Subject, number: Optional[int], gates: Gates, out: Path) -> Verdict:
    """`number` is None unless runs are repeated."""
    cell = subject.cell
    folder = output.subfolder(output.subfolder(out, cell.folder), f"run-{number}" if number else "")
    label = ", ".join(filter(None, [cell.label, f"run {number}" if number else ""]))
    try:
        subject.last = single_run.boot(_seeded(cell.arguments, number or 1), folder, subject.last)
    except SetupError as error:
        if isinstance(error, UsageError) or not (cell.label or subject.last):
            raise
        # The other runs still have their results.
        console.say(str(error))
        subject.add(judge(Report(label, boot=0, warnings=[str(error)])), folder)
        return Verdict.INCOMPLETE
    if subject.last.session.exit is None:
        raise KeyboardInterrupt
    run = single_run.judged(subject.last, gates)
    run.label = label
    console.say(f"{label}: {run.verdict} ({describe_counts(run.report.counts)})")
    if subject.add(run, folder):
        output.write_reports(folder, [run])
        if number and run is subject.worst:
            output.write(folder.parent / output.TAP, (folder / output.TAP).read_text())
        single_run.say_remarks(subject.last.session, run, folder)
    else:
        output.discard(folder)
    return run.verdict


def _run_rounds(arguments: Namespace, subjects: Sequence[_Subject], gates: Gates, out: Path) -> None:
    """Each round gives every subject a turn."""
    repeated = arguments.repeat or arguments.until_fail
    for number in itertools.islice(itertools.count(1), arguments.repeat if repeated else 1):
        verdicts = {_run_once(subject, number if repeated else None, gates, out) for subject in subjects}
        if arguments.until_fail and verdicts != {Verdict.PASS}:
            return


def run(arguments: Namespace, cells: Sequence[Cell], gates: Gates, out: Path) -> int:
    for cell in cells:
        targets.on_best(cell.arguments, _check_cpu)
    output.clear(out)
    subjects = [_Subject(cell) for cell in cells]
    with suppress(KeyboardInterrupt):  # main() ends by the signal, once what was finished has been shown
        _run_rounds(arguments, subjects, gates, out)

    runs = [subject.worst or judge(Report(subject.cell.label or "run 1", boot=0)) for subject in subjects]
    output.write_reports(out, runs)
    sections = [render_summary(runs, colour=console.has_colour()).splitlines()]
    if arguments.repeat or arguments.until_fail:
        output.write(out / output.RATES, rates.table({each.cell.label: each.rates for each in subjects}))
        sections += [each.rates.describe(each.cell.label) for each in subjects if each.worst]
    console.show(join_sections(sections))
    single_run.say_where(out, subjects[0].last.fallback if subjects[0].last else None)
    return worst_verdict(runs).exit_code
