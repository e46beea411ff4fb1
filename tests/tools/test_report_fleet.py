"""Many runs at once: rows, pools and the text summary. test_report_page.py looks at the page."""

import gc
import json
import tempfile
import weakref
import xml.etree.ElementTree as ET

import pytest
from pmucheck_report import (InputError, KnownFailure, render_html, render_json, render_junit, render_summary,
                             spool)
from pmucheck_report.fleet import gather
from report_samples import cost, finding, fleet, run_of, sample


def test_identical_results_share_a_row_and_the_worst_come_first():
    groups = gather(fleet()).groups
    assert [(group.verdict, len(group.labels), group.partial) for group in groups] == [
        ("FAIL", 2, False), ("INCOMPLETE", 1, False), ("NO-PMU", 1, False), ("PASS", 22, False),
        ("PASS", 3, False), ("PASS", 1, True)]
    assert groups[0].causes == ["lbr.chain failed"]
    assert groups[3].header["host-kernel"] == {"6.1": 11, "6.12": 11}


def test_pools_say_what_separates_them_and_take_no_damaged_report():
    pools = gather(fleet()).pools
    largest, fewer_branches, no_pmu = pools.ranked()
    assert (largest.verdicts, largest.nearest) == ({"PASS": 23, "FAIL": 2}, None)
    assert (fewer_branches.nearest, fewer_branches.differences) == (largest, ["lbr depth: 32 -> 16"])
    assert (no_pmu.offer, no_pmu.differences) == ("no PMU", ["PMU: intel -> none"])
    assert pools.unplaced == ["damaged"]


def test_the_model_shares_no_pool_or_row_with_a_machine():
    runs = [run_of(sample(header={"hypervisor": name})) for name in ("KVMKVMKVM", "pmucheck-ref") * 2]
    assert len(gather(runs).pools.ranked()) == len(gather(runs).groups) == 2
    for render in (render_summary, render_html):
        assert "2 of 4: This run was on the reference model" in render(runs)


def test_one_notice_covers_every_kernel_on_the_model_and_one_record_is_no_lbr():
    headers = [{"emulated-host": "zen4", "host-kernel": f"6.{minor}"} for minor in range(9)]
    runs = [run_of(sample(features={"lbr": "depth=1"}, header=header)) for header in headers]
    text = render_summary(runs)
    assert text.count(" of 9: ") == text.count("9 of 9: This run was on the reference model") == 1
    assert "intel version 5, PEBS (9 PASS)" in text


def test_the_summary_leads_with_the_totals_and_the_worst():
    lines = render_summary(fleet()).splitlines()
    assert lines[0] == "30 runs: 2 FAIL, 1 INCOMPLETE, 1 NO-PMU, 26 PASS; 1 partial"
    assert lines[3].split() == ["FAIL", "2", "bad0,", "bad1"]
    assert "from pool 1: lbr depth: 32 -> 16" in map(str.strip, lines)
    assert lines[-1] == "Worst verdict: FAIL (partial)"


def test_the_summary_fits_two_screens_whatever_the_fleet():
    runs = [run_of(sample({f"msr.x{host}": finding()}, {"lbr": f"depth={host}"}), f"host{host}" * 9)
            for host in range(40)]
    lines = render_summary(runs).splitlines()
    assert len(lines) <= 72 and max(map(len, lines)) <= 100
    assert "  and 30 more rows with 30 runs; `pmucheck-report html` lists all" in lines


def test_an_accepted_failure_is_not_folded_into_the_passes():
    known = run_of(sample({"lbr.chain": finding()}), baseline=[KnownFailure("lbr.chain", "known")])
    gathered = gather([known, *(run_of(sample()) for _ in range(3))])
    assert [found.status for found in gathered.findings] == ["known"] and len(gathered.groups) == 2


def test_size_and_memory_follow_the_distinct_results():
    seen = []

    def hosts(count):
        for host in range(count):
            run = run_of(sample({"cost.rdpmc": cost(1000 + host)}), f"host{host}")
            seen.append(weakref.ref(run.report))
            yield run

    gathered = gather(hosts(50))
    gc.collect()
    assert not any(report() for report in seen)
    assert gathered.costs["cost.rdpmc"].slowest == "host49"
    assert len(render_html(hosts(110))) - len(render_html(hosts(10))) < 100 * 30


@pytest.mark.parametrize("render, count", [(render_json, lambda text: len(json.loads(text)["runs"])),
                                           (render_junit, lambda text: len(ET.fromstring(text)))])
def test_json_and_junit_hold_one_run_at_a_time(render, count, monkeypatch, tmp_path):
    def hosts():
        seen = []
        for _ in range(5):
            run = run_of(sample())
            seen.append(weakref.ref(run.report))
            yield run
        assert not any(report() for report in seen[:-1])

    monkeypatch.setattr(spool, "_HELD", 100)
    assert count(render(hosts())) == 5
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(InputError, match="cannot write to .*gone"):
        render(hosts())
