"""--migrate and --host-perf: on TCG, and on real KVM, with the losses that docs/kvm.md explains."""

import pytest

from command import run
from pmucheck_report import read_bytes, read_log, stock_kvm
from pmucheck_run import host_log

pytestmark = pytest.mark.any_worker

SOAK = "counter.soak"
NO_PMU, USAGE, INCOMPLETE = 77, 2, 3
DEBUGCTL = 0x1d9


def soak(tmp_path, seconds, *flags):
    done = run(tmp_path, "--only", SOAK, "--set", f"soak={seconds}", *flags)
    report, = read_log(tmp_path / "out/report.tap")
    assert report.problems == [], done.stdout + done.stderr
    return done, report


@pytest.mark.parametrize("how", [
    ("--boot", "direct", "--migrate"),
    pytest.param(("--migrate", "file"), marks=pytest.mark.deep),
], ids=" ".join)
def test_the_guest_ends_in_a_second_qemu_and_has_seen_the_pause(tmp_path, how):
    done, report = soak(tmp_path, 3 if "direct" in how else 6, "--target", "tcg", *how)
    assert (done.returncode, report.result(SOAK).outcome) == (NO_PMU, "pass")
    assert report.result(SOAK).details["longest-pause-ms"] >= 1000
    assert "pmucheck: migrated" in (tmp_path / "out/emulator.log").read_text()


@pytest.mark.deep
@pytest.mark.parametrize("how", ["live", "file"])
def test_the_kept_command_shows_the_report_from_both_qemus(tmp_path, how):
    run(tmp_path, "--target", "tcg", "--boot", "direct", "--migrate", how, "--only", SOAK, "--set", "soak=3",
        "--dry-run")
    report, = read_bytes(run(tmp_path, program=[tmp_path / "out/rerun/command.sh"]).stdout.encode())
    assert (report.problems, report.result(SOAK).details["pauses"] >= 1) == ([], True)


def test_a_migration_that_qemu_refuses_gives_its_reason(tmp_path):
    done = run(tmp_path, "--target", "tcg", "--boot", "direct", "--migrate", "--only", SOAK,
               "--set", "soak=60", "--", "-object", "memory-backend-ram,id=shared,size=1M,share=on",
               "-device", "ivshmem-plain,memdev=shared")
    assert done.returncode == INCOMPLETE
    assert "the migration failed" in done.stderr and "ivshmem" in done.stderr


def test_a_soak_that_never_starts_is_no_migration(tmp_path):
    done = run(tmp_path, "--target", "tcg", "--boot", "direct", "--migrate", "--only", "rdpmc.values",
               "--set", "soak=60")
    assert done.returncode == 1
    assert f"{SOAK} did not run" in done.stdout


@pytest.mark.parametrize("flags, cause", [
    (("--target", "tcg", "--migrate"), "add --set soak="),
    (("--target", "model", "--migrate", "--set", "soak=9"), "--migrate needs --target"),
    (("--target", "tcg", "--host-perf", "stat", "--set", "soak=9"), "needs --target kvm-on-model"),
    (("--host-perf", "stat -e 'cycles"), "No closing quotation"),
    (("--migrate", "--host-perf", "stat"), "cannot be combined"),
])
def test_what_cannot_work_is_refused(tmp_path, flags, cause):
    done = run(tmp_path, *flags)
    assert (done.returncode, cause in done.stderr) == (USAGE, True), done.stderr


@pytest.mark.deep
@pytest.mark.parametrize("how", ["live", "file"])
@pytest.mark.parametrize("cpu, lost", [
    ("zen4", {0xc0010200, 0xc0010201, DEBUGCTL}),
    ("icelake", {DEBUGCTL, 0x600, 0x3f1})])
def test_what_stock_kvm_and_qemu_lose(tmp_path, cpu, lost, how):
    _, report = soak(tmp_path, 8, "--cpu", cpu, "--kernel", "6.12", "--migrate", how)
    result = report.result(SOAK)
    assert result.outcome == "fail"
    assert result.details["pauses"] >= 1
    assert lost <= {int(index, 16) for index in result.details["first-changed"].split()}
    assert result.seen_in != stock_kvm.NOT_SEEN


@pytest.mark.deep
@pytest.mark.parametrize("cpu", ["zen4", "icelake"])
def test_the_host_may_count_with_the_counters_that_are_free(tmp_path, cpu):
    done, report = soak(tmp_path, 8, "--cpu", cpu, "--kernel", "6.12",
                        "--host-perf", "stat -a -e instructions:G,branches:G")
    assert (done.returncode, report.result(SOAK).details["incidents"]) == (0, 0)
    assert "pmucheck: perf has ended" in host_log.read(tmp_path / "out" / host_log.NAME).text
