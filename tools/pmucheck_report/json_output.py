"""JSON for other programs. docs/report.schema.json describes it."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Iterable, Iterator

from .answers import answers
from .capabilities import capabilities
from .gate import Run, worst_of
from .report import Result, Verdict
from .spool import spooled

SCHEMA_VERSION = 1


def render_json(runs: Iterable[Run]) -> str:
    return "".join(json_parts(runs))


def json_parts(runs: Iterable[Run]) -> Iterator[str]:
    """The document, made of one run at a time."""
    seen: set[tuple[Verdict, bool]] = set()

    def body() -> Iterator[str]:
        for run in runs:
            yield "," * bool(seen) + ("\n" + json.dumps(_run(run), indent=2)).replace("\n", "\n    ")
            seen.add((run.verdict, bool(run.report.partial)))

    def head() -> str:
        totals = {"schema": SCHEMA_VERSION, "verdict": worst_of(verdict for verdict, _ in seen),
                  "partial": any(partial for _, partial in seen), "runs": []}
        return json.dumps(totals, indent=2).removesuffix("]\n}")

    return spooled(head, body(), "\n  ]\n}\n")


def _run(run: Run) -> dict[str, object]:
    report = run.report
    return {
        "label": run.label,
        "source": report.source,
        "boot": report.boot,
        "verdict": run.verdict,
        "stated_verdict": report.stated_verdict,
        "partial": report.partial or None,
        "has_checksum": report.has_checksum,
        "reference_model": report.is_model,
        "notice": next(iter(report.notices), None),
        "problems": report.problems,
        "running": report.running,
        "warnings": report.warnings,
        "header": report.header,
        "counts": {outcome.value: count for outcome, count in report.counts.items()},
        "capabilities": {row.key: {"state": row.state, "why": row.why} for row in capabilities(report)},
        "answers": [asdict(answer) for answer in answers(report)],
        "gate": {
            "unmet": run.unmet,
            "now_passing": [known.pattern for known in run.now_passing],
            "not_run": [known.pattern for known in run.not_run],
        },
        "core_types": [asdict(core_type) for core_type in report.core_types],
        "results": [_result(run, result) for result in report.results],
    }


def _result(run: Run, result: Result) -> dict[str, object]:
    return {
        "number": result.number,
        "name": result.name,
        "core_type": result.core_type,
        "outcome": result.outcome,
        "skip_reason": result.reason or None,
        "accepted": run.reason_accepted(result),
        "seen_in": result.seen_in or None,
        "details": result.details,
    }
