"""Reads pmucheck's reports from captured logs, judges them, and writes them in other forms."""

from .baseline import read_baseline
from .files import read_bytes, read_log
from .gate import KnownFailure, Run, judge, parse_required
from .json_output import render_json
from .junit import render_junit
from .page import render_html
from .reader import LogReader
from .report import EXIT_USAGE, MODEL_NOTICE, CoreType, InputError, Outcome, Report, Result, Verdict
from .summary import render_summary
from .text import printable

__all__ = [
    "EXIT_USAGE", "MODEL_NOTICE", "CoreType", "InputError", "KnownFailure", "LogReader", "Outcome", "Report",
    "Result", "Run", "Verdict", "judge", "parse_required", "printable", "read_baseline", "read_bytes",
    "read_log", "render_html", "render_json", "render_junit", "render_summary",
]
