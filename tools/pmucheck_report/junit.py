"""JUnit XML, with one suite for each run."""

from __future__ import annotations

import xml.etree.ElementTree as ET
from typing import Iterable, Iterator, Sequence

from .gate import Run
from .report import Outcome, Result, Verdict
from .spool import spooled
from .text import printable

_COUNTED_ELEMENTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(runs: Iterable[Run]) -> str:
    return "".join(junit_parts(runs))


def junit_parts(runs: Iterable[Run]) -> Iterator[str]:
    """The document, made of one run at a time."""
    totals = dict.fromkeys(_COUNTED_ELEMENTS, 0)

    def body() -> Iterator[str]:
        for suite in map(_suite, runs):
            for attribute, tag in _COUNTED_ELEMENTS.items():
                count = len(suite.findall(f".//{tag}"))
                suite.set(attribute, str(count))
                totals[attribute] += count
            ET.indent(suite, level=1)
            yield f"  {ET.tostring(suite, encoding='unicode')}\n"

    def head() -> str:
        counts = " ".join(f'{attribute}="{count}"' for attribute, count in totals.items())
        return f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="pmucheck" {counts}>\n'

    return spooled(head, body(), "</testsuites>\n")


def _add(parent: ET.Element, tag: str, lines: Sequence[str] = (), **attributes: str) -> ET.Element:
    element = ET.SubElement(parent, tag, {key: printable(value) for key, value in attributes.items()})
    element.text = "\n".join(map(printable, lines)) or None
    return element


def _suite(run: Run) -> ET.Element:
    report = run.report
    notices = report.notices + ([f"partial: {report.partial}"] if report.partial else [])
    title = " ".join([run.label, *(f"({notice})" for notice in notices)])
    suite = ET.Element("testsuite", name=printable(title))
    properties = _add(suite, "properties")
    for name, value in {**report.header, "verdict": run.verdict.value}.items():
        _add(properties, "property", name=name, value=value)
    for result in report.results:
        _add_result(suite, run, result)
    for feature, why in run.unmet.items():
        _add(_add_case(suite, f"require.{feature}"), "failure", [why], message=why)
    _add_verdict(suite, run)
    output = notices + report.caveats + run.notes + [f"Warning: {warning}" for warning in report.warnings]
    if output:
        _add(suite, "system-out", output)
    return suite


def _add_case(suite: ET.Element, name: str) -> ET.Element:
    return _add(suite, "testcase", classname="pmucheck." + name.partition(".")[0], name=name)


def _add_result(suite: ET.Element, run: Run, result: Result) -> None:
    case = _add_case(suite, run.report.title_of(result))
    details = [f"{key}: {value}" for key, value in result.details.items()]
    reason = run.reason_accepted(result)
    if reason is not None:
        _add(case, "skipped", message=f"known {result.outcome}: {reason}")
    elif result.outcome is Outcome.SKIP:
        _add(case, "skipped", message=result.reason)
    elif result.outcome is Outcome.ADVISORY and result not in run.refused:
        details.insert(0, "advisory")
    elif result.outcome is not Outcome.PASS:
        _add(case, "error" if result.outcome is Outcome.ERROR else "failure", details, message=result.message)
        return
    if details:
        _add(case, "system-out", details)


def _add_verdict(suite: ET.Element, run: Run) -> None:
    """Adds a case for whatever the verdict says and no result shows."""
    problems = run.report.problems
    if run.verdict is Verdict.INCOMPLETE and not problems and suite.find("*/error") is None:
        problems = ["No check reached a result."]
    if problems:
        case = _add_case(suite, run.report.running or "report.complete")
        _add(case, "error", problems, message=problems[0])
    elif run.verdict is Verdict.NO_PMU:
        _add(_add_case(suite, "report.pmu"), "skipped", message="NO-PMU: the subject offers no PMU")
