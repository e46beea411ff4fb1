"""A fleet in a screen or two of text. Each list is cut short; the page has them whole."""

from __future__ import annotations

from typing import Iterable, Sequence

from .capabilities import State
from .fleet import Fleet, Group, worst_first
from .pools import Pool
from .text import WIDTH, counted, highlight, join_sections, paragraph, printable, shortened

_MOST_GROUPS = 10
_MOST_FINDINGS = 8
_MOST_POOLS = 6
_INDENT = " " * 21


def render_fleet_summary(fleet: Fleet, colour: bool) -> str:
    pools = fleet.pools.ranked()
    totals = _counts(worst_first(fleet.verdicts)) + f"; {fleet.partial} partial" * bool(fleet.partial)
    notices = [line for notice, count in fleet.notices.items()
               for line in paragraph("", f"{count} of {fleet.size}: {notice}")]
    return join_sections([
        [f"{fleet.size} runs: {totals}"],
        _hosts(fleet.groups, colour),
        _findings(fleet, colour),
        _pools(pools, fleet.pools.unplaced),
        _answers(fleet),
        _capabilities(fleet),
        notices + highlight([f"Worst verdict: {fleet.description}"], fleet.verdict, colour),
    ])


def _counts(counts: Iterable[tuple[str, int]]) -> str:
    return ", ".join(f"{count} {word}" for word, count in counts)


def _line(lead: str, items: Sequence[str], separator: str = ", ") -> str:
    """As many of the items as fit on one line."""
    room = WIDTH - len(lead)
    for count in range(min(len(items), room), 0, -1):
        rest = f" and {len(items) - count} more" * (count < len(items))
        text = printable(separator.join(items[:count]))
        if len(text + rest) <= room or count == 1:
            return lead + shortened(text, max(room - len(rest), 20)) + rest
    return lead.rstrip()


def _rest(count: int, one: str, more: str = "") -> list[str]:
    line = f"  and {counted(count, 'more ' + one)}{more}; `pmucheck-report html` lists all"
    return [line] if count > 0 else []


def _hosts(groups: Sequence[Group], colour: bool) -> list[str]:
    lines = ["Hosts, worst first; identical results share a row"]
    for group in groups[:_MOST_GROUPS]:
        lead = f"  {group.verdict.value:11}{len(group.labels):6}  " + "(partial) " * group.partial
        lines += highlight([_line(lead, group.labels)], group.verdict, colour)
        lines.append(_line(f"{_INDENT}{', '.join(group.standing)}: ", group.causes or [group.cpu]))
    hidden = groups[_MOST_GROUPS:]
    runs = sum(len(group.labels) for group in hidden)
    return lines + _rest(len(hidden), "row", f" with {counted(runs, 'run')}")


def _findings(fleet: Fleet, colour: bool) -> list[str]:
    findings = fleet.findings
    lines = ["Findings"] if findings else []
    for finding in findings[:_MOST_FINDINGS]:
        word = finding.status.upper()
        text = _line(f"  {word:11}{len(finding.labels):6}  ", [f"{finding.title}: {finding.example.message}"])
        lines += highlight([text], word, colour)
    return lines + _rest(len(findings) - _MOST_FINDINGS, "finding")


def _answers(fleet: Fleet) -> list[str]:
    lines = []
    for question, ((text, labels), *others) in fleet.answers.by_question.items():
        rest = f" ({counted(len(others), 'other answer')})" * bool(others)
        answer = shortened(f"  {len(labels):6}  {printable(text)}", WIDTH - len(rest))
        lines += [_line("  ", [question]), answer + rest]
    return ["Answers, the commonest of each; `pmucheck-report html` has all", *lines] if lines else []


def _capabilities(fleet: Fleet) -> list[str]:
    lines = [f"  {tool:18}{_counts(worst_first(runs))}" for tool, runs in fleet.tools.items()
             if fleet.partial < fleet.size or set(runs) != {State.NOT_TESTED}]
    return ["Capabilities", *lines] if lines else []


def _pools(pools: Sequence[Pool], unplaced: Sequence[str]) -> list[str]:
    lines = ["Pools: hosts that offer the same PMU, so that guests can migrate among them"]
    for pool in pools[:_MOST_POOLS]:
        tally = "; ".join(filter(None, [_counts(worst_first(pool.verdicts)), pool.caveat]))
        lines.append(_line(f"  pool {pool.number:<6}{len(pool.labels):6}  ", [f"{pool.offer} ({tally})"]))
        lines.append(_line(_INDENT, pool.labels))
        if pool.nearest:
            lines.append(_line(f"{_INDENT}from pool {pool.nearest.number}: ", pool.differences, "; "))
    lines += _rest(len(pools) - _MOST_POOLS, "pool")
    if unplaced:
        lines.append(_line(f"  {'no pool':11}{len(unplaced):6}  damaged or cut short: ", unplaced))
    return lines
