"""Several CPUs on the model: hybrids, how their results are merged, and the size of the report."""

import pytest

from harness import ModelRun, run_model
from profile_edits import CENTAUR, amended

SMP = "only=smp.*"
EVERYWHERE = "cpus=all only=smp.*,counter.instructions.exact"
EXACT = "counter.instructions.exact"
PEBS = "only=pebs.records,pebs.period"
# A vendor whose wrong counts are only advisories.
LENIENT_VENDOR = f"0x00000000 0x00: eax=0x00000016 {CENTAUR}"


def with_second_cpu(profile, *lines):
    """A shipped profile in which odd CPUs differ by these lines."""
    return amended(profile, "core-type: even, cpus 0", "core-type: odd, cpus 1", *lines)


def leaf_a(general):
    return f"0x0000000a 0x00: eax=0x0730{general:02x}04 ebx=0x00000000 ecx=0x00000000 edx=0x00000603"


@pytest.fixture(scope="module")
def two():
    return run_model({
        "all": ModelRun("icelake", EVERYWHERE),
        "hybrid": ModelRun("lunarlake", f"{SMP},{EXACT},pebs.records"),
        "hybrid, E-core broken": ModelRun("lunarlake", f"only={EXACT}", faults="odd-cpus-overcount"),
        "hybrid, PEBS dead": ModelRun("pantherlake", PEBS, faults="xen-pebs-claimed-not-provided"),
        "hybrid, P-core's counter 0 taken": ModelRun("lunarlake", PEBS, faults="boot-cpu-pebs-counter-taken"),
        "one type inexact": ModelRun(with_second_cpu("skylake", LENIENT_VENDOR),
                                     f"only={EXACT},counter.carry", faults="odd-cpus-overcount"),
        "microcode": ModelRun(with_second_cpu("skylake", "msr 0x8b: 0x0000ffff00000000"), "only=smp.agree"),
        "SMT off": ModelRun(with_second_cpu("skylake", leaf_a(8)), SMP),
        "two fewer": ModelRun(with_second_cpu("skylake", leaf_a(2)), "only=smp.agree"),
        "crash": ModelRun("icelake", SMP, faults="last-cpu-crashes"),
        "peer faults": ModelRun("icelake", "only=smp.registers,smp.lbr",
                                faults="only-boot-cpu-has-selectors"),
        "boot CPU alone": ModelRun("icelake", f"{SMP} cpus=boot"),
        **{profile: ModelRun(profile, SMP, quirks="all", seed=1) for profile in ("nehalem", "zen4", "k10")},
    }, smp=2)


@pytest.fixture(scope="module")
def eight():
    return run_model({
        "all": ModelRun("icelake", EVERYWHERE),
        "odd": ModelRun("icelake", f"cpus=all only={EXACT}", faults="odd-cpus-overcount"),
        "last": ModelRun("icelake", "only=smp.agree", faults="last-cpu-lacks-counters"),
    }, smp=8)


def assert_all_pass(boot):
    boot.assert_complete()
    assert set(boot.outcomes.values()) == {"pass"}, boot.named("fail", "error", "advisory", "skip")
    assert boot.traces == []


@pytest.mark.parametrize("run", ["all", "nehalem", "zen4", "k10", "SMT off"])
def test_two_good_cpus_pass(two, run):
    assert_all_pass(two[run])


def test_a_hybrid_has_two_core_types_and_one_result_for_each_check(two):
    report = two["hybrid"].report
    assert_all_pass(two["hybrid"])
    assert [(kind.name, kind.cpus) for kind in report.core_types] == [
        ("Core (0x40)", "0"), ("Atom (0x20)", "1")]
    assert report.core_types[0].features["pmu"] != report.core_types[1].features["pmu"]
    assert report.header["cpus"] == "0-1 of 2"
    assert len(report.results) == len(two["hybrid"].outcomes)
    assert "cpus" not in report.result(EXACT).details
    assert report.result("smp.agree").details["core-types"] == 2
    assert all(report.results_on(kind)[EXACT].outcome == "pass" for kind in report.core_types)


def test_a_finding_on_one_core_type_is_put_down_to_it(two):
    report = two["hybrid, E-core broken"].report
    assert report.title_of(report.result(EXACT)) == f"{EXACT} [Atom (0x20)]"


@pytest.mark.parametrize("run, key", [("microcode", "revision-differs"), ("SMT off", "smt-differs")])
def test_what_good_machines_vary_is_noted_and_passes(two, run, key):
    result = two[run].report.result("smp.agree")
    assert (result.outcome, result.details[key]) == ("pass", "1")


@pytest.mark.parametrize("machine, run, check, cpus", [
    ("two", "hybrid, E-core broken", EXACT, "1"),
    ("two", "two fewer", "smp.agree", "1"),
    ("two", "crash", "smp.answers", "1"),
    ("eight", "odd", EXACT, "1,3,5,7"),
    ("eight", "last", "smp.agree", "7"),
])
def test_a_finding_names_its_cpus(request, machine, run, check, cpus):
    findings = request.getfixturevalue(machine)[run].report.findings
    assert [(result.name, result.outcome, result.details["cpus"]) for result in findings] == [
        (check, "fail", cpus)]


def test_a_fault_on_the_second_cpu_ends_that_check_alone(two):
    assert two["peer faults"].outcomes == {"smp.registers": "fail", "smp.lbr": "pass"}
    assert two["peer faults"].named("fail")["smp.registers"].endswith("MSR 0x186 on the second CPU")


def test_the_group_is_skipped_without_a_second_cpu(two):
    assert {result.reason for result in two["boot CPU alone"].report.results} == {"needs a second CPU"}


def assert_hardly_longer(many, few):
    assert_all_pass(many)
    assert many.text.count("\n") == few.text.count("\n")
    assert len(many.serial) - len(few.serial) < 32


def test_the_report_of_8_cpus_is_as_long_as_that_of_2(two, eight):
    assert eight["all"].report.header["cpus"] == "0-7 of 8"
    assert_hardly_longer(eight["all"], two["all"])


@pytest.mark.deep
def test_the_report_of_80_cpus_is_as_long_as_that_of_2(two):
    eighty, = run_model([ModelRun("icelake", EVERYWHERE)], smp=80)
    assert eighty.report.header["cpus"] == "0-79 of 80"
    assert_hardly_longer(eighty, two["all"])


def test_dead_pebs_is_remembered_for_each_core_type(two):
    assert two["hybrid, PEBS dead"].outcomes == {"pebs.records": "advisory", "pebs.period": "skip"}


def test_each_core_type_samples_on_its_own_working_counter(two):
    assert_all_pass(two["hybrid, P-core's counter 0 taken"])


def test_inexact_counts_on_one_core_type_skip_nothing_on_the_other(two):
    boot = two["one type inexact"]
    assert boot.outcomes == {EXACT: "advisory", "counter.carry": "pass"}
    assert [result.details["cpus"] for result in boot.report.results] == ["1", "0"]
