"""Checks share support/ and named flags, and declare what outcomes they can give."""

import re

from harness import ROOT, build
from pmucheck_run import catalogue

CONFORMANCE = ROOT / "tests/conformance"
SOURCES = {path.relative_to(CONFORMANCE): path.read_text() for path in sorted(CONFORMANCE.glob("*/**/*.*"))}
MODEL_TEST = re.compile(r"(?:\.|->)(?:family|model|uarch)\b(?!-)|\bUARCH_|\bidentity_is_")


def test_a_group_includes_only_itself_and_support():
    included = {(path, folder) for path, text in SOURCES.items()
                for folder in re.findall(r'include "tests/conformance/([^/"]+)', text)}
    assert included
    assert {(path, folder) for path, folder in included if folder not in (path.parts[0], "support")} == set()


def test_support_declares_no_check():
    declaring = {path.parts[0] for path, text in SOURCES.items() if re.search(r"^CHECK\(", text, re.M)}
    assert "msr" in declaring and "support" not in declaring


def test_no_check_tests_a_family_or_model():
    assert MODEL_TEST.search(next(ROOT.glob("pmu/**/errata.c")).read_text())
    assert [path for path, text in SOURCES.items() if MODEL_TEST.search(text)] == []


def test_a_check_is_advisory_only_unless_something_fails_it():
    rows = [line.split("\t") for line in build("checks.tsv").read_text().splitlines()]
    can_fail = {row[0] for row in rows if row[4] == "fail"}
    failed = {check for fault in catalogue.faults().values()
              for check, outcome in fault.outcomes if outcome == "fail"}
    assert failed == can_fail
