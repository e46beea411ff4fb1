"""One self-contained HTML page for one run, or for a few side by side."""

from __future__ import annotations

from typing import Iterable, Sequence

from .answers import AnswerTally
from .answers_page import answers_section
from .capabilities import capabilities
from .charts import cost_section, histogram_section
from .fleet import Fleet, gather
from .fleet_page import render_fleet_page
from .gate import FINDING_STATUSES, Run, describe_worst
from .markup import Markup, badge, definitions, join, section, table_row, tag
from .page_parts import check_filter, document, finding_text

_NOT_RUN = "not run"
_UNFINISHED = "unfinished"


def render_html(runs: Iterable[Run]) -> str:
    gathered = gather(runs)
    return render_fleet_page(gathered) if isinstance(gathered, Fleet) else _side_by_side(gathered)


def _side_by_side(runs: Sequence[Run]) -> str:
    answers = AnswerTally()
    for run in runs:
        answers.add(run.report, run.label)
    return document(
        describe_worst(runs),
        tag("header", tag("h1", "pmucheck report"), tag("div", *map(_card, runs), class_="cards")),
        tag("main", _findings(runs), answers_section(answers, len(runs) > 1), _capabilities(runs),
            cost_section(runs), histogram_section(runs), _checks(runs), _subject(runs),
            class_="many" if len(runs) > 1 else "one"))


def _card(run: Run) -> Markup:
    report = run.report
    about = [report.header.get("cpu", "unknown CPU"),
             f"hypervisor: {report.header.get('hypervisor', 'unknown')}"]
    remarks = [*report.problems, *report.caveats, *run.notes,
               *(f"Warning: {warning}" for warning in report.warnings)]
    return tag(
        "div",
        tag("p", badge(run.verdict), " ", join([badge("partial"), " "]) if report.partial else None,
            tag("strong", run.label)),
        *(tag("p", line, class_="quiet") for line in [*about, run.tally]),
        *(tag("p", notice, class_="notice") for notice in report.notices),
        tag("ul", *(tag("li", remark) for remark in remarks)) if remarks else None,
        class_="card")


def _findings(runs: Sequence[Run]) -> Markup:
    """A finding that several runs share word for word is shown once."""
    shared: dict[tuple[str, str, Markup], list[str]] = {}
    for run in runs:
        for result in run.findings:
            text = finding_text(result, run.reason_accepted(result))
            key = run.status_of(result), run.report.title_of(result), text
            shared.setdefault(key, []).append(run.label)
    articles = [
        tag("article", tag("h3", badge(status), " ", title),
            tag("p", "On ", ", ".join(labels), class_="quiet") if len(runs) > 1 else None, text,
            class_=f"finding {status}")
        for (status, title, text), labels
        in sorted(shared.items(), key=lambda item: FINDING_STATUSES.index(item[0][0]))]
    whole = not any(run.report.problems for run in runs)
    return section("Findings", *articles or [tag("p", "None." if whole else "None in what was captured.")])


def _table(corner: str, runs: Sequence[Run], rows: Iterable[Markup]) -> Markup:
    columns = [tag("th", run.label, tag("small", run.report.model_label) if run.report.is_model else None,
                   scope="col") for run in runs]
    head = tag("thead", tag("tr", tag("th", corner, scope="col"), *columns))
    table = tag("table", head, tag("tbody", *rows), style=f"--runs:{len(runs)}")
    return tag("div", table, class_="scroller", tabindex=0, role="region", aria_label=f"{corner} by run")


def _capabilities(runs: Sequence[Run]) -> Markup:
    rows = [table_row(row[0].title, (join([badge(cell.state), tag("small", cell.why)]) for cell in row))
            for row in zip(*(capabilities(run.report) for run in runs))]
    return section("Capabilities", _table("Tool", runs, rows))


def _check_cells(run: Run) -> dict[str, tuple[str, Markup]]:
    """The status and the cell of each check, by its name."""
    report = run.report
    cells = {}
    for result in report.results:
        status = run.status_of(result)
        if result.details:
            where = f" on {result.core_type}" if report.title_of(result) != result.name else None
            cell = tag("details", tag("summary", badge(status), where), definitions(result.details))
        else:
            cell = _plain_cell(status, result.reason)
        cells[result.name] = (status, cell)
    if report.running:
        cells[report.running] = (_UNFINISHED, _plain_cell(_UNFINISHED))
    return cells


def _plain_cell(status: str, reason: str = "") -> Markup:
    return tag("div", badge(status), tag("small", reason) if reason else None, class_="plain")


def _checks(runs: Sequence[Run]) -> Markup:
    columns = [_check_cells(run) for run in runs]
    not_run = (_NOT_RUN, _plain_cell(_NOT_RUN))
    rows = []
    for title in dict.fromkeys(title for column in columns for title in column):
        statuses, cells = zip(*(column.get(title, not_run) for column in columns))
        rows.append(table_row(title, cells, data_statuses=",".join(sorted(set(statuses)))))
    return section("Checks", check_filter(len(runs) > 1), _table("Check", runs, rows))


def _facts(run: Run) -> dict[str, Markup]:
    """A hybrid's core types share a cell, so that it lines up with other subjects."""
    core_types = run.report.core_types
    facts = {key: join([value]) for key, value in run.report.header.items()}
    for key in dict.fromkeys(key for core_type in core_types for key in core_type.features):
        named = [tag("p", tag("small", kind.name), kind.features.get(key, "")) for kind in core_types]
        facts[key] = join(named) if len(named) > 1 else join([core_types[0].features[key]])
    return facts


def _subject(runs: Sequence[Run]) -> Markup:
    facts = [_facts(run) for run in runs]
    rows = []
    for key in dict.fromkeys(key for known in facts for key in known):
        values = [known.get(key, "") for known in facts]
        rows.append(table_row(key, values, class_="differs" if len(set(values)) > 1 else None))
    legend = tag("p", "Shaded rows differ between runs.", class_="quiet") if len(runs) > 1 else None
    return section("Subject", legend, _table("Property", runs, rows))
