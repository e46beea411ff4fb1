"""The release image on a USB stick, and the report that is saved on it."""

import itertools
import re

import pytest

from computer import Computer, Medium, at_verdict, await_true
from pmucheck_report import read_bytes
from pmucheck_run.supervisor import Ending

CLUSTER = 512
VERDICT_ROW = 23
QUICK = "only=rdpmc.vector end=poweroff"


def wire_report(boot) -> bytes:
    return re.search(rb"TAP version 13.*# verdict: [^\n]*\n", boot.serial, re.S)[0]


@pytest.fixture(scope="module")
def laptop(tmp_path_factory):
    """The image as shipped, on the least memory, with someone who reads the verdict and presses a key."""
    stick = Medium(tmp_path_factory.mktemp("laptop"))
    computer = Computer(*stick.on("xhci"), "-device", "VGA", memory="128")
    seen = {}

    def person(line):
        if at_verdict(line):
            seen["screen"] = computer.await_screen(lambda screen: screen.rows >= 25)
            seen["saved"] = stick.reports()
            seen["wire"] = (computer.work / str(computer.heard)).read_bytes()
            computer.press("spc")
        return seen and b"BdsDxe" in line

    return computer.boot(person), seen


def test_the_verdict_fits_the_screen_and_stays_until_a_key(laptop):
    boot, seen = laptop
    assert boot.report.verdict == "NO-PMU" and boot.report.header["options"] == "defaults"
    assert (seen["screen"].rows, seen["screen"].columns) == (25, 79)
    assert seen["screen"].background(VERDICT_ROW) != (0, 0, 0)
    assert at_verdict(seen["wire"].splitlines()[-1])
    assert "BdsDxe" in boot.text.partition("# verdict: ")[2]


def test_the_port_gets_each_line_once_and_nothing_of_the_screen(laptop):
    boot, seen = laptop
    boot.assert_complete()
    after_firmware = seen["wire"].rpartition(b"BdsDxe: starting")[2].partition(b"\n")[2]
    assert after_firmware == b"\r\n" + wire_report(boot)
    assert re.fullmatch(rb"([ -~]*\r\n)+", after_firmware)


def test_the_report_is_on_the_stick_before_the_key(laptop):
    boot, seen = laptop
    [(name, saved)] = seen["saved"].items()
    assert re.fullmatch(r"0001-[0-9a-f]{8}\.tap", name)
    assert saved == wire_report(boot).replace(b"\r", b"")


def test_a_check_that_stops_the_machine_twice_is_failed_and_the_rest_run(tmp_path):
    stick = Medium(tmp_path, "fatal-checks.img")
    stick.write("pmucheck.cfg", "only=virt.fatal.resets,virt.fatal.passes end=poweroff")
    boot = Computer(*stick.on("xhci")).boot()
    assert [report.running for report in boot.reports] == ["virt.fatal.resets", "virt.fatal.resets", None]
    assert [len(report.warnings) for report in boot.reports] == [0, 1, 0]
    assert boot.outcomes == {"virt.fatal.resets": "fail", "virt.fatal.passes": "pass"}
    assert "two earlier boots" in boot.report.result("virt.fatal.resets").message
    assert [read_bytes(saved)[0].running for saved in stick.reports().values()] == [
        report.running for report in boot.reports]


@pytest.mark.deep
def test_a_stick_that_is_pulled_out_costs_warnings_and_blames_no_check(tmp_path):
    stick = Medium(tmp_path).write("pmucheck.cfg", "end=poweroff")
    computer = Computer(*(word.replace("usb-storage,", "usb-storage,id=stick,") for word in stick.on("xhci")))
    pulled = []

    def pull(line):
        if line.startswith(b"# run: ") and not pulled:
            await_true(lambda: any(b"# run: " in saved for saved in stick.reports().values()))
            pulled.append(computer.ask("device_del", id="stick"))

    first = computer.boot(pull)
    first.assert_complete()
    [warning] = first.report.warnings
    assert warning.startswith("the saved report is cut short: ") and "removed" in warning
    second = computer.boot()
    assert second.outcomes == first.outcomes
    [warning] = second.report.warnings
    assert re.match(r"reports.0001-\w+\.tap ends in [a-z]+\.[a-z.-]+: .* the disk was removed", warning)


@pytest.mark.deep
def test_a_hang_is_held_only_against_that_machine_and_only_until_a_run_finishes(tmp_path):
    stick = Medium(tmp_path, "fatal-checks.img").write("pmucheck.cfg", "only=virt.fatal.hangs end=poweroff")

    def hangs(cpu):
        return "hanging" in Computer(*stick.on("sata"), cpu=cpu).boot(lambda line: b"hanging" in line).text

    assert [hangs(cpu) for cpu in ("max", "Nehalem", "max", "max", "max")] == [True, True, True, False, True]


def test_without_a_serial_port_the_report_is_saved_beside_older_ones(tmp_path):
    stick = Medium(tmp_path).write("pmucheck.cfg", QUICK)
    stick.mtools("mmd", "::reports")
    older = {"0041-0123abcd.tap": b"older\n", "notes.txt": b"mine\n"}
    for name, data in older.items():
        stick.write(f"reports/{name}", data)
    assert Computer(*stick.on("ehci"), ports=()).boot().exit.ending is Ending.EXITED
    saved = stick.reports()
    assert {name: saved.pop(name) for name in older} == older
    [(name, data)] = saved.items()
    assert name.startswith("0042-") and read_bytes(data)[0].verdict == "NO-PMU"


def fill(stick, leaving: int):
    stick.mtools("mmd", "::reports")
    free = int(re.search(rb"([\d ]+) bytes free", stick.mtools("mdir", "::"))[1].replace(b" ", b""))
    stick.write("ballast", bytes(free - leaving))


@pytest.mark.parametrize("trouble, warning", [
    ("read-only", "the report is not saved: the volume is read-only"),
    pytest.param("full", "the report is not saved: the volume is full", marks=pytest.mark.deep),
])
def test_a_stick_that_takes_nothing_costs_a_warning(tmp_path, trouble, warning):
    stick = Medium(tmp_path).write("pmucheck.cfg", QUICK)
    if trouble == "full":
        fill(stick, leaving=0)
    boot = Computer(*stick.on("xhci", read_only=trouble == "read-only")).boot()
    boot.assert_complete()
    assert boot.report.warnings == [warning]
    assert not stick.reports()


@pytest.mark.deep
def test_a_stick_that_fills_up_costs_a_warning_and_blames_no_check(tmp_path, laptop):
    first_flush = re.search(rb".*?# run: .*?\n", next(iter(laptop[1]["saved"].values())), re.S)[0]
    stick = Medium(tmp_path).write("pmucheck.cfg", "end=poweroff")
    fill(stick, leaving=-(-len(first_flush) // CLUSTER) * CLUSTER)
    boot = Computer(*stick.on("xhci")).boot()
    boot.assert_complete()
    assert boot.report.warnings == ["the saved report is cut short: the volume is full"]
    stick.mtools("mdel", "::ballast")
    assert Computer(*stick.on("xhci")).boot().outcomes == boot.outcomes


@pytest.mark.deep
def test_end_reboot_starts_the_machine_again(tmp_path):
    stick = Medium(tmp_path).write("pmucheck.cfg", f"{QUICK} end=reboot")
    verdicts = itertools.count(1)
    boot = Computer(*stick.on("sata")).boot(lambda line: at_verdict(line) and next(verdicts) == 2)
    assert [report.verdict for report in boot.reports[:2]] == ["NO-PMU", "NO-PMU"]
