"""The round trip: a finding's script fails with the fault, and passes without it, quirks or none."""

import re

import pytest

from harness import ModelRun, run_model
from pmucheck_report import repro
from pmucheck_report.trace import steps_of, why_no_script
from pmucheck_run import catalogue, inputs

GROUPS = ("msr.", "rdpmc.", "counter.", "pmi.")
CASES = [(fault, check) for fault in catalogue.faults().values() for check in fault.checks
         if check.startswith(GROUPS) and not any(option.startswith("soak=") for option in fault.options)]
# One for each way in which a comparison becomes an expectation, and one that has no script.
SAMPLE = {"kvm-fixed-sign-extended", "selector-high-half-dropped", "rdpmc-unmasked", "only-taken-branches",
          "kvm-period-offset-after-write", "pmi-always-nmi", "kvm-amd-lvtpc-masked"}
# The checks whose findings may come without a script. Any other must have one.
MAY_LACK_SCRIPT = set("""
    counter.amd.event-bits counter.amd.irperf counter.fixed counter.metrics counter.outliers
    counter.smm-freeze counter.together counter.trapped.cluster counter.trapped.faults
    msr.boot.counters-idle msr.boot.global-ctrl msr.debugctl.btf msr.last-branch.read-only
    msr.lbr-select.reserved msr.lbr-stack.holds msr.stubs pmi.delivery.in-handler pmi.freeze pmi.lvtpc.mask
    pmi.overflow.count pmi.overflow.live pmi.perf pmi.periods
""".split())


def model_run(fault, options=(), profile=None, **how):
    words = " ".join([*fault.options, *options])
    return ModelRun(profile or fault.profile, words, traits=fault.traits, **how)


def run_all(runs):
    """Each key starts with its fault, which says how many CPUs it needs."""
    counts = {key[0].smp for key in runs}
    return {key: boot for smp in counts for key, boot
            in run_model({key: run for key, run in runs.items() if key[0].smp == smp}, smp=smp).items()}


@pytest.fixture(scope="module")
def round_trips(request, tmp_path_factory):
    cases = [item.callspec.params["case"] for item in request.session.items
             if item.originalname == test_round_trip.__name__]
    found = run_all({(fault, check): model_run(fault, [f"only={check}"], faults=fault.name)
                     for fault, check in cases})
    replays = {}
    for (fault, check), boot in found.items():
        if why_no_script(result := boot.report.result(check)):
            continue
        script = repro.render_script(boot.report, result).encode()
        replays[fault, check, "broken"] = model_run(fault, faults=fault.name, script=script)
        # A script is for processors that enumerate the same PMU, and these faults change that.
        profile = None
        if fault.name in ("kvm-fixed-ctrl-static-mask", "xen-fixed-count-wrong-register"):
            log = tmp_path_factory.mktemp("report") / "log"
            log.write_bytes(boot.serial)
            profile = inputs.read_profile(log)
        for quirks in ("none", "all"):
            replays[fault, check, quirks] = model_run(fault, profile=profile, quirks=quirks, script=script)
    return found, run_all(replays)


@pytest.mark.parametrize("case", [
    pytest.param((fault, check), id=f"{fault.name}/{check}",
                 marks=[] if fault.name in SAMPLE else pytest.mark.deep) for fault, check in CASES])
def test_round_trip(case, round_trips):
    (fault, check), (found, replays) = case, round_trips
    report = found[case].report
    result = repro.find_finding(report, check)
    story = f"{result.message}: {steps_of(result)}"
    if why := why_no_script(result):
        assert check in MAY_LACK_SCRIPT, f"{why}; {story}"
        with pytest.raises(repro.NoScript, match=f"{re.escape(why)}.* --only {re.escape(check)}"):
            repro.render_script(report, result)
        return
    for subject in ("broken", "none", "all"):
        replay = replays[fault, check, subject]
        replay.assert_complete()
        fails = subject == "broken"
        steps = steps_of(replay.report.result("script.run"))
        assert replay.report.verdict == ("FAIL" if fails else "PASS"), f"{subject}: {steps}; {story}"
        if fails:
            assert replay.report.result("script.run").message.endswith(steps[-1].partition(" got ")[0])
