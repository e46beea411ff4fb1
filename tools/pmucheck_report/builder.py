"""Builds one report from its lines, and notes every sign that some of them were lost."""

from __future__ import annotations

import re
import zlib

from . import grammar, stock_kvm, stock_xen
from .lines import KERNEL_MESSAGE
from .report import CoreType, InputError, Outcome, Report, Result, Value, Verdict, describe_counts
from .text import shortened
from .trace import SCRIPT_CHECK

FORMAT = "1"
MAX_REPORT_SIZE = 16 << 20
_LINE_OVERHEAD = 200
_MAX_CORE_TYPES = 64
_MAX_DAMAGE_SIGNS = 8

_REQUIRED_HEADER = ("format", "version", "cpu", "hypervisor")
_RESULT = re.compile(r"(not )?ok (\d{1,9}) - ([\w.+-]+)(?: # (SKIP|TODO)\b ?(.*))?")
_VERDICT = re.compile(r"(PASS|FAIL|INCOMPLETE|NO-PMU) \(([^)]*)\)")
_INTEGER = re.compile(r"-?\d{1,20}")
_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')
_ESCAPE = re.compile(r"\\(?:x([0-9A-Fa-f]{2})|(.))")


def _parse_value(text: str) -> Value | None:
    if _INTEGER.fullmatch(text):
        return int(text)
    string = _STRING.fullmatch(text)
    if string is None:
        return None
    return _ESCAPE.sub(lambda escape: escape[2] or chr(int(escape[1], 16)), string[1])


def _garbled(what: str, text: str) -> str:
    if KERNEL_MESSAGE.search(text):
        return f"a kernel message interrupts {what}"
    return f"{what} is garbled ({shortened(text, 120)})"


def add_to_checksum(checksum: int, line: str) -> int:
    return zlib.crc32(f"{line}\n".encode(), checksum)


class ReportBuilder:
    """Has a method for each kind of line. A line comes without whatever the capture put before it.

    count() follows each line that belongs to the report, and end() the last.
    """

    def __init__(self, report: Report) -> None:
        self.report = report
        self.lines = 0
        self._plan: int | None = None
        self._block_owner: Result | None = None  # the result that a YAML block may now follow
        self.in_block = False
        self.checksum = 0  # of the lines so far
        self._lines_checked = 0  # up to the last checksum line
        self._mismatch = False
        # Breaches of the grammar. A checksum that matches clears them: later releases may differ.
        self._doubts: list[str] = []

    def count(self, line: str) -> None:
        self.lines += 1
        self.checksum = add_to_checksum(self.checksum, line)

    def end(self) -> None:
        for sign in self._doubts:
            self.note_damage(sign)

    def _doubt(self, *signs: str) -> None:
        self._doubts += signs[:_MAX_DAMAGE_SIGNS - len(self._doubts)]

    def note_damage(self, sign: str) -> None:
        if len(self.report.damage) < _MAX_DAMAGE_SIGNS and sign not in self.report.damage:
            self.report.damage.append(sign)

    def add_result(self, line: str) -> None:
        self._leave_result()
        match = _RESULT.fullmatch(line)
        if match is None:
            self.note_damage(_garbled("a result line", line))
            return
        self._leave_header()
        self._check_grammar("result", line)
        self._charge(line)
        failed, number, name, directive, reason = match.groups("")
        if failed:
            outcome = Outcome.ADVISORY if directive == "TODO" else Outcome.FAIL
        else:
            outcome = Outcome.SKIP if directive == "SKIP" else Outcome.PASS
        result = Result(int(number), name, outcome, reason if outcome is Outcome.SKIP else "")
        self._place(result, self.report.header.get("cpus", ""))
        self._check_sequence(result)
        self.report.results.append(result)
        self.report.running = None
        self._block_owner = result

    def open_block(self) -> bool:
        """False, here and for the block's other lines, if it is noise that only looks like one."""
        if self._block_owner is None or self.in_block:
            return False
        self.in_block = True
        return True

    def add_detail(self, line: str) -> bool:
        result = self._block_owner
        if result is None:
            return False
        if not self.in_block:
            self.note_damage(f"the details of {result.name} have no start")
            self.in_block = True
        self._charge(line)
        key, _, text = line.partition(": ")
        value = _parse_value(text)
        if value is None:
            self.note_damage(_garbled(f"the {key} of {result.name}", text))
        elif (key, value, result.outcome) == ("outcome", "error", Outcome.FAIL):
            result.outcome = Outcome.ERROR
        else:
            result.details[key] = value
            if key == "cpus":
                self._place(result, str(value))
        return True

    def close_block(self) -> bool:
        if not self.in_block or self._block_owner is None:
            return False
        self._block_owner.seen_in = (stock_kvm.seen_in(self.report, self._block_owner)
                                     or stock_xen.seen_in(self.report, self._block_owner))
        self.in_block = False
        self._block_owner = None
        return True

    def add_plan(self, count: int) -> None:
        self._leave_result()
        self._plan = count

    def bail_out(self, cause: str) -> None:
        self._leave_result()
        self.report.bail_out = cause

    def add_comment(self, key: str, value: str) -> None:
        if key == "run":
            self._start_check(value)
        elif key == "verdict":
            self._finish(value)
        elif key == "lines":
            self._check_line_count(value)
        elif key == "checksum":
            self._verify(value)
        elif key == "warning":
            self._charge(value)
            self.report.warnings.append(value)
        elif key == "core-type":
            self._start_core_type(value)
        else:
            self._describe(key, value)

    def _charge(self, text: str) -> None:
        """Counts text that is about to be kept, which bounds the memory that a report takes."""
        self.report.size += len(text) + _LINE_OVERHEAD
        if self.report.size > MAX_REPORT_SIZE:
            raise InputError(f"{self.report.source}: boot {self.report.boot} is larger than the limit of "
                             f"{MAX_REPORT_SIZE >> 20} MiB for one report")

    def _place(self, result: Result, cpus: str) -> None:
        core_types = self.report.core_types_with(cpus)
        result.core_type = core_types[0].name if len(core_types) == 1 else ""

    def _leave_result(self) -> None:
        if self.in_block and self._block_owner is not None:
            self.note_damage(f"the details of {self._block_owner.name} have no end")
        self.in_block = False
        self._block_owner = None

    def _leave_header(self) -> None:
        report = self.report
        if report.running or report.results:
            return
        if report.core_types and not any(kind.cpuid for kind in report.core_types):
            self._doubts.clear()  # a program's made-up report; a real one would fall short of its line count
        else:
            self._doubt(*grammar.flaws(report))

    def _check_grammar(self, key: str, value: str) -> None:
        if not grammar.is_well_formed(key, value) or KERNEL_MESSAGE.search(value):
            self._doubt(_garbled(f"the {key} line", value))

    def _start_core_type(self, text: str) -> None:
        self._charge(text)
        self._check_grammar("core-type", text)
        core_types = self.report.core_types
        if len(core_types) == _MAX_CORE_TYPES:
            raise InputError(f"{self.report.source}: boot {self.report.boot} has more than the limit of "
                             f"{_MAX_CORE_TYPES} core types")
        name, _, cpus = text.partition(", cpus ")
        if any(core_type.name == name for core_type in core_types):
            name = text  # results name their core type, so no two may share a name
        core_types.append(CoreType(name, cpus))

    def _start_check(self, name: str) -> None:
        self._leave_result()
        self._leave_header()
        if self.report.running not in (None, name):
            self.note_damage(f"{self.report.running} started and has no result")
        self.report.running = name

    def _check_sequence(self, result: Result) -> None:
        due = self.report.results[-1].number + 1 if self.report.results else 1
        if result.number > due:
            last = result.number - 1
            lost = f"result {due} is" if last == due else f"results {due} to {last} are"
            self.note_damage(f"{lost} missing")
        elif result.number < due:
            self.note_damage(f"result {result.number} comes after result {due - 1}")
        if self.report.running not in (None, result.name):
            self.note_damage(f"{self.report.running} started and has no result")
        elif self.report.running is None and result.outcome is Outcome.PASS:
            self.note_damage(f"the line that starts {result.name} is missing")

    def _describe(self, key: str, value: str) -> None:
        if key == "format" and value != FORMAT and value.isdigit():
            raise InputError(f"{self.report.source}: the report is in format {value[:20]}, and this release "
                             f"reads format {FORMAT}; use the pmucheck-report that came with the payload")
        self._check_grammar(key, value)
        core_type = self.report.core_types[-1] if self.report.core_types else None
        if core_type is None:
            table = self.report.header
        elif key in ("cpuid", "msr"):
            table = core_type.cpuid if key == "cpuid" else core_type.msrs
            key, _, value = value.partition(": ")
        elif self.report.running or self.report.results:
            return  # a remark among the results, such as the soak's note
        else:
            table = core_type.features
        if key not in table:
            self._charge(key + value)
            table[key] = value
        elif table[key] != value:
            self._doubt(f"two lines give different values for {key[:40]}")

    def _check_line_count(self, stated: str) -> None:
        if _INTEGER.fullmatch(stated) and self.lines < int(stated):
            self.note_damage(f"it holds {self.lines} of the report's {stated} lines")

    def _verify(self, stated: str) -> None:
        if stated == f"{self.checksum:08x}":
            self._doubts.clear()
        elif not self._mismatch:
            self._mismatch = True
            self.end()
            part = "its results do" if self._lines_checked else "it does"
            self.note_damage(f"{part} not match the checksum")
        self.report.has_checksum = True
        self._lines_checked = self.lines + 1

    def _finish(self, text: str) -> None:
        self._leave_result()
        report = self.report
        match = _VERDICT.match(text)
        if match is None:
            self.note_damage(_garbled("the verdict line", text))
            report.stated_verdict = Verdict.FAIL if text.startswith("FAIL") else Verdict.INCOMPLETE
            return
        report.stated_verdict = Verdict(match[1])
        if report.bail_out is not None:
            report.stated_verdict = Verdict.INCOMPLETE
            return
        if report.running:
            self.note_damage(f"{report.running} started and has no result")
        missing = [key for key in _REQUIRED_HEADER if key not in report.header]
        if missing:
            self.note_damage(f"the header has no {' or '.join(missing)} line")
        if self._plan is None:
            self.note_damage("the plan line is missing")
        elif self._plan != len(report.results):
            self.note_damage(f"it holds {len(report.results)} results where the plan says {self._plan}")
        if report.has_checksum and self._lines_checked != self.lines:
            self.note_damage("the line before the verdict is not its checksum")
        self._check_verdict(Verdict(match[1]), match[2])

    def _check_verdict(self, verdict: Verdict, stated_counts: str) -> None:
        """No checksum covers the last line, but all of it follows from the others."""
        counts = self.report.counts
        held = describe_counts(counts)
        pmus = {kind.features["pmu"] for kind in self.report.core_types if "pmu" in kind.features}
        if any(result.name == SCRIPT_CHECK for result in self.report.results):
            pmus = set()  # a script needs none
        undecided = counts[Outcome.ERROR] or counts[Outcome.SKIP] == len(self.report.results)
        due = Verdict.FAIL if counts[Outcome.FAIL] else Verdict.INCOMPLETE if undecided else Verdict.PASS
        if stated_counts != held:
            self.note_damage(f"the verdict counts {stated_counts[:80]}, but it holds {held}")
        elif pmus and (pmus == {"none"}) != (verdict is Verdict.NO_PMU):
            self.note_damage(f"the verdict is {verdict}, which its pmu line does not bear out")
        elif verdict not in (due, Verdict.NO_PMU) and (verdict, due) != (Verdict.INCOMPLETE, Verdict.PASS):
            self.note_damage(f"the verdict is {verdict}, but it holds {held}")
