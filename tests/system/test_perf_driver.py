"""The checks that drive the PMU as Linux's perf does."""
import pytest
from harness import ModelRun, run_model

RUNS = {
    # That fault loses an unmasking that comes before the acknowledgement, so it shows which order was used.
    "core2": ModelRun("core2", "only=pebs.perf.counter", "early-unmask-lost"),
    "icelake": ModelRun("icelake", "only=pebs.perf.counter", "early-unmask-lost"),
    "stalls": ModelRun("haswell", "only=priv.perf", "kvm-short-period-refused"),
    "stale status": ModelRun("zen4", "only=pmi.perf", "status-needs-int"),
}


@pytest.fixture(scope="module")
def runs():
    return run_model(RUNS)


def test_pebs_is_sampled_with_the_ack_of_the_processor(runs):
    assert runs["core2"].outcomes == {"pebs.perf.counter": "fail"}
    assert runs["icelake"].outcomes == {"pebs.perf.counter": "pass"}


def test_a_haswell_host_that_refuses_short_periods_does_not_fail(runs):
    assert runs["stalls"].outcomes == {"priv.perf": "advisory"}


def test_a_status_that_follows_only_pmis_is_known_by_its_symptom(runs):
    result = runs["stale status"].report.result("pmi.perf")
    assert result.outcome == "pass" and "the status follows only PMIs" in result.details["skipped-cases"]
