"""run.sh against a scripted stand-in for QEMU: arguments, exit statuses, the fallback and clean-up."""

import json
import re
import shutil
import signal
import sys
import xml.etree.ElementTree as xml

import pytest

from command import FakeQemu, finish, is_running, run, start, wait_until
from harness import ROOT, build
from pmucheck_run import catalogue
from report_samples import FIRST_RELEASE

pytestmark = pytest.mark.any_worker

FIRMWARE = "\x1b[2JBdsDxe: starting Boot0001\r\n"
HEADER = ("TAP version 13\n# format: 1\n# version: pmucheck 0.1.0\n# cpu: GenuineIntel 06-6a-06\n"
          "# hypervisor: {}\n# core-type: uniform, cpus 0\n# run: counter.counts\n")
RUNNING = FIRMWARE + HEADER.format("KVMKVMKVM")
KVM_ERROR = "KVM internal error. Suberror: 1\nEAX=00000000\n"


def report(verdict, hypervisor="KVMKVMKVM"):
    failed = int(verdict == "FAIL")
    return (HEADER.format(hypervisor) + "not " * failed + "ok 1 - counter.counts\n"
            "ok 2 - pebs.records # SKIP no PEBS\n1..2\n"
            f"# verdict: {verdict} ({1 - failed} passed, {failed} failed, 0 advisory, 1 skipped)\n")


def saved(out):
    """The report, less the lines that run.sh adds to its header."""
    return re.sub(r"# (date|host-.*): .*\n", "", (out / "report.tap").read_text())


def on_the_wire(text):
    return FIRMWARE + text.replace("\n", "\r\n")


@pytest.fixture
def qemu(tmp_path):
    return FakeQemu(tmp_path)


@pytest.fixture
def tcg(tmp_path, qemu):
    return lambda *arguments: run(tmp_path, "--target", "tcg", *arguments, env=qemu.env)


@pytest.fixture
def on_host(tmp_path, qemu):
    """Runs on a host whose KVM is as described, where the model passes."""
    qemu.script(serial=on_the_wire(report("PASS", "pmucheck-ref")), status=0)

    def run_there(kvm, *arguments, **env):
        driver = (f"import sys; sys.path.insert(0, {str(ROOT / 'tools')!r})\n"
                  "from pmucheck_run import host, main, plan\n"
                  f"host.examine = lambda: host.Kvm({kvm})\n"
                  f"plan.KVM_FIRST_BYTE_SECONDS = {env.pop('first_byte', 1000)}\n"
                  "sys.exit(main.main(sys.argv[1:]))")
        return run(tmp_path, *arguments, program=[sys.executable, "-c", driver], env={**qemu.env, **env})

    return run_there


@pytest.mark.parametrize("arguments, named", [
    ("--frobnicate", "--frobnicate"),
    ("--targ tcg", "--targ tcg (did you mean --target?)"),
    ("stray", "stray"),
    ("--target vmware", "vmware"),
    ("--smp 0", "--smp"),
    ("--smp many", "many"),
    ("--timeout nan", "nan"),
    ("--timeout 0", "--timeout"),
    ("--seed 99999999999999999999", "--seed"),
    ("--only=", "--only"),
    ("--only ,", "--only"),
    ("--only pébs.*", "pébs"),
    ("--set effort", "KEY=VALUE"),
    ("--set a=1\nb=2", "one word"),
    ("--target model --cpu icelak", "did you mean icelake"),
    ("--target model --cpu ./absent", "absent: No such file"),
    ("--target model --cpu junk", "junk: it has no CPUID"),
    ("--fault nonesuch", "no fault 'nonesuch'"),
    ("--quirks nonesuch", "no quirk 'nonesuch'"),
    ("--quirks all,pmi-skid", "all cannot be combined"),
    ("--target tcg --msrs ones", "--msrs needs --target model"),
    ("--target model --kernel 6.1", "--kernel needs --target kvm-on-model"),
    ("--target kvm --host-option quiet", "--host-option needs --target kvm-on-model or xen-on-model"),
    ("--xen 4.20 --kernel 6.1", "--kernel needs --target kvm-on-model, not xen-on-model"),
    ("--target bochs --qemu junk", "--qemu needs --target kvm"),
    ("--target tcg --qemu junk", "--qemu junk: it is not a program"),
    ("--target tcg --qemu /bin/true", "not QEMU"),
    ("--cpu zen4 --boot direct", "--boot direct needs --target kvm"),
    ("--target tcg --boot direct --payload junk", "--boot direct cannot start"),
    ("--target tcg --boot direct --firmware junk", "uses no --firmware"),
    ("--target kvm-on-model --boot uefi", "not kvm-on-model"),
    ("--target kvm-on-model --payload junk", "--payload needs --target"),
    ("--target tcg --boot direct --set effort=2#x", "into a comment"),
    ("--target tcg --payload junk", "junk: not an x86-64 EFI program"),
    ("--target tcg --firmware absent.fd", "absent.fd"),
    ("--target tcg --baseline absent", "absent"),
    ("--target tcg --require pebbles", "pebbles"),
    ("--target tcg --out junk/x", "junk/x"),
    ("--target tcg --only pebs.recods", "'pebs.recods' matches no check (did you mean pebs.records"),
    ("--target bochs --set efort=2", "run.sh: unknown option 'efort'"),
    ("--target model --set effort=lots", "bad value 'lots' for effort"),
    ("--target tcg --require pebs.recods", "--require: 'pebs.recods' matches no check"),
    ("--cpu zen4,zen44 --target model", "no profile 'zen44'"),
    ("--cpu zen3,zen4 --tap", "--tap cannot be combined with a matrix; give --cpu once"),
    ("--target bochs --gdb", "--gdb needs --target kvm"),
    ("--dry-run --repeat 2", "--dry-run cannot be combined with --repeat"),
])
def test_bad_usage_is_named_before_anything_boots(tmp_path, qemu, arguments, named):
    (tmp_path / "junk").write_text("MZ is not enough\n")
    done = run(tmp_path, *arguments.split(" "), env=qemu.env)
    assert (done.returncode, done.stdout, qemu.calls) == (2, "", [])
    assert named in done.stderr


def test_help_and_version(tmp_path):
    assert run(tmp_path, "--version").stdout == f"pmucheck {(ROOT / 'VERSION').read_text()}"
    assert "77 NO-PMU" in run(tmp_path, "--help").stdout
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("what", ["checks", "profiles", "faults", "quirks"])
def test_lists_have_a_name_and_a_description_on_each_line(tmp_path, what):
    rows = [line.split(None, 1) for line in run(tmp_path, "--list", what).stdout.splitlines()]
    assert rows and [name for name, _ in rows] == list(getattr(catalogue, what)())


def test_list_alone_gives_the_checks(tmp_path):
    assert [line.split()[0] for line in run(tmp_path, "--list").stdout.splitlines()] == [*catalogue.checks()]


def test_a_bad_option_is_not_blamed_on_a_file_that_the_user_never_wrote(qemu, tcg):
    qemu.script(serial=on_the_wire("TAP version 13\n# format: 1\n"
                                   "Bail out! pmucheck.cfg line 2: cpus=: CPU 9 is absent\n"
                                   "# verdict: INCOMPLETE (bad options)\n"))
    done = tcg("--set", "cpus=9")
    assert done.returncode == 2 and done.stderr.endswith("run.sh: cpus=: CPU 9 is absent\n")


def test_a_note_is_shown_with_the_progress(qemu, tcg):
    qemu.script(serial=on_the_wire(report("PASS").replace("ok 1", "# note: soaking now\nok 1")))
    assert "run.sh: soaking now\n" in tcg().stderr


@pytest.mark.parametrize("verdict, status", [("PASS", 0), ("FAIL", 1), ("INCOMPLETE", 3), ("NO-PMU", 77)])
def test_the_verdict_sets_the_status_though_the_machine_stays_on(tmp_path, qemu, tcg, verdict, status):
    qemu.script(serial=on_the_wire(report(verdict)))
    done = tcg()
    assert done.returncode == status and verdict in done.stdout
    assert not is_running(qemu.calls[0]["pid"])
    out = tmp_path / "out"
    assert saved(out) == report(verdict)
    assert (out / "serial.log").read_bytes() == on_the_wire(report(verdict)).encode()
    assert verdict in json.dumps(json.loads((out / "report.json").read_text()))
    assert xml.parse(out / "junit.xml").findall(".//testcase")
    assert "counter.counts" in (out / "report.html").read_text()


def test_tap_prints_the_report_alone_and_options_reach_the_volume(tmp_path, qemu, tcg):
    qemu.script(serial=on_the_wire(report("PASS")), status=0)
    done = tcg("--tap", "--only", "msr.*, pmi.*", "--only", "lb?.chain,", "--skip", "msr.stubs",
               "--set", "effort=2", "--smp", "3", "--out", "odd, $name", "--", "-name", "two words")
    assert done.stdout == (tmp_path / "odd, $name/report.tap").read_text()
    assert saved(tmp_path / "odd, $name") == report("PASS")
    call, = qemu.calls
    assert {"end=poweroff", "only=msr.*,pmi.*,lb?.chain", "skip=msr.stubs"} <= set(call["options"])
    assert "effort=2" in call["options"]
    assert "two words" in call["arguments"] and "-smp 3 " in " ".join(call["arguments"])


def test_a_direct_boot_has_its_options_on_the_command_line_and_no_disk(qemu, tcg):
    qemu.script("tcg-direct", serial=report("PASS"), status=0)
    assert tcg("--boot", "direct", "--only", "msr.* pmi.*", "--set", "effort=2").returncode == 0
    call, = qemu.calls
    assert call["options"] == ["end=poweroff", "only=msr.*,pmi.*", "effort=2"]
    assert "-drive" not in call["arguments"]


def test_a_baseline_accepts_a_failure_and_require_refuses_a_skip(tmp_path, qemu, tcg):
    qemu.script(serial=on_the_wire(report("FAIL")), status=0)
    (tmp_path / "known").write_text("counter.counts fixed in the next kernel\n")
    (tmp_path / "more").write_text("pebs.* not ours\n")
    accepted = tcg("--baseline", "known", "--baseline", "more")
    assert accepted.returncode == 0 and "fixed in the next kernel" in accepted.stdout
    required = tcg("--baseline", "known", "--require", "pebs")
    assert required.returncode == 1 and "no PEBS" in required.stdout


@pytest.mark.parametrize("script, cause", [
    (dict(serial=RUNNING, status=0), "powered off"),
    (dict(serial=RUNNING, status=134, stderr="assertion failed\n"), "assertion failed"),
    (dict(serial=RUNNING, stderr=KVM_ERROR), "KVM internal error"),
    (dict(serial=RUNNING + "!!!! Find image based on IP\r\n"), "exception"),
    (dict(serial=RUNNING + FIRMWARE, stubborn=True), "returned to the firmware"),
])
def test_a_run_cut_short_is_incomplete_and_names_its_check(qemu, tcg, script, cause):
    qemu.script(**script)
    done = tcg()
    assert done.returncode == 3 and cause in done.stderr and "counter.counts" in done.stdout
    assert not is_running(qemu.calls[0]["pid"])


def test_a_time_out_is_incomplete_and_leaves_no_stale_report(tmp_path, qemu, tcg):
    qemu.script(serial=on_the_wire(report("PASS")), status=0)
    assert tcg().returncode == 0
    qemu.script()
    assert tcg("--timeout", "0.3").returncode == 3
    assert (tmp_path / "out/report.tap").read_text() == ""
    assert "INCOMPLETE" in (tmp_path / "out/report.json").read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_emulator(tmp_path, qemu, number):
    qemu.script(serial=RUNNING)
    (tmp_path / "tmp").mkdir()
    process = start(tmp_path, "--target", "tcg", env={**qemu.env, "TMPDIR": str(tmp_path / "tmp")})
    wait_until(lambda: qemu.calls)
    process.send_signal(number)
    assert finish(process).returncode == -number
    wait_until(lambda: not is_running(qemu.calls[0]["pid"]))
    assert number == signal.SIGKILL or not list((tmp_path / "tmp").iterdir())


def test_two_runs_at_once_keep_their_results_apart(tmp_path, qemu, tcg):
    qemu.script(serial=RUNNING)
    first = start(tmp_path, "--target", "tcg", env=qemu.env)
    try:
        wait_until(lambda: qemu.calls)
        qemu.script(serial=on_the_wire(report("PASS")), status=0)
        second, clash = tcg(), tcg("--out", "out")
    finally:
        first.terminate()
        finish(first)
    assert second.returncode == 0 and "out/2" in second.stderr
    assert clash.returncode == 2 and "another run" in clash.stderr
    assert saved(tmp_path / "out/2") == report("PASS")
    assert (tmp_path / "out/serial.log").read_bytes() == RUNNING.encode()


@pytest.mark.parametrize("qemu_status, status", [(1, 0), (7, 3), (85, 42), (0, 0), (134, 3)])
def test_another_program_shows_its_output_and_passes_on_its_status(qemu, tcg, qemu_status, status):
    qemu.script(serial=FIRMWARE + "PASS: one\r\nno line end", status=qemu_status)
    done = tcg("--payload", build("empty.efi"))
    assert done.returncode == status and done.stdout.endswith("PASS: one\nno line end\n")


def test_kvm_is_used_where_it_has_a_pmu(qemu, on_host):
    qemu.script("kvm", serial=on_the_wire(report("FAIL")), status=0)
    done = on_host("warnings=['the watchdog barks']", CI="true")
    assert done.returncode == 1 and "warning: the watchdog barks" in done.stderr
    call, = qemu.calls
    assert "host,pmu=on,migratable=no" in call["arguments"]


@pytest.mark.parametrize("ci, status", [("", 0), ("true", 77)])
@pytest.mark.parametrize("kvm, why", [
    ("unusable='no device'", "no device"), ("no_pmu='it is off'", "it is off"), ("", "KVM internal error"),
])
def test_the_fallback_says_why_and_is_red_in_ci(tmp_path, qemu, on_host, kvm, why, ci, status):
    qemu.script("kvm", stderr=KVM_ERROR)
    done = on_host(kvm, CI=ci)
    assert done.returncode == status
    start_of_run = done.stderr.partition("booting the reference model as icelake")
    assert why in start_of_run[0] and "nothing about this machine" in start_of_run[2]
    assert "says nothing about" in " ".join(done.stdout.split()) and "--target kvm-on-model" in done.stderr
    assert bool(xml.parse(tmp_path / "out/junit.xml").findall(".//failure")) == bool(ci)
    assert not any(is_running(call["pid"]) for call in qemu.calls)


@pytest.mark.parametrize("kvm, script, why", [
    ("unusable='no device'", {}, "no device"),
    ("", dict(stderr=KVM_ERROR), "KVM cannot run the firmware: KVM internal error"),
    ("", dict(stderr="failed to initialize kvm: Busy", status=1), "Busy"),
])
def test_a_named_target_is_never_swapped(qemu, on_host, kvm, script, why):
    qemu.script("kvm", **script)
    done = on_host(kvm, "--target", "kvm")
    assert done.returncode == 2 and why in done.stderr
    assert not any("tcg" in call["arguments"] for call in qemu.calls)


def test_a_kvm_that_stays_silent_is_given_up(qemu, on_host):
    qemu.script("kvm")
    done = on_host("", "--target", "kvm", first_byte=0.1)
    assert done.returncode == 2 and "KVM cannot run the firmware" in done.stderr


def test_an_unknown_cpu_does_not_fall_back(qemu, on_host):
    done = on_host("unusable='no device'", "--cpu", "zen44")
    assert (done.returncode, qemu.calls) == (2, []) and "zen44" in done.stderr


@pytest.mark.deep
def test_a_series_reads_its_dump_before_it_clears_and_says_things_once(tmp_path, qemu, on_host):
    (tmp_path / "out").mkdir()
    shutil.copy(FIRST_RELEASE, tmp_path / "out/report.tap")
    assert on_host("", "--cpu", "out/report.tap", "--repeat", "2").returncode == 0
    assert on_host("unusable='no device'", "--repeat", "1").stderr.count("Falling back") == 1


def test_a_fault_brings_its_own_setting(qemu, on_host):
    fault = max(catalogue.faults().values(), key=lambda fault: (fault.smp, len(fault.options)))
    done = on_host("", "--fault", fault.name, CI="true")
    call, = qemu.calls
    assert done.returncode == 0 and f"model as {fault.profile}" in done.stderr
    assert {f"faults={fault.name}", *fault.options} <= set(call["options"])
    assert f"-smp {fault.smp} " in " ".join(call["arguments"])
