"""What the page for a few runs and the page for a fleet share."""

from __future__ import annotations

import base64
import hashlib
from pathlib import Path

from .gate import KNOWN
from .markup import Markup, definitions, join, tag, void
from .measurements import histograms_of, skid_figures
from .report import Outcome, Result


def _asset(name: str) -> Markup:
    return Markup(Path(__file__).with_name(name).read_text("utf-8"))


def document(verdict: str, *body: Markup) -> str:
    style, script = _asset("page.css"), _asset("page.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    head = tag(
        "head",
        void("meta", charset="utf-8"),
        void("meta", name="viewport", content="width=device-width, initial-scale=1"),
        void("meta", http_equiv="Content-Security-Policy",
             content=f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"),
        tag("title", f"pmucheck: {verdict}"),
        tag("style", style))
    return f"<!DOCTYPE html>\n{tag('html', head, tag('body', *body, tag('script', script)), lang='en')}\n"


def finding_text(result: Result, reason_accepted: str | None) -> Markup:
    accepted = None if reason_accepted is None else tag("p", tag("strong", "Accepted: "), reason_accepted)
    charted = {*histograms_of(result), *skid_figures(result)}
    details = {key: value for key, value in result.explanation.items() if key not in charted}
    return join([tag("p", result.message), accepted, definitions(details)])


def check_filter(many: bool) -> Markup:
    """Hidden until the script shows it: some CI systems serve pages with scripts switched off."""
    choices = [tag("option", "any", value=""), *(tag("option", word) for word in [*Outcome, KNOWN])]
    return tag(
        "div",
        tag("label", "Filter ", void("input", id="filter-text", type="search", placeholder="name or text")),
        tag("label", "Outcome ", tag("select", *choices, id="filter-outcome")),
        tag("label", void("input", id="filter-differing", type="checkbox"), " Only where runs differ")
        if many else None,
        tag("output", id="filter-count", class_="quiet"),
        id="filter", hidden="")
