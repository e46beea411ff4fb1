"""The capability table, baselines and required features."""

import pytest
from pmucheck_report import InputError, KnownFailure, parse_required, read_baseline, render_junit
from pmucheck_report.capabilities import capabilities
from report_samples import HEALTHY, cut_in, finding, only_report, passed, run_of, sample, skipped

TOOLS = ["perf-stat", "perf-record", "precise-sampling", "branch-stacks", "nmi-watchdog", "rr"]
NO_PMU = sample(dict.fromkeys(HEALTHY, skipped("no PMU")), {"pmu": "none"}, verdict="NO-PMU")
NO_PEBS = {"pebs.records": skipped(), "pebs.reload": skipped()}


def all_but_stat(state):
    return dict.fromkeys(TOOLS[1:], state)


def dependents_skipped(outcome):
    after = skipped("msr.counter failed")
    return sample({**dict.fromkeys(HEALTHY, after), "msr.counter": finding(outcome)})


@pytest.mark.parametrize("log, exceptions", [
    (sample(), {}),
    (sample({"pebs.reload": finding("advisory")}), {}),
    (NO_PMU, dict.fromkeys(TOOLS, "absent")),
    (sample(NO_PEBS), {"precise-sampling": "absent"}),
    (sample({"pebs.records": None}, {"pebs": "none"}), {"precise-sampling": "absent"}),
    (sample({"pebs.records": None}), {"precise-sampling": "not tested"}),
    (sample({"pebs.records": finding("error")}), {"precise-sampling": "not tested"}),
    (sample({"pebs.records": finding()}), {"precise-sampling": "broken"}),
    (sample({"pebs.reload": finding()}), {"precise-sampling": "impaired"}),
    (sample(features={"lbr": "depth=1"}), {"branch-stacks": "absent"}),
    (sample({"lbr.chain": finding("advisory")}), {"branch-stacks": "impaired"}),
    (sample({"pmi.delivery.nmi": finding()}), all_but_stat("broken")),
    (sample({"counter.branches.exact": finding()}),
     {"perf-stat": "impaired", "perf-record": "impaired", "rr": "broken"}),
    (dependents_skipped("fail"), dict.fromkeys(TOOLS, "broken")),
    (dependents_skipped("error"), dict.fromkeys(TOOLS, "not tested")),
    (sample(dict.fromkeys(HEALTHY, skipped()), header={"options": "counting=off"}),
     dict.fromkeys(TOOLS, "not tested")),
    (cut_in(sample(), "pmi.delivery.nmi"), all_but_stat("not tested")),
    (sample({**NO_PEBS, "ibs.op.samples": passed()}, {"pmu": "amd general=0x3f", "pebs": "none"}), {}),
    (sample({"priv.pebs.kernel-entry": finding(), "smp.lbr": finding()}),
     {"precise-sampling": "impaired", "branch-stacks": "impaired"}),
    (sample(core_types={"Core": {}, "Atom": {}}), {}),
    (sample(core_types={"Core": {}, "Atom": {"lbr.chain": finding()}}), {"branch-stacks": "broken"}),
    (sample(core_types={"Core": {"lbr.chain": skipped()}, "Atom": {}}), {"branch-stacks": "absent"}),
], ids=lambda value: "" if isinstance(value, bytes) else ",".join(sorted(set(value.values()))))
def test_capabilities_follow_from_the_results(log, exceptions):
    states = {row.key: row.state for row in capabilities(only_report(log))}
    assert states == {**dict.fromkeys(TOOLS, "works"), **exceptions}


def known(*patterns):
    return [KnownFailure(pattern, "known") for pattern in patterns]


@pytest.mark.parametrize("changes, patterns, verdict", [
    ({"lbr.chain": finding()}, ["lbr.chain"], "PASS"),
    ({"lbr.chain": finding("error")}, ["lbr.*"], "PASS"),
    ({"lbr.chain": finding()}, ["lbr.cha"], "FAIL"),
    ({"lbr.chain": finding(), "pebs.records": finding()}, ["lbr.chain"], "FAIL"),
    ({"lbr.chain": finding(), "pebs.records": finding("error")}, ["lbr.chain"], "INCOMPLETE"),
])
def test_a_baseline_accepts_only_what_it_names(changes, patterns, verdict):
    assert run_of(sample(changes), baseline=known(*patterns)).verdict == verdict


def test_a_baseline_does_not_excuse_a_broken_log_or_a_missing_pmu():
    log = sample({"counter.counts": finding()})
    assert run_of(cut_in(log, "lbr.chain"), baseline=known("*")).verdict == "INCOMPLETE"
    assert run_of(log.replace(b"# run: lbr.chain", b""), baseline=known("*")).verdict == "INCOMPLETE"
    assert run_of(sample({"enum.x": finding()}, verdict="NO-PMU"), baseline=known("*")).verdict == "NO-PMU"


def test_strict_fails_the_advisories_that_no_baseline_accepts():
    advisories = dict.fromkeys(["lbr.chain", "pebs.reload"], finding("advisory"))
    run = run_of(sample(advisories), baseline=known("lbr.chain"), strict=True)
    assert (run.verdict, run.notes) == ("FAIL", ["The advisory pebs.reload is a failure under --strict."])
    assert render_junit([run]).count("<failure") == 1
    assert run_of(sample(advisories), baseline=known("*"), strict=True).verdict == "PASS"
    assert run_of(sample(advisories, verdict="NO-PMU"), strict=True).verdict == "NO-PMU"


def test_stale_entries_are_pointed_out():
    run = run_of(sample(), baseline=known("lbr.chain", "ibs.op.samples"))
    assert run.verdict == "PASS"
    assert run.notes == ["lbr.chain now passes; remove it from the baseline.",
                         "ibs.op.samples is in the baseline, but no such check ran."]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_baseline_is_read_as_people_write_it(tmp_path, encoding):
    text = ("# accepted\r\n\r\nlbr.chain  d\u00e9j\u00e0\u00a0vu\0\r\n  \x1b[31mpebs.*\x1b[0m:\tbug #12\r\n"
            "PMI.skid # later\r\nmsr.x,see: wiki")
    (tmp_path / "known").write_bytes(text.encode(encoding))
    assert read_baseline(str(tmp_path / "known")) == [
        KnownFailure("lbr.chain", "d\u00e9j\u00e0 vu"), KnownFailure("pebs.*", "bug #12"),
        KnownFailure("pmi.skid", "later"), KnownFailure("msr.x", "see: wiki")]


@pytest.mark.parametrize("text, cause", [
    ("\nlbr.chain\n", "known:2: lbr.chain has no reason"),
    ("not ok 3 - lbr.chain\n", "known:1: expected a check's name"),
    ("lbr.chain,pebs.records both\n", "known:1: give one name"),
    ("#" * (1 << 21), "limit of 1 MiB"),
], ids=["no reason", "no name", "two names", "huge"])
def test_a_bad_baseline_is_refused_with_its_line(tmp_path, text, cause):
    (tmp_path / "known").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_baseline(str(tmp_path / "known"))


@pytest.mark.parametrize("log, required, unmet", [
    (sample(), "pebs, LBR", []),
    (sample(), "ibs,bts", ["ibs", "bts"]),
    (sample({"pebs.reload": skipped()}), "pebs", []),
    (sample({"pebs.reload": skipped()}), "pebs.*,pebs.reload", ["pebs.*", "pebs.reload"]),
    (sample({"pebs.records": skipped()}), "pebs", ["pebs"]),
    (sample({"virt.a": skipped(), "virt.b": passed()}), "virt", []),
    (sample(core_types={"Core": {"virt.a": passed()}, "Atom": {"virt.a": skipped()}}), "virt", ["virt"]),
    (NO_PMU, "counter", ["counter"]),
    (sample({"counter.soak": passed(pauses=1)}), "migration", []),
    (sample({"counter.soak": passed(pauses=0)}), "migration", ["migration"]),
    (sample({"counter.soak": passed(seconds=60)}), "migration", ["migration"]),
    (sample({"counter.soak": skipped()}), "migration", ["migration"]),
    (sample(), "migration", ["migration"]),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_required_feature_must_run(log, required, unmet):
    run = run_of(log, required=parse_required(required))
    assert (list(run.unmet), run.verdict) == (unmet, "FAIL" if unmet else "PASS")


@pytest.mark.parametrize("text", ["pbes", "", ","])
def test_an_unknown_feature_is_refused(text):
    with pytest.raises(InputError, match="no feature"):
        parse_required(text)
