"""The command line of pmucheck-report."""

from __future__ import annotations

import argparse
import functools
import io
import os
import re
import signal
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Iterable, Iterator, Sequence

from . import repro
from .baseline import read_baseline
from .diff import compare, render_diff
from .files import MAX_LOG_BYTES, STANDARD_INPUT
from .gate import Run, judge, parse_required, worst_of
from .json_output import json_parts
from .junit import junit_parts
from .page import render_html
from .report import EXIT_USAGE, InputError, Verdict
from .selection import ALL_BOOTS, LAST_BOOT, default_labels, load_runs, warn
from .summary import render_summary

_VERBS = {
    "summary": "the findings, the costs, which tools can work, and the verdict",
    "junit": "JUnit XML for a CI system",
    "json": "everything in the report, as JSON",
    "html": "one self-contained page, with a few runs side by side or an overview of a fleet",
    "diff": "regressions, fixes, and changes in features and costs between two runs",
    "repro": "one finding with the steps that reproduce it, as text for a mailing list",
}
_EPILOGUE = (f"A log may be a raw capture of up to {MAX_LOG_BYTES >> 20} MiB, or a folder from --out; "
             "- is standard input. "
             "Exit codes: 0 PASS, 1 FAIL, 2 bad usage or input, 3 INCOMPLETE, 77 NO-PMU.")
_REPRO_EPILOGUE = "Exit codes: 0 written, 2 bad usage or input, 3 no script can reproduce it (with --script)."


def _version() -> str:
    try:
        return (Path(__file__).resolve().parents[2] / "VERSION").read_text("ascii").strip()
    except OSError:
        return "of unknown version"


def _boot(text: str) -> str:
    if not re.fullmatch(rf"{ALL_BOOTS}|{LAST_BOOT}|[1-9][0-9]*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1, '{LAST_BOOT}' or '{ALL_BOOTS}'")
    return text


def _default_boot(verb: str) -> str:
    return LAST_BOOT if verb == "diff" else ALL_BOOTS


def _add_repro_arguments(verb: argparse.ArgumentParser) -> None:
    verb.add_argument("log", metavar="LOG", help="a report, a capture that holds one, or a folder from --out")
    verb.add_argument("check", metavar="CHECK", help="the name of a check that has a finding there")
    verb.add_argument("--script", action="store_true", help="only the steps, for run.sh --script")
    verb.add_argument("--boot", metavar="N", type=_boot, default=LAST_BOOT,
                      help=f"which boot to read: a number or {LAST_BOOT} (the default)")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pmucheck-report", epilog=_EPILOGUE, allow_abbrev=False,
                                     description="Reads pmucheck's logs and writes to standard output.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {_version()}")
    verbs = parser.add_subparsers(dest="verb", metavar="VERB", required=True)
    for name, purpose in _VERBS.items():
        verb = verbs.add_parser(name, help=purpose, description=f"Writes {purpose}.", allow_abbrev=False,
                                epilog=_REPRO_EPILOGUE if name == "repro" else _EPILOGUE)
        if name == "repro":
            _add_repro_arguments(verb)
            continue
        if name == "diff":
            verb.add_argument("logs", metavar="OLD", action="append", help="the log to compare against")
            verb.add_argument("logs", metavar="NEW", action="append", help="the log to judge")
            verb.add_argument("--same-pmu", action="store_true",
                              help="fail on any difference in features, as before migrating guests")
        else:
            verb.add_argument("logs", metavar="LOG", nargs="+", help="a report, or a capture that holds one")
        verb.add_argument("--baseline", metavar="FILE", action="append", default=[],
                          help="accept the known failures in FILE: on each line a name or glob, then why")
        verb.add_argument("--require", metavar="LIST", action="append", default=[],
                          help="fail if one of these groups or checks was skipped, for example pebs,lbr")
        if name != "diff":
            verb.add_argument("--strict", action="store_true", help="fail on an advisory too")
        verb.add_argument("--label", metavar="NAME", action="append", default=[],
                          help="what to call a log; give it once for each, in the same order")
        verb.add_argument("--boot", metavar="N", type=_boot, action="append", default=[],
                          help=f"which boot to read: a number, last or all (default: {_default_boot(name)}); "
                               "give it once, or once for each log")
    return parser


def _load(arguments: argparse.Namespace) -> Iterator[Run]:
    """One log at a time, so that a fleet need not fit in memory."""
    labels = arguments.label or default_labels(arguments.logs)
    boots = arguments.boot or [_default_boot(arguments.verb)]
    if len(boots) == 1:
        boots = boots * len(arguments.logs)
    for flag, values in (("--label", labels), ("--boot", boots)):
        if len(values) != len(arguments.logs):
            raise InputError(f"give {flag} once for each log, not {len(values)} for {len(arguments.logs)}")
    if arguments.logs.count(STANDARD_INPUT) > 1:
        raise InputError("standard input can be read only once")
    if arguments.verb == "diff" and ALL_BOOTS in boots:
        raise InputError(f"diff compares one boot of each log: give --boot a number or {LAST_BOOT}")
    baseline = [known for path in arguments.baseline for known in read_baseline(path)]
    required = [feature for text in arguments.require for feature in parse_required(text)]
    gated = functools.partial(judge, baseline=baseline, required=required,
                              strict=getattr(arguments, "strict", False))
    for path, label, boot in zip(arguments.logs, labels, boots):
        yield from load_runs(path, label, boot, gated, bool(arguments.label))


def _noting_verdicts(runs: Iterable[Run], verdicts: set[Verdict]) -> Iterator[Run]:
    for run in runs:
        verdicts.add(run.verdict)
        yield run


def _repro(arguments: argparse.Namespace) -> int:
    if arguments.boot == ALL_BOOTS:
        raise InputError(f"repro reads one boot: give --boot a number or {LAST_BOOT}")
    run, = load_runs(arguments.log, "", arguments.boot, judge, True)
    finding = repro.find_finding(run.report, arguments.check)
    try:
        text = (repro.render_script if arguments.script else repro.render_text)(run.report, finding)
    except repro.NoScript as why:
        warn(why)
        return Verdict.INCOMPLETE.exit_code
    _write([text], "ascii")
    return 0


def _carry_out(arguments: argparse.Namespace) -> int:
    if arguments.verb == "repro":
        return _repro(arguments)
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    verdicts: set[Verdict] = set()
    runs = _noting_verdicts(_load(arguments), verdicts)
    if arguments.verb == "diff":
        old, new = runs
        comparison = compare(old, new, arguments.same_pmu)
        _write([render_diff(comparison, colour)], sys.stdout.encoding)
        return comparison.verdict.exit_code
    if arguments.verb == "summary":
        _write([render_summary(runs, colour)], sys.stdout.encoding)
    elif arguments.verb == "html":
        _write([render_html(runs)])
    else:
        _write(json_parts(runs) if arguments.verb == "json" else junit_parts(runs))
    return worst_of(verdicts).exit_code


def _write(parts: Iterable[str], encoding: str = "utf-8") -> None:
    try:
        with open(sys.stdout.fileno(), "w", encoding=encoding, errors="backslashreplace",
                  closefd=False) as stream:
            stream.writelines(parts)
    except BrokenPipeError:
        pass  # the reader, such as head, has seen enough; the exit code is still the verdict
    except OSError as error:
        raise InputError(f"cannot write to {os.path.realpath('/dev/stdout')}: {error.strerror}") from error


def _parse(words: Sequence[str]) -> argparse.Namespace:
    """argparse would not say that it could not write the help."""
    if words and words[0] not in _VERBS and os.path.exists(words[0]):
        raise InputError(f"a verb comes first, as in: pmucheck-report summary {words[0]}")
    printed = io.StringIO()
    try:
        with redirect_stdout(printed):
            return _parser().parse_args(words)
    finally:
        _write([printed.getvalue()])


def main(argv: Sequence[str] | None = None) -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        if sys.stdout is None:
            raise InputError("cannot write to standard output: it is closed")
        return _carry_out(_parse(sys.argv[1:] if argv is None else argv))
    except InputError as error:
        warn(error)
        return EXIT_USAGE
