"""Compares two runs: their results, the features they offer, and their costs."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from .capabilities import State, capabilities
from .features import Differences, compare_pmus, name_pair, pair_core_types, union
from .gate import Run
from .measurements import cost_of, describe_overhead
from .report import FINDING_OUTCOMES, CoreType, Outcome, Report, Result, Value, Verdict
from .text import counted, highlight, join_sections, paragraph

# Timings differ from boot to boot, so a cost has moved only when it is past both of these.
COST_RATIO = 1.25
COST_CYCLES = 20
# Likewise for a figure drawn from samples, unless it was or is zero.
SAMPLED_RATIO = 2
SAMPLED_MARGIN = 2

_BADNESS = {Outcome.PASS: 0, Outcome.SKIP: 0, Outcome.ADVISORY: 1, Outcome.ERROR: 2, Outcome.FAIL: 2}
_FINDING_KEYS = ("message", "expected", "observed", "findings")
# Details that explain a result, or that differ from run to run. Any other text is something measured.
_NOT_ANSWERS = re.compile(r"message|expected|observed|rule|impact|also-.*|cpus|access|sequence|.*registers"
                          r"|.*histogram|trace.*|no-script|errat.*")
_EXACT_ANSWERS = re.compile(r"core-types|depth|entries|kib-shown-for-.*")
_SAMPLED_ANSWERS = re.compile(r"(?:skid|distance)-median|ring0-percent|late-records|frame-returned"
                              r"|entries-lost-.*|records-in-.*")
_SKIPPED_BY_OPTION = re.compile(r"\b(?:counting|soak|hazards|lock-vmx)=")
_NUMBER = re.compile(r"\b(?:0x[0-9a-f]+|\d+)\b")


@dataclass
class Comparison:
    """Each list holds one line for each difference."""

    old: Run
    new: Run
    same_pmu: bool = False  # whether any difference in features is a failure
    pmu: Differences | None = None  # None: one of the logs does not tell
    regressions: list[str] = field(default_factory=list)
    fixes: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)  # the same outcome, for another reason
    other_results: list[str] = field(default_factory=list)
    answers: list[str] = field(default_factory=list)
    costs: list[str] = field(default_factory=list)
    left_out: set[str] = field(default_factory=set)  # checks that the options of one run kept from running

    @property
    def verdict(self) -> Verdict:
        reports = (self.old.report, self.new.report)
        if self.regressions:
            return Verdict.FAIL
        if self.pmu is None or any(report.problems or not report.results for report in reports):
            return Verdict.INCOMPLETE
        if self.pmu.vanished or self.new.unmet or (self.same_pmu and self.pmu.lines):
            return Verdict.FAIL
        if self.new.verdict in (Verdict.NO_PMU, Verdict.INCOMPLETE):
            return self.new.verdict
        return Verdict.PASS


def compare(old: Run, new: Run, same_pmu: bool = False) -> Comparison:
    comparison = Comparison(old, new, same_pmu)
    if old.report.describes_pmu and new.report.describes_pmu:
        comparison.pmu = compare_pmus(old.report.core_types, new.report.core_types)
    _compare_checks(comparison)
    return comparison


def _results_on(report: Report, core_type: CoreType | None) -> dict[str, Result]:
    return report.results_on(core_type) if core_type else {}


def _compare_checks(comparison: Comparison) -> None:
    """A change that every core type shares is told once."""
    reports = comparison.old.report, comparison.new.report
    sides = [(name_pair(*pair), _results_on(reports[0], pair[0]), _results_on(reports[1], pair[1]))
             for pair in pair_core_types(reports[0].core_types, reports[1].core_types)]
    for name in dict.fromkeys(name for _, old, new in sides for name in [*new, *old]):
        changes = [(f"{name} [{where}]", old.get(name), new.get(name)) for where, old, new in sides]
        _, first_old, first_new = changes[0]
        if all(old is first_old and new is first_new for _, old, new in changes):
            changes = [(name, first_old, first_new)]
        for title, old_result, new_result in changes:
            if old_result or new_result:
                _compare_results(comparison, title, old_result, new_result)


def _was_left_out(report: Report, result: Result | None) -> bool:
    if result is None:
        return bool(report.partial.replace("counting=off", "").strip())
    if result.reason.startswith("needs a second"):
        return "cpus=" in report.header.get("options", "")
    return _SKIPPED_BY_OPTION.search(result.reason) is not None


def _compare_results(comparison: Comparison, title: str, old: Result | None, new: Result | None) -> None:
    if (old is None and comparison.old.report.problems) or (new is None and comparison.new.report.problems):
        return  # a broken log may simply have lost it
    if old and new and old.outcome is new.outcome:
        _compare_findings(comparison, title, old, new)
        _compare_answers(comparison, title, old, new)
        _compare_costs(comparison, title, old, new)
        return
    was, now = (result.outcome if result else Outcome.SKIP for result in (old, new))
    if _was_left_out(comparison.new.report, new) or (
            _was_left_out(comparison.old.report, old) and now not in FINDING_OUTCOMES):
        comparison.left_out.add(title.partition(" ")[0])
        return
    line = f"{title}: {old.outcome if old else 'not run'} -> {new.outcome if new else 'not run'}"
    if new and new.message:
        line += f" ({new.message})"
    accepted = comparison.new.reason_accepted(new) if new else None
    if accepted is not None:
        comparison.other_results.append(f"{line}; accepted: {accepted}")
    elif was is Outcome.PASS or _BADNESS[now] > _BADNESS[was]:
        comparison.regressions.append(line)
    elif now is not Outcome.SKIP and _BADNESS[now] < _BADNESS[was]:
        comparison.fixes.append(line)
    else:
        comparison.other_results.append(line)


def _compare_findings(comparison: Comparison, title: str, old: Result, new: Result) -> None:
    """A failure that has spread, or that is now about something else, hides a new defect."""
    before, after = (dict(result.details, findings=result.integer("findings") or 1) for result in (old, new))
    changes = [f"{key}: {before.get(key, 'none')} -> {after.get(key, 'none')}"
               for key in _FINDING_KEYS if before.get(key) != after.get(key)]
    if new.outcome not in FINDING_OUTCOMES or not changes:
        return
    growth = (new.integer("findings") or 1) - (old.integer("findings") or 1)
    is_other = _NUMBER.sub("", old.message) != _NUMBER.sub("", new.message)
    # Another release may have reworded the message, or added cases.
    same_release = comparison.old.report.header.get("version") == comparison.new.report.header.get("version")
    is_worse = (new.outcome is Outcome.FAIL and same_release and comparison.new.reason_accepted(new) is None
                and (growth > 0 or (growth == 0 and is_other)))
    line = f"{title}: {new.outcome} in both, but {'; '.join(changes)}"
    (comparison.regressions if is_worse else comparison.findings).append(line)


def _is_another_answer(key: str, old: Value, new: Value) -> bool:
    if _SAMPLED_ANSWERS.fullmatch(key) and isinstance(old, int) and isinstance(new, int):
        return bool(old) != bool(new) or max(old, new) > min(old, new) * SAMPLED_RATIO + SAMPLED_MARGIN
    is_text = isinstance(old, str) and isinstance(new, str)
    return old != new and bool(not _NOT_ANSWERS.fullmatch(key) if is_text else _EXACT_ANSWERS.fullmatch(key))


def _compare_answers(comparison: Comparison, title: str, old: Result, new: Result) -> None:
    for key in union(old.details, new.details):
        was, now = (result.details.get(key, "not given") for result in (old, new))
        if _is_another_answer(key, was, now):
            comparison.answers.append(f"{title}, {key}: {was} -> {now}")


def _has_moved(old: int, new: int) -> bool:
    return abs(new - old) > COST_CYCLES and max(old, new) > min(old, new) * COST_RATIO


def _compare_costs(comparison: Comparison, title: str, old: Result, new: Result) -> None:
    old_overhead, new_overhead = old.integer("overhead-ppm"), new.integer("overhead-ppm")
    before, after = cost_of(old), cost_of(new)
    if old_overhead is not None and new_overhead is not None:
        if _has_moved(old_overhead, new_overhead):
            shares = map(describe_overhead, (old_overhead, new_overhead))
            comparison.costs.append(f"{title}: {' -> '.join(shares)}")
    elif before and after and (_has_moved(before.median, after.median) or before.access != after.access):
        line = f"{title}: {before.median:,} -> {after.median:,} cycles"
        if before.median > 0:
            line += f" ({after.median / before.median:.2f}x)"
        if before.access != after.access:
            line += f", {before.access} -> {after.access}"
        comparison.costs.append(line)


def render_diff(comparison: Comparison, colour: bool = False) -> str:
    old, new = comparison.old, comparison.new
    pmu = comparison.pmu or Differences()
    lists = {
        "Both": [f"{key}: {value}" for key, value in old.report.context.items()
                 if new.report.header.get(key) == value],
        "Subject": _subject_changes(old.report, new.report),
        "Regressions": comparison.regressions,
        "Fixes": comparison.fixes,
        "Findings that changed": comparison.findings,
        "Other results that changed": comparison.other_results,
        "Answers that changed": comparison.answers,
        "Features that vanished or shrank": pmu.vanished,
        "Features that appeared or grew": pmu.appeared,
        "Other differences in the PMU": pmu.changed,
        "Capabilities": [f"{before.title}: {before.state} -> {after.state}"
                         for before, after in zip(capabilities(old.report), capabilities(new.report))
                         if before.state is not after.state
                         and not (comparison.left_out and State.NOT_TESTED in (before.state, after.state))],
        "Costs that moved": comparison.costs,
    }
    sections = [_introduce("Old", old) + _introduce("New", new)]
    sections += [[title, *(line for item in items for line in paragraph("  - ", item))]
                 for title, items in lists.items() if items]
    return join_sections([*sections, _conclude(comparison, colour)])


def _introduce(side: str, run: Run) -> list[str]:
    remarks = run.report.problems + run.report.caveats + run.report.notices
    lines = paragraph(f"{side}: ", f"{run.label}: {run.verdict} ({run.tally})")
    return lines + [line for remark in remarks for line in paragraph("     ", remark)]


def _subject_changes(old: Report, new: Report) -> list[str]:
    lines = []
    for key in union(old.header, new.header) if old.core_types and new.core_types else []:
        was, now = old.header.get(key, "not given"), new.header.get(key, "not given")
        if key == "host-kvm" and was != now:  # many words, of which one or two differ
            was, now = (" ".join(word for word in one.split() if word not in other.split()) or "none"
                        for one, other in ((was, now), (now, was)))
        if was != now:
            lines.append(f"{key}: {was} -> {now}")
    return lines


def _conclude(comparison: Comparison, colour: bool) -> list[str]:
    sentences = comparison.new.notes
    if comparison.left_out:
        sentences.append(f"Not compared: {counted(len(comparison.left_out), 'check')} that the options of "
                         "one run left out.")
    if comparison.pmu is None:
        sentences.append("The PMUs are not compared: a log is damaged, or stops before it has described one.")
    elif comparison.pmu.lines:
        sentences.append("The two do not offer the same PMU.")
    elif not (comparison.old.report.problems or comparison.new.report.problems):
        sentences.append("The two offer the same PMU.")
    tally = ", ".join([
        counted(len(comparison.regressions), "regression"),
        counted(len(comparison.fixes), "fix", "fixes"),
        counted(len(comparison.pmu.lines) if comparison.pmu else 0, "feature difference"),
        f"{counted(len(comparison.costs), 'cost')} moved",
    ])
    if comparison.findings or comparison.answers:
        tally += f", {counted(len(comparison.findings) + len(comparison.answers), 'other change')}"
    if comparison.old.report.partial or comparison.new.report.partial:
        tally += "; partial"
    lines = [line for sentence in sentences for line in paragraph("", sentence)]
    return lines + highlight([f"Verdict: {comparison.verdict} ({tally})"], comparison.verdict, colour)
