"""Finds the reports in a log, among whatever else the capture holds."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import replace
from typing import Callable, Mapping

from . import lines
from .builder import ReportBuilder, add_to_checksum
from .capture import LineDecoder
from .report import HOST_FAILURE, Report, Verdict
from .text import printable

_MAX_MODEL_LINES = 1000
_MAX_MODEL_LINE_BYTES = 1000
_MAX_FOLDED_BYTES = 2 << 20
_LINE_OVERHEAD = 60

_OWN_LINE = re.compile(r"format: \d+$|version: pmucheck |run: [a-z]+\.\S+$|verdict: [A-Z-]+ \(")
# The lines that still tell something without their line end. Any other may have been cut anywhere.
_USABLE_LAST_LINE = re.compile(r"TAP|Bail|# (?:format: \d|run: |model: |verdict: .*\))")
_CHECKSUM = re.compile(r"# checksum: ([0-9a-f]{8})")
_LINE_COUNT = re.compile(r"# lines: (\d{1,9})")


class LogReader:
    """Follows a log as it grows: call feed() with each new piece, then close().

    `reports` holds the reports so far; the last may still be growing. `on_line` is given each line of a
    report, without noise, prefixes and the model's lines: together they make clean TAP. `context` adds
    lines to each header, there too, with the line count and the checksums moved to suit.
    """

    def __init__(self, source: str = "log", on_line: Callable[[str], None] | None = None,
                 context: Mapping[str, str] | None = None) -> None:
        self.source = source
        self.reports: list[Report] = []
        self.model_lines: deque[str] = deque(maxlen=_MAX_MODEL_LINES)  # the latest, without "# model: "
        self._on_line = on_line
        self._context = {} if context is None else context  # its owner may still fill it in
        self._decoder = LineDecoder()
        self._builder: ReportBuilder | None = None  # of the report that is growing
        self._boots = 0
        self._is_ours = False  # other programs print TAP too
        self._model_run: list[str] | None = None  # the model's lines since it started a run
        self._first_prefix = self._prefix = ""  # shapes: on the report's first line, and on every line
        self._captured: list[str] = []  # the log from the last report's first line on
        self._room = 0  # for more of it
        self._lines_passed_on = self._checksum_passed_on = 0

    def feed(self, data: bytes, final: bool = False) -> None:
        for line in self._decoder.feed(data, final):
            self._read_line(line)
            self._capture(line)

    def close(self) -> list[Report]:
        self.feed(b"", final=True)
        self._read_last_line(self._decoder.unfinished_line())
        self._end_report()
        self._unfold()
        return self.reports

    def take_finished(self) -> list[Report]:
        """Removes and returns all reports but the last, to which lines may still be added."""
        finished = self.reports[:-1]
        del self.reports[:-1]
        return finished

    def _capture(self, line: str) -> None:
        if self._room > 0:
            self._room -= len(line) + _LINE_OVERHEAD
            self._captured.append(line)

    def _read_last_line(self, line: str) -> None:
        match = lines.find(line)
        if match and _USABLE_LAST_LINE.match(line, match.start()):
            self._read_line(line)
            self._capture(line)
        elif line and not match:
            self._capture(line)

    def _unfold(self) -> None:
        """Reads a damaged report again as if its lines had been folded, and keeps the best reading."""
        captured, self._captured, self._room = self._captured, [], 0
        if not captured or not self.reports[-1].damage:
            return
        chosen = captured
        for guess in lines.unfoldings(captured):
            reader, best = LogReader(self.source, context=self._context), self.reports[-1]
            for line in guess:
                reader._read_line(line)
            reader._end_report()
            if (len(reader.reports) == 1 and len(reader.reports[0].damage) < len(best.damage)
                    and (best.stopped_early or not reader.reports[0].stopped_early)):
                self.reports[-1] = replace(reader.reports[0], boot=best.boot, model_lines=best.model_lines)
                chosen = guess
            if not self.reports[-1].damage:
                return
        if width := lines.cut_width(chosen):
            self.reports[-1].damage.insert(0, f"its lines are cut or folded at {width} columns")

    def _read_line(self, line: str) -> None:
        if self._prefix:
            line = lines.without_prefix(line, self._prefix)
        match = lines.find(line)
        if match is None:
            return
        prefix, line = line[:match.start()], line[match.start():]
        kind = match.lastgroup
        if line.startswith("# model: "):
            self._read_model_line(line[len("# model: "):])
            return
        if kind == "start":
            self._start_report()
            self._first_prefix, self._room = lines.shape(prefix), _MAX_FOLDED_BYTES
        elif kind == "comment" and _OWN_LINE.match(line, 2):
            self._claim_report(line, prefix)
        builder = self._builder
        if builder is None:
            if kind == "bail" and line.startswith(f"Bail out! {HOST_FAILURE}") and self.reports:
                self.reports[-1].bail_out = line[len("Bail out! "):]
                self.reports[-1].stated_verdict = Verdict.INCOMPLETE
            return
        if kind == "detail" and not prefix and not builder.in_block:
            return  # noise that only looks like one
        if self._context and line.startswith("# cpu: "):
            self._add_context(builder.report)
        if self._dispatch(builder, kind, line):
            line = "  " + line if kind in ("open", "close", "detail") else line
            if self._on_line:
                self._pass_on(self._adjusted(builder, line))
            builder.count(line)
        if not builder.report.stopped_early:
            self._end_report()

    @staticmethod
    def _dispatch(builder: ReportBuilder, kind: str | None, line: str) -> bool:
        """False if the line is no part of the report."""
        if kind == "detail":
            return builder.add_detail(line)
        if kind == "open":
            return builder.open_block()
        if kind == "close":
            return builder.close_block()
        if kind == "comment":
            key, _, value = line[len("# "):].partition(":")
            builder.add_comment(key, value.lstrip())
        elif kind == "result":
            builder.add_result(line)
        elif kind == "plan":
            builder.add_plan(int(line[len("1.."):].partition(" ")[0]))
        elif kind == "bail":
            builder.bail_out(line[len("Bail out!"):].strip())
        return True

    def _add_context(self, report: Report) -> None:
        for key, value in self._context.items():
            text = printable(value.strip()).encode("ascii", "backslashreplace").decode()
            if text and key not in report.header:
                report.header[key] = text
                self._pass_on(f"# {key}: {text}")

    def _pass_on(self, line: str) -> None:
        if self._on_line:
            self._on_line(line)
        self._lines_passed_on += 1
        self._checksum_passed_on = add_to_checksum(self._checksum_passed_on, line)

    def _adjusted(self, builder: ReportBuilder, line: str) -> str:
        """Moves a count or a checksum by what the context added, so that one which was wrong stays wrong."""
        if checksum := _CHECKSUM.fullmatch(line):
            return f"# checksum: {int(checksum[1], 16) ^ builder.checksum ^ self._checksum_passed_on:08x}"
        if count := _LINE_COUNT.fullmatch(line):
            return f"# lines: {int(count[1]) - builder.lines + self._lines_passed_on}"
        return line

    def _claim_report(self, line: str, prefix: str) -> None:
        """Takes a line that only pmucheck prints, and starts a report if the start of its own was lost."""
        if self._builder is None or (self._is_ours and line.startswith("# format:")):
            self._start_report().note_damage("the start of the report is missing")
        elif not self._is_ours and lines.shape(prefix) == self._first_prefix:
            self._prefix = self._first_prefix
        self._is_ours = True

    def _start_report(self) -> ReportBuilder:
        self._end_report()
        self._unfold()
        self._boots += 1
        report = Report(self.source, self._boots)
        if self._model_run is not None:
            report.model_lines = self._model_run
        self.reports.append(report)
        self._builder = ReportBuilder(report)
        self._is_ours = False
        self._lines_passed_on = self._checksum_passed_on = 0
        return self._builder

    def _end_report(self) -> None:
        if self._builder is not None:
            self._builder.end()
            if not self._is_ours and self._builder.lines > 1:
                self.reports.pop()
                self._boots -= 1
                self._captured, self._room = [], 0
        self._builder = None
        self._prefix = ""

    def _read_model_line(self, text: str) -> None:
        text = text[:_MAX_MODEL_LINE_BYTES]
        self.model_lines.append(text)
        if text.startswith("start "):
            self._end_report()
            self._model_run = []
        ends_run = text.startswith("end ")
        if self._model_run is not None and (ends_run or len(self._model_run) < _MAX_MODEL_LINES):
            self._model_run.append(text)
        if ends_run:
            self._model_run = None
