"""Says from the results which tools can work on the subject."""

from __future__ import annotations

from dataclasses import dataclass

from .report import PROOFS, CoreType, Outcome, Report, Result, Verdict, Word
from .text import counted, first_few


class State(Word):
    WORKS = "works"
    NOT_TESTED = "not tested"
    IMPAIRED = "impaired"
    ABSENT = "absent"
    BROKEN = "broken"


@dataclass(frozen=True)
class Capability:
    key: str
    title: str
    state: State
    why: str


@dataclass(frozen=True)
class _Tool:
    key: str
    title: str
    needs: tuple[str, ...]  # checks without which it cannot work
    related: tuple[str, ...]  # starts of the names of checks whose failure can hurt it
    feature: str = "pmu"  # the header line that says "none" where it is absent


_CPU_LOST = "no chosen CPU answers"
_COUNTING = (PROOFS["counter"],)
_SAMPLING = (*_COUNTING, PROOFS["pmi"])
_RINGS = ("priv.filter.", "priv.pmi.")
_PERF_STAT = _Tool("perf-stat", "perf stat", _COUNTING,
                   ("counter.", "rdpmc.", "msr.", "virt.", "priv.filter.", "priv.rdpmc", "smp.answers",
                    "smp.agree", "smp.registers", "smp.counts", "smp.init", "state."))
_PERF_RECORD = _Tool("perf-record", "perf record", _SAMPLING,
                     ("counter.", "pmi.", *_RINGS, "priv.skid.", "smp.pmi", "state."))
_PEBS = _Tool("precise-sampling", "precise sampling", (*_SAMPLING, PROOFS["pebs"]), ("pebs.", "priv.pebs."),
              "pebs")
_IBS = _Tool(_PEBS.key, _PEBS.title, (PROOFS["ibs"],), ("ibs.",))
_BRANCH_STACKS = _Tool("branch-stacks", "branch stacks", (*_SAMPLING, PROOFS["lbr"]),
                       ("lbr.", "priv.lbr", "smp.lbr"), "lbr")
_WATCHDOG = _Tool("nmi-watchdog", "NMI watchdog", _SAMPLING, ("pmi.", "smp.pmi"))
_RR = _Tool("rr", "rr", (*_SAMPLING, "counter.branches.exact"), ("counter.", "pmi.", *_RINGS, "virt."))


def capabilities(report: Report) -> list[Capability]:
    """One row for each tool. Where core types differ, the worst of them counts."""
    core_types = report.core_types or [CoreType("")]
    table = [[_assess(report, core_type, tool) for tool in _tools_for(core_type)] for core_type in core_types]
    rows = []
    for row in zip(*table):
        severities = [capability.state.severity for capability in row]
        place = severities.index(max(severities))
        worst, core_type = row[place], core_types[place]
        if len(set(severities)) > 1:
            worst = Capability(worst.key, worst.title, worst.state, f"on {core_type.name}: {worst.why}")
        rows.append(worst)
    return rows


def _tools_for(core_type: CoreType) -> tuple[_Tool, ...]:
    precise = _IBS if core_type.features.get("pmu", "").startswith("amd") else _PEBS
    return _PERF_STAT, _PERF_RECORD, precise, _BRANCH_STACKS, _WATCHDOG, _RR


def _assess(report: Report, core_type: CoreType, tool: _Tool) -> Capability:
    results = report.results_on(core_type)
    state, why = (_not_offered(report, core_type, tool) or _unproved(report, results, tool)
                  or _quality(results, tool))
    return Capability(tool.key, tool.title, state, why)


def _not_offered(report: Report, core_type: CoreType, tool: _Tool) -> tuple[State, str] | None:
    if report.stated_verdict is Verdict.NO_PMU or core_type.features.get("pmu") == "none":
        return State.ABSENT, "there is no PMU"
    if core_type.features.get(tool.feature) == "none":
        return State.ABSENT, f"{tool.feature.upper()} is not offered"
    if tool is _BRANCH_STACKS and "depth=1" in core_type.features.get(tool.feature, "").split():
        return State.ABSENT, "only the last branch is recorded"
    return None


def _unproved(report: Report, results: dict[str, Result], tool: _Tool) -> tuple[State, str] | None:
    needed = [results[name] for name in tool.needs if name in results]
    for result in needed:
        if result.outcome is Outcome.FAIL:
            return State.BROKEN, f"{result.name} failed"
    for result in needed:
        if result.outcome is Outcome.ERROR:
            return State.NOT_TESTED, f"{result.name} reached no result"
        if result.outcome is Outcome.SKIP:
            return _meaning_of_skip(report, results, result), f"{result.name} was skipped: {result.reason}"
    for name in tool.needs:
        if name not in results:
            return State.NOT_TESTED, f"{name} did not {'finish' if name == report.running else 'run'}"
    return None


def _meaning_of_skip(report: Report, results: dict[str, Result], skipped: Result) -> State:
    """A check is skipped for want of a feature, but also after another went wrong, or on request."""
    name, _, rest = skipped.reason.partition(" ")
    if rest == "failed":
        return State.BROKEN if name in results and results[name].outcome is Outcome.FAIL else State.NOT_TESTED
    if skipped.reason == _CPU_LOST or "counting=off" in report.header.get("options", "").split():
        return State.NOT_TESTED
    return State.ABSENT


def _quality(results: dict[str, Result], tool: _Tool) -> tuple[State, str]:
    related = [result for name, result in results.items()
               if name in tool.needs or name.startswith(tool.related)]
    names = {outcome: [result.name for result in related if result.outcome is outcome] for outcome in Outcome}
    if names[Outcome.FAIL]:
        return State.IMPAIRED, f"{first_few(names[Outcome.FAIL], 1)} failed"
    for name in tool.needs:
        if name in names[Outcome.ADVISORY]:
            return State.IMPAIRED, f"{name} has an advisory"
    why = f"{'with IBS; ' if tool is _IBS else ''}{counted(len(names[Outcome.PASS]), 'check')} passed"
    if names[Outcome.ADVISORY]:
        why += f"; advisory from {first_few(names[Outcome.ADVISORY], 1)}"
    if names[Outcome.ERROR]:
        why += f"; no result from {first_few(names[Outcome.ERROR], 1)}"
    return State.WORKS, why
