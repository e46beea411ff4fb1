"""Sums up many runs as they come, keeping a name for each run and the rest only for each distinct result."""

from __future__ import annotations

import itertools
import statistics
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Iterable

from .answers import AnswerTally
from .capabilities import State, capabilities
from .gate import FINDING_STATUSES, Run, worst_of
from .measurements import cost_of
from .pools import Pool, Pools
from .report import MODEL_NOTICE, Result, Verdict

MOST_SIDE_BY_SIDE = 3
_ENDINGS = {"fail": "failed", "error": "reached no result"}


@dataclass(eq=False)
class Finding:
    """One check with one status, on any number of runs."""

    status: str
    title: str
    example: Result
    example_label: str
    reason_accepted: str | None
    labels: list[str] = field(default_factory=list)


@dataclass
class Group:
    """Runs with the same processor, PMU, outcomes and messages. Their measurements and hosts may differ."""

    verdict: Verdict
    tally: str
    partial: bool
    cpu: str
    model_label: str
    has_caveats: bool
    pool: Pool | None
    remarks: tuple[str, ...]  # what is wrong with the log, and what the gates say
    findings: tuple[tuple[Finding, str], ...]  # each with its message here, worst first
    labels: list[str] = field(default_factory=list)
    header: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    @property
    def standing(self) -> list[str]:
        """Its pool, and what limits the worth of its result."""
        return list(filter(None, [f"pool {self.pool.number}" if self.pool else "no pool", self.model_label,
                                  "no checksum" * self.has_caveats]))

    @property
    def causes(self) -> list[str]:
        """Why the verdict is not PASS."""
        if self.verdict is Verdict.PASS:
            return []
        failed = [f"{finding.title} {_ENDINGS[finding.status]}"
                  for finding, _ in self.findings if finding.status in _ENDINGS]
        if self.verdict is Verdict.NO_PMU:
            failed = ["No PMU is offered"]
        return [*(remark.rstrip(".") for remark in self.remarks), *failed]


@dataclass
class CostRange:
    """The medians of one cost, in cycles."""

    medians: list[int] = field(default_factory=list)
    highest: int = -1
    slowest: str = ""

    @property
    def figures(self) -> tuple[int, int, int]:
        return min(self.medians), statistics.median_low(self.medians), self.highest


class Fleet:
    def __init__(self) -> None:
        self.verdicts: Counter[Verdict] = Counter()
        self.partial = 0
        self.notices: Counter[str] = Counter()
        self.pools = Pools()
        self.answers = AnswerTally()
        self.tools: dict[str, Counter[State]] = defaultdict(Counter)
        self.checks: dict[str, Counter[str]] = defaultdict(Counter)  # runs, by status
        self.costs: dict[str, CostRange] = defaultdict(CostRange)
        self._findings: dict[tuple[str, str], Finding] = {}
        self._groups: dict[object, Group] = {}

    @property
    def size(self) -> int:
        return sum(self.verdicts.values())

    @property
    def verdict(self) -> Verdict:
        return worst_of(self.verdicts)

    @property
    def description(self) -> str:
        return f"{self.verdict}{' (partial)' * bool(self.partial)}"

    @property
    def groups(self) -> list[Group]:
        """The worst first, and of those the largest."""
        return sorted(self._groups.values(), key=lambda group: (
            -group.verdict.severity, -len(group.labels), -len(group.causes), group.labels[0]))

    @property
    def findings(self) -> list[Finding]:
        return sorted(self._findings.values(),
                      key=lambda finding: (FINDING_STATUSES.index(finding.status), -len(finding.labels)))

    def add(self, run: Run) -> None:
        report = run.report
        self.verdicts[run.verdict] += 1
        self.partial += bool(report.partial)
        self.notices.update([MODEL_NOTICE] * report.is_model + report.caveats)
        self.answers.add(report, run.label)
        for row in capabilities(report):
            self.tools[row.title][row.state] += 1
        for result in report.results:
            self.checks[result.name][run.status_of(result)] += 1
            self._add_cost(run, result)
        group = self._group_of(run)
        group.labels.append(run.label)
        for key, value in [*report.header.items(), *(("warning", text) for text in report.warnings)]:
            if key not in ("format", "census", "label"):
                shown = value.partition("T")[0] if key == "date" else value
                group.header[sys.intern(key)][sys.intern(shown)] += 1

    def _add_cost(self, run: Run, result: Result) -> None:
        cost = cost_of(result)
        if cost is None or run.report.damage:
            return
        # The model makes its costs up, so they must not be mixed with a machine's.
        known = self.costs[result.name + " (made up by the reference model)" * run.report.is_model]
        known.medians.append(cost.median)
        if cost.median > known.highest:
            known.highest, known.slowest = cost.median, run.label

    def _finding_of(self, run: Run, result: Result) -> tuple[Finding, str]:
        key = run.status_of(result), run.report.title_of(result)
        if key not in self._findings:
            self._findings[key] = Finding(*key, result, run.label, run.reason_accepted(result))
        self._findings[key].labels.append(run.label)
        return self._findings[key], sys.intern(result.message)

    def _group_of(self, run: Run) -> Group:
        report = run.report
        traits = (run.verdict, run.tally, bool(report.partial), report.header.get("cpu", "unknown CPU"),
                  report.model_label, bool(report.caveats), self.pools.add(run),
                  (*report.problems, *run.notes),
                  tuple(self._finding_of(run, result) for result in run.findings))
        outcomes = hash(tuple((result.name, result.outcome) for result in report.results))
        return self._groups.setdefault((traits, outcomes), Group(*traits))


def gather(runs: Iterable[Run]) -> list[Run] | Fleet:
    """The runs themselves if they are few enough to be shown in full."""
    rest = iter(runs)
    first = list(itertools.islice(rest, MOST_SIDE_BY_SIDE + 1))
    if len(first) <= MOST_SIDE_BY_SIDE:
        return first
    fleet = Fleet()
    for run in itertools.chain(first, rest):
        fleet.add(run)
    return fleet


def worst_first(counts: Counter[Verdict] | Counter[State]) -> list[tuple[str, int]]:
    return [(word.value, count) for word, count in sorted(counts.items(), key=lambda item: -item[0].severity)]
