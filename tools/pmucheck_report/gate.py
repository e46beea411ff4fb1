"""Judges a report against a baseline of known failures and a list of required features."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Iterable, Sequence

from .report import (FINDING_OUTCOMES, PROOFS, CoreType, InputError, Outcome, Report, Result, Verdict,
                     describe_counts)
from .text import shortened

KNOWN = "known"  # in place of the outcome of a finding that the baseline accepts
FINDING_STATUSES = (*(outcome.value for outcome in FINDING_OUTCOMES), KNOWN)
GROUPS = ("enum", "msr", "rdpmc", "counter", "pmi", "pebs", "lbr", "bts", "ibs",
          "priv", "state", "virt", "smp", "cost")

MIGRATION = "migration"
SOAK = "counter.soak"

GLOB = re.compile(r"[a-z*?][a-z0-9_.+*?-]*")


@dataclass(frozen=True)
class KnownFailure:
    pattern: str  # a check's name, or a glob
    reason: str


@dataclass
class Run:
    """A report with its judgement: what every output is made from."""

    report: Report
    label: str
    verdict: Verdict
    accepted: dict[int, str] = field(default_factory=dict)  # the baseline's reason, by result number
    now_passing: list[KnownFailure] = field(default_factory=list)
    not_run: list[KnownFailure] = field(default_factory=list)
    unmet: dict[str, str] = field(default_factory=dict)  # why, by required feature
    refused: list[Result] = field(default_factory=list)  # the advisories that --strict counts as failures

    def reason_accepted(self, result: Result) -> str | None:
        return self.accepted.get(result.number)

    def status_of(self, result: Result) -> str:
        return KNOWN if result.number in self.accepted else result.outcome.value

    @property
    def findings(self) -> list[Result]:
        """The report's findings, with the accepted ones last."""
        return sorted(self.report.findings, key=lambda result: result.number in self.accepted)

    @property
    def tally(self) -> str:
        parts = [describe_counts(self.report.counts)]
        if self.accepted:
            parts.append(f"{len(self.accepted)} accepted by the baseline")
        if self.report.partial:
            parts.append(f"partial: {shortened(self.report.partial, 60)}")
        return "; ".join(parts)

    @property
    def notes(self) -> list[str]:
        """What the gates have to say, in sentences."""
        return [
            *(f"Required feature {feature} is missing: {why}" for feature, why in self.unmet.items()),
            *(f"The advisory {self.report.title_of(result)} is a failure under --strict."
              for result in self.refused),
            *(f"{known.pattern} now passes; remove it from the baseline." for known in self.now_passing),
            *(f"{known.pattern} is in the baseline, but no such check ran." for known in self.not_run),
        ]


def parse_required(text: str) -> list[str]:
    """Reads the argument of --require: a list of groups, names, leading parts of names, or globs."""
    features = text.replace(",", " ").lower().split()
    if not features:
        raise InputError("--require names no feature")
    for feature in features:
        if feature == MIGRATION:
            continue
        group = feature.partition(".")[0]
        if not GLOB.fullmatch(feature) or not any(fnmatchcase(known, group) for known in GROUPS):
            raise InputError(f"--require: no feature is called {feature}; give {MIGRATION}, a check's name "
                             f"or one of the groups {', '.join(GROUPS)}")
    return features


def judge(report: Report, baseline: Sequence[KnownFailure] = (), required: Sequence[str] = (),
          label: str | None = None, strict: bool = False) -> Run:
    run = Run(report, label or report.source, report.verdict)
    for known in baseline:
        _apply_known_failure(run, known)
    for feature in required:
        why = _why_no_migration(report) if feature == MIGRATION else _why_unmet(report, feature)
        if why:
            run.unmet[feature] = why
    if strict and report.stated_verdict is not Verdict.NO_PMU:
        run.refused = [result for result in report.results if run.status_of(result) == Outcome.ADVISORY]
    run.verdict = _gated_verdict(run)
    return run


def _apply_known_failure(run: Run, known: KnownFailure) -> None:
    ran = [result for result in run.report.results
           if result.outcome is not Outcome.SKIP and fnmatchcase(result.name, known.pattern)]
    findings = [result for result in ran if result.outcome in FINDING_OUTCOMES]
    for result in findings:
        run.accepted.setdefault(result.number, known.reason)
    if not findings:
        (run.now_passing if ran else run.not_run).append(known)


def _why_no_migration(report: Report) -> str | None:
    """A guest cannot see a migration, only the pause that comes with one."""
    soak = next((result for result in report.results if result.name == SOAK), None)
    if soak is None:
        return f"{SOAK} did not run"
    if soak.outcome is Outcome.SKIP:
        return f"{SOAK} was skipped ({soak.reason})"
    if "pauses" not in soak.details:
        return f"{SOAK} does not say whether the machine paused"
    return None if soak.details["pauses"] else f"{SOAK} saw no pause"


def _why_unmet(report: Report, feature: str) -> str | None:
    for core_type in report.tested_core_types or [CoreType("")]:
        matching = [result for name, result in report.results_on(core_type).items()
                    if fnmatchcase(name, feature) or fnmatchcase(name, feature + ".*")]
        if not matching:
            return "the report holds none of its checks"
        proofs = [result for result in matching if result.name == PROOFS.get(feature)]
        skipped = [result for result in proofs or matching if result.outcome is Outcome.SKIP]
        # No CPU has every part of a group, so it is enough that one of its checks ran.
        if skipped and not (feature in GROUPS and not proofs and len(skipped) < len(matching)):
            return f"{report.title_of(skipped[0])} was skipped ({skipped[0].reason})"
    return None


def _gated_verdict(run: Run) -> Verdict:
    report = run.report
    if report.stopped_early or report.bail_out is not None:
        return Verdict.INCOMPLETE
    if (run.unmet or run.refused) and not report.damage:
        return Verdict.FAIL
    if not run.accepted or report.stated_verdict is Verdict.NO_PMU:
        return report.verdict
    remaining = {result.outcome for result in report.results if result.number not in run.accepted}
    if Outcome.FAIL in remaining:
        return Verdict.FAIL
    return Verdict.INCOMPLETE if Outcome.ERROR in remaining or report.damage else Verdict.PASS


def worst_of(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=lambda verdict: verdict.severity, default=Verdict.INCOMPLETE)


def worst_verdict(runs: Sequence[Run]) -> Verdict:
    return worst_of(run.verdict for run in runs)


def describe_worst(runs: Sequence[Run]) -> str:
    return f"{worst_verdict(runs)}{' (partial)' * any(run.report.partial for run in runs)}"
