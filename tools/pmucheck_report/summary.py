"""The summary for a terminal. The verdict comes last, where it stays on the screen."""

from __future__ import annotations

import re
from typing import Iterable, Sequence

from .answers import answers
from .capabilities import State, capabilities
from .fleet import Fleet, gather
from .fleet_summary import render_fleet_summary
from .gate import Run, describe_worst, worst_verdict
from .measurements import cost_lines
from .report import Report, Result, Verdict
from .text import highlight, join_sections, paragraph, printable
from .trace import SCRIPT_CHECK, is_trace_key, steps_of

_IDENTITY = {"cpu": "CPU", "brand": "Brand", "hypervisor": "Hypervisor", "host-kernel": "Kernel",
             "host-qemu": "QEMU", "host-qemu-cpu": "QEMU -cpu", "host-kvm": "KVM", "label": "Label",
             "date": "Date", "options": "Options"}
# Those that bear on the checks. There are about fifty, and the other outputs have them all.
_KVM_PARAMETER_SHOWN = re.compile(r"pmu|lbr|watchdog|nested|\.ignore_msrs|force_emulation")
_TRACE_STEPS = 12
_NO_PMU_NOTE = ("There is no PMU to check, so no finding decides the verdict. "
                "Under a hypervisor, switch its virtual PMU on.")


def render_summary(runs: Iterable[Run], colour: bool = False) -> str:
    gathered = gather(runs)
    if isinstance(gathered, Fleet):
        return render_fleet_summary(gathered, colour)
    return _in_full(gathered, colour)


def _in_full(runs: Sequence[Run], colour: bool) -> str:
    sections = []
    for run in runs:
        if len(runs) > 1:
            sections.append(paragraph("== ", run.label))
        sections += _sections(run, colour)
    if len(runs) > 1:
        sections.append(_overview(runs, colour))
    return join_sections(sections)


def _sections(run: Run, colour: bool) -> list[list[str]]:
    report = run.report
    script = _script(report)
    sections = [_identity(report), script]
    sections += [_finding(run, result, colour) for result in run.findings]
    sections.append([line for warning in report.warnings for line in paragraph("Warning: ", warning)])
    sections += [_answers(report), _costs(report)]
    if (report.core_types or report.results) and not script:
        sections.append(_capabilities(report, colour))
    closing = report.problems + report.caveats + run.notes + report.notices
    if report.stated_verdict is Verdict.NO_PMU and run.verdict is Verdict.NO_PMU:
        closing.append(_NO_PMU_NOTE)
    verdict = highlight([f"Verdict: {run.verdict} ({run.tally})"], run.verdict, colour)
    sections.append([line for sentence in closing for line in paragraph("", sentence)] + verdict)
    return sections


def _identity(report: Report) -> list[str]:
    parameters = " ".join(filter(_KVM_PARAMETER_SHOWN.search, report.header.get("host-kvm", "").split()))
    header = {**report.header, "host-kvm": parameters}
    rows = [(title, header[key]) for key, title in _IDENTITY.items() if header.get(key)]
    rows += [(key.removeprefix("host-").capitalize(), value) for key, value in report.context.items()
             if key not in _IDENTITY]
    for core_type in report.core_types:
        where = f"{core_type.name}: " if len(report.core_types) > 1 else ""
        rows.append(("PMU", where + core_type.features.get("pmu", "unknown")))
    return [line for title, value in rows for line in paragraph(f"{title + ':':11} ", value)]


def _finding(run: Run, result: Result, colour: bool) -> list[str]:
    reason = run.reason_accepted(result)
    word = result.outcome.upper() if reason is None else "KNOWN"
    lines = highlight(paragraph(f"{word} ", run.report.title_of(result)), word, colour)
    if result.message:
        lines += paragraph("  ", result.message)
    details = result.explanation if reason is None else {"accepted": reason}
    for key, value in details.items():
        if not is_trace_key(key):
            lines += paragraph(f"  {key + ':':9} ", value)
    if reason is None and result.name != SCRIPT_CHECK:
        lines += _trace(result)
    return lines


def _trace(result: Result) -> list[str]:
    """The last steps, which are nearest to what went wrong."""
    steps = steps_of(result)
    if len(steps) > _TRACE_STEPS:
        steps[:-_TRACE_STEPS] = [f"({len(steps) - _TRACE_STEPS} more, which `pmucheck-report repro` prints)"]
    return [f"  {'' if number else 'trace:':9} {printable(step)}" for number, step in enumerate(steps)]


def _script(report: Report) -> list[str]:
    steps = [step for result in report.results if result.name == SCRIPT_CHECK for step in steps_of(result)]
    return ["Script", *(f"  {printable(step)}" for step in steps)] if steps else []


def _costs(report: Report) -> list[str]:
    costs = cost_lines(report)
    if not costs:
        return []
    width = max(map(len, costs))
    rows = (paragraph(f"  {title:{width}}  ", text) for title, text in costs.items())
    heading = "Costs (made up by the reference model)" if report.is_model else "Costs"
    return [heading, *(line for row in rows for line in row)]


def _heading(title: str, report: Report) -> str:
    return f"{title} (of {report.model_name})" if report.is_model else title


def _answers(report: Report) -> list[str]:
    asked = [(number, answer) for number, answer in enumerate(answers(report), 1) if answer.checks]
    if asked and report.stated_verdict is Verdict.NO_PMU and not any(each.answered for _, each in asked):
        return ["Answers: none, since there is no PMU"]
    lines = []
    for number, answer in asked:
        lines += paragraph(f"  {number}. ", answer.question)
        lines += (line for sentence in answer.sentences for line in paragraph("     - ", sentence))
    return [_heading("Answers", report), *lines] if lines else []


def _capabilities(report: Report, colour: bool) -> list[str]:
    """Whoever narrowed the run knows that the rest was not tested."""
    rows = [row for row in capabilities(report) if not report.partial or row.state is not State.NOT_TESTED]
    lines = [line for row in rows for line in
             highlight(paragraph(f"  {row.title:18}{row.state.value:12}", row.why), row.state, colour)]
    return [_heading("Capabilities", report), *lines] if lines else []


def _overview(runs: Sequence[Run], colour: bool) -> list[str]:
    lines = [f"== All {len(runs)} runs"]
    for run in runs:
        label = f"{run.label} ({run.report.model_label})" if run.report.is_model else run.label
        label += " (partial)" * bool(run.report.partial)
        lines += highlight(paragraph(f"  {run.verdict.value:12}", label), run.verdict, colour)
    return lines + highlight([f"Worst verdict: {describe_worst(runs)}"], worst_verdict(runs), colour)
