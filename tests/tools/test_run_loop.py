"""run.sh's flags for hunting a defect, against the stand-in for QEMU."""

import json
import os
import platform
import re
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from command import RUN_SH, FakeQemu, environment, finish, run, start, wait_until
from pmucheck_report import read_log
from pmucheck_run import cli, context, firmware, host, inputs, kernel_packages, matrix
from pmucheck_run.errors import SetupError, UsageError
from pmucheck_run.rates import Rates
from report_samples import cut_in, finding, run_of, sample

DIRECT = ("--target", "tcg", "--boot", "direct")
PASSED = sample().decode()
FAILED = sample({"pebs.reload": finding()}).decode()
ADVISED = sample({"pebs.reload": finding("advisory")}).decode()


@pytest.fixture
def qemu(tmp_path):
    fake = FakeQemu(tmp_path)
    fake.script("tcg-direct", serial=PASSED, status=0)
    return fake


@pytest.fixture
def tcg(tmp_path, qemu):
    return lambda *arguments: run(tmp_path, *DIRECT, *arguments, env=qemu.env)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_dir())


def test_the_saved_report_says_what_was_tested_and_stays_sound(tmp_path, tcg):
    assert tcg("--", "-cpu", "Haswell,pmu=on").returncode == 0
    report, = read_log(tmp_path / "out/report.tap")
    assert not report.problems and re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", report.header["date"])
    assert [report.header[f"host-{key}"] for key in ("kernel", "qemu", "qemu-cpu", "flags")] == [
        platform.release(), "1.2.3", "Haswell,pmu=on", "--boot direct -- -cpu Haswell,pmu=on"]


def test_kvms_parameters_are_one_word_each(tmp_path):
    for name, value in {"sys/module/kvm/parameters/enable_pmu": "Y", host.WATCHDOG: "0",
                        "sys/module/kvm_intel/parameters/l1d": "not required"}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(value + "\n")
    assert context.kvm_parameters(host.settings(tmp_path)) == {
        "host-kvm": "kernel.nmi_watchdog=0 kvm.enable_pmu=Y kvm_intel.l1d=not_required"}


def test_a_dry_runs_folder_boots_the_payload_from_anywhere(tmp_path):
    """With the real QEMU."""
    done = run(tmp_path, *DIRECT, "--dry-run", "--only", "enum.stable", "--out", "a, $b",
               "--", "-name", "it's $(true)")
    assert done.returncode == 0 and "-append 'end=poweroff only=enum.stable'" in done.stdout
    assert [path.name for path in (tmp_path / "a, $b").iterdir()] == ["rerun"]
    pasted = run(tmp_path, "-c", done.stdout, program=["sh"])
    shutil.move(tmp_path / "a, $b/rerun", tmp_path / "moved")
    for again in (pasted, run("/", program=[tmp_path / "moved/command.sh"])):
        assert "ok 1 - enum.stable" in again.stdout and "# verdict: NO-PMU" in again.stdout


def test_only_a_run_overwrites_results_and_only_those_of_its_own_folder(tmp_path, tcg):
    assert tcg("--out", "out/run-1").returncode == tcg("--cpu", "max", "--cpu", "Haswell").returncode == 0
    assert tcg("--dry-run").returncode == 0 and (tmp_path / "out/report.json").exists()
    assert tcg().returncode == 0 and names_in(tmp_path / "out") == ["rerun", "run-1"]


def test_a_script_may_come_from_standard_input(tmp_path):
    done = run(tmp_path, "-c", 'echo rdmsr nonesuch | "$0" --script -', RUN_SH, program=["sh"])
    assert done.returncode == 2 and "line 1: 'nonesuch' is not a register" in done.stderr


@pytest.mark.parametrize("find, name, kind", [
    (kernel_packages.find, "6.13", UsageError), (kernel_packages.find, "not-built.deb", SetupError),
    (firmware.at, Path("absent"), UsageError), (inputs.read_profile, Path("/dev/null"), UsageError),
])
def test_what_no_commit_would_fix_is_bad_usage_and_so_ends_a_bisection(find, name, kind):
    with pytest.raises(SetupError) as refusal:
        find(name)
    assert refusal.type is kind


def test_a_folder_of_the_users_is_never_removed(tmp_path, qemu, tcg):
    (tmp_path / "out/rerun").mkdir(parents=True)
    (tmp_path / "out/rerun/command.sh").write_text("mine")
    done = tcg()
    assert (done.returncode, qemu.calls) == (2, []) and "out/rerun is in the way" in done.stderr
    assert (tmp_path / "out/rerun/command.sh").read_text() == "mine"


@pytest.mark.parametrize("serial, arguments, status", [
    (PASSED, [], 0), (FAILED, [], 1), (PASSED[:300], [], 125), (PASSED, ["--qemu", "not-built"], 125),
    (PASSED, ["--smp", "0"], 255), (PASSED, ["--until-fail"], 255), ("", [], 125),
    (ADVISED, ["--strict", "--until-fail", "--repeat", "9"], 1),
], ids=["good", "bad", "cut short", "not built", "mistyped", "endless", "silent", "strict"])
def test_bisect_exits_as_git_wants(qemu, tcg, serial, arguments, status):
    qemu.script("tcg-direct", serial=serial, status=0)
    assert tcg("--bisect", *arguments).returncode == status


def test_repeat_gives_rates_and_keeps_the_runs_that_show_something(tmp_path, qemu, tcg):
    qemu.script("tcg-direct", serial=PASSED, status=0, when={"seed=2": FAILED, "seed=3": FAILED})
    done = tcg("--repeat", "4")
    assert done.returncode == 1 and "FAIL pebs.reload" in done.stdout
    assert "pebs.reload  failed in 2 of 4 (50%), first in out/run-2" in done.stdout
    assert "\tpebs.reload\t2\t2\t0\t0\t0\t0\n" in (tmp_path / "out/rates.tsv").read_text()
    assert names_in(tmp_path / "out") == ["run-1", "run-2"]
    assert read_log(tmp_path / "out")[0].verdict == "FAIL"

    qemu.script("tcg-direct", serial=FAILED, status=0)
    assert tcg("--until-fail").returncode == 1
    assert len(qemu.calls) == 5 and names_in(tmp_path / "out") == ["run-1"]


def test_an_interrupted_series_shows_the_runs_that_were_finished(tmp_path, qemu):
    qemu.script("tcg-direct", serial=PASSED, when={"seed=2": ""})
    process = start(tmp_path, *DIRECT, "--until-fail", env=qemu.env)
    wait_until(lambda: len(qemu.calls) == 2)
    process.send_signal(signal.SIGINT)
    done = finish(process)
    assert done.returncode == -signal.SIGINT and "Failure rates in 1 run: 1 PASS" in done.stdout


def test_a_rate_counts_only_the_runs_that_reached_the_check(tmp_path):
    rates = Rates()
    logs = [sample(), sample({"pebs.reload": ("skip", "x")}), cut_in(sample(), "pebs.reload"), sample()]
    assert [rates.add(run_of(log), tmp_path) for log in logs] == [True, False, True, False]
    assert "pebs.reload  stopped the machine in 1 of 3 (33.3%)" in "\n".join(rates.describe(""))


def test_a_matrix_gives_one_page_and_the_worst_verdict(tmp_path, qemu, tcg):
    qemu.script("tcg-direct", serial=PASSED, status=0, when={"Haswell,-hle": FAILED})
    mistyped = tcg("--cpu", "max", "--cpu", "Haswel", "--migrate", "--set", "soak=9")
    assert (mistyped.returncode, qemu.calls) == (2, []) and "did you mean Haswell" in mistyped.stderr

    done = tcg("--cpu", "Haswell,-hle", "--cpu", "max")
    assert done.returncode == 1 and names_in(tmp_path / "out") == ["cpu-Haswell_-hle", "cpu-max"]
    runs = json.loads((tmp_path / "out/report.json").read_text())["runs"]
    assert [(each["label"], each["verdict"]) for each in runs] == [("Haswell,-hle", "FAIL"), ("max", "PASS")]
    assert ">max<" in (tmp_path / "out/report.html").read_text()


def test_each_combination_has_its_own_label_and_folder():
    words = "--cpu zen3,zen4 --cpu zen3 --kernel a/k --kernel a_k --kernel b/k".split()
    cells = matrix.cells(cli.parse(words))
    assert [cell.label for cell in cells[:4]] == ["zen3, a/k", "zen3, a_k", "zen3, b/k", "zen4, a/k"]
    assert len({cell.folder for cell in cells}) == len(cells) == 6
    assert (cells[-1].arguments.cpu, cells[-1].arguments.kernel) == ("zen4", "b/k")


@pytest.mark.parametrize("redirection, status, said", [
    (">&-", 2, "standard output is closed"),
    (">/dev/full", 2, "cannot write to standard output: No space left on device"),
    ("--help >/dev/full", 2, "cannot write to standard output"),
    ("2>/dev/full", 0, ""),
    ("2>&-", 0, ""),
])
def test_output_that_cannot_be_written_is_no_verdict(tmp_path, qemu, redirection, status, said):
    done = run(tmp_path, "-c", f'"$@" {redirection}', "sh", RUN_SH, *DIRECT, program=["sh"], env=qemu.env)
    assert done.returncode == status and said in done.stderr


def test_a_reader_that_has_left_is_told_where_the_reports_are(tmp_path, qemu):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([RUN_SH, *DIRECT], cwd=tmp_path, env=environment(**qemu.env), stdout=writer,
                          stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert done.returncode == -signal.SIGPIPE and "had written is in out" in done.stderr


def test_a_file_that_cannot_grow_is_named(tmp_path, qemu, tcg):
    assert tcg("--dry-run").returncode == 0  # so that nothing is built under the limit
    done = subprocess.run([RUN_SH, *DIRECT], cwd=tmp_path, env=environment(**qemu.env), capture_output=True,
                          text=True, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999)))
    assert (done.returncode, done.stderr.splitlines()[-1]) == (
        2, f"run.sh: cannot write to {tmp_path}/out/rerun: File too large")
