"""The page for a fleet: the totals, then a row for each distinct result, worst first."""

from __future__ import annotations

from collections import Counter
from typing import Iterable, Sequence

from .answers_page import answers_section
from .fleet import Finding, Fleet, Group, worst_first
from .gate import FINDING_STATUSES
from .markup import Markup, badge, definitions, join, section, table_row, tag
from .page_parts import check_filter, document, finding_text
from .pools import Pool
from .text import counted, first_few

_FEW = 3
_MOST_VALUES = 8
_STATUS_ORDER = (*FINDING_STATUSES, "pass", "skip", "not run")


def render_fleet_page(fleet: Fleet) -> str:
    pools, groups = fleet.pools.ranked(), fleet.groups
    return document(
        fleet.description, _header(fleet, len(groups), len(pools)),
        tag("main", _hosts(groups), _pools(pools, fleet.pools.unplaced), _findings(fleet),
            answers_section(fleet.answers, many=True), _capabilities(fleet), _costs(fleet), _checks(fleet),
            class_="fleet"))


def _header(fleet: Fleet, groups: int, pools: int) -> Markup:
    totals = [tag("p", tag("strong", f"{count:,}"), badge(word), class_="card")
              for word, count in worst_first(fleet.verdicts)]
    partial = join([badge("partial"), f" {fleet.partial:,} of the runs left checks out."])
    return tag(
        "header",
        tag("h1", f"pmucheck: {fleet.size:,} runs"),
        tag("div", *totals, class_="totals"),
        tag("p", f"{counted(groups, 'distinct result')} in {counted(pools, 'pool')}. ",
            partial if fleet.partial else None, class_="quiet"),
        *(tag("p", f"{count:,} of {fleet.size:,}: {notice}", class_="notice")
          for notice, count in fleet.notices.items()))


def _names(labels: Sequence[str]) -> Markup:
    """As first_few(), with no line break inside a name."""
    more = f"and {len(labels) - _FEW:,} more" if len(labels) > _FEW else ""
    names = [f"{label}," for label in labels[:_FEW][:-1]] + [*labels[:_FEW][-1:], more]
    return join(join([tag("span", name, class_="host"), " "]) for name in names if name)


def _counts(counts: Iterable[tuple[str, int]]) -> Markup:
    return join(tag("span", badge(word), f" {count:,} ", class_="count") for word, count in counts)


def _values(counts: Counter[str], runs: int) -> str:
    values = [value if count == runs else f"{value} ({count:,})" for value, count in counts.most_common()]
    return first_few(values, _MOST_VALUES, "; ")


def _row(cells: Sequence[object], *more: object) -> Markup:
    """A line that opens."""
    summary = tag("summary", *(tag("span", cell) for cell in cells))
    return tag("details", summary, tag("div", *more), class_="row")


def _noted(text: object, note: object) -> Markup:
    return join([text, tag("small", note) if note else None])


def _group_row(group: Group) -> Markup:
    runs = len(group.labels)
    kernels = list(group.header.get("host-kernel", ()))
    about = group.standing + [f"kernel {first_few(kernels, 2)}"] * bool(kernels)
    cells = [join([badge(group.verdict), " ", badge("partial") if group.partial else None]),
             _noted(tag("strong", _names(group.labels)), counted(runs, "run") if runs > 1 else None),
             first_few(group.causes, _FEW) or tag("span", group.tally, class_="quiet"),
             _noted(group.cpu, ", ".join(about))]
    items = [tag("li", remark) for remark in group.remarks]
    items += [tag("li", f"{found.status} {found.title}: {message}") for found, message in group.findings]
    facts = {"results": group.tally, "runs": ", ".join(group.labels),
             **{key: _values(values, runs) for key, values in group.header.items()}}
    return _row(cells, tag("ul", *items) if items else None, definitions(facts))


def _hosts(groups: Sequence[Group]) -> Markup:
    legend = "Worst first. Runs with the same processor, PMU and results share a row, which opens."
    return section("Hosts", tag("p", legend, class_="quiet"), *map(_group_row, groups))


def _pool_row(pool: Pool) -> Markup:
    apart = (_noted(first_few(pool.differences, _FEW, "; "), f"from pool {pool.nearest.number}")
             if pool.nearest else tag("span", "The largest pool", class_="quiet"))
    cells = [tag("strong", f"Pool {pool.number}"),
             _noted(_names(pool.labels), join([_counts(worst_first(pool.verdicts)), pool.caveat])),
             apart, _noted(pool.offer, first_few(list(pool.cpus), 2))]
    facts = {"runs": ", ".join(pool.labels), "cpu": _values(pool.cpus, len(pool.labels))}
    for kind in pool.core_types:
        where = f" [{kind.name}]" if len(pool.core_types) > 1 else ""
        facts.update({key + where: value for key, value in kind.features.items()})
    return _row(cells, tag("ul", *(tag("li", line) for line in pool.differences)) if pool.nearest else None,
                definitions(facts))


def _pools(pools: Sequence[Pool], unplaced: Sequence[str]) -> Markup:
    legend = ("The hosts of a pool offer the same PMU, so guests can migrate among them as far as the PMU "
              "goes. Each pool is compared with the most similar larger one.")
    cells = [tag("strong", "No pool"), _names(unplaced), "The log is damaged, or stops too soon."]
    return section("Pools", tag("p", legend, class_="quiet"), *map(_pool_row, pools),
                   _row(cells, definitions({"runs": ", ".join(unplaced)})) if unplaced else None)


def _finding_row(finding: Finding) -> Markup:
    cells = [badge(finding.status), tag("strong", finding.title), finding.example.message,
             _noted(counted(len(finding.labels), "run"), _names(finding.labels))]
    return _row(cells, tag("p", f"As on {finding.example_label}:", class_="quiet"),
                finding_text(finding.example, finding.reason_accepted),
                definitions({"runs": ", ".join(finding.labels)}))


def _findings(fleet: Fleet) -> Markup:
    rows = [_finding_row(finding) for finding in fleet.findings]
    return section("Findings", *rows or [tag("p", "None in what was captured.")])


def _table(titles: Sequence[str], rows: Iterable[Markup]) -> Markup:
    head = tag("thead", tag("tr", *(tag("th", title, scope="col") for title in titles)))
    return tag("table", head, tag("tbody", *rows))


def _capabilities(fleet: Fleet) -> Markup:
    rows = (table_row(title, [_counts(worst_first(states))]) for title, states in fleet.tools.items())
    return section("Capabilities", _table(["Tool", "Runs"], rows))


def _costs(fleet: Fleet) -> Markup | None:
    rows = [table_row(title, [" / ".join(f"{figure:,}" for figure in cost.figures), cost.slowest])
            for title, cost in fleet.costs.items()]
    titles = ["Median TSC cycles", "Lowest / middle / highest", "Slowest run"]
    return section("Costs", _table(titles, rows)) if rows else None


def _checks(fleet: Fleet) -> Markup:
    rows = []
    for name, statuses in fleet.checks.items():
        counts = {**statuses, "not run": fleet.size - sum(statuses.values())}
        present = [status for status in _STATUS_ORDER if counts.get(status, 0) > 0]
        rows.append(table_row(name, [_counts((status, counts[status]) for status in present)],
                              data_statuses=",".join(present)))
    return section("Checks", check_filter(True), _table(["Check", "Runs"], rows))
