"""A report that has changed on its way is never read as sound."""

import random
import re

import pytest
from pmucheck_report import InputError, LogReader, read_bytes, render_html, render_junit, render_summary
from pmucheck_report.diff import compare, render_diff
from pmucheck_report.report import NO_CHECKSUM
from report_samples import FIRST_RELEASE, finding, only_report, resealed, run_of, sample

OLD = FIRST_RELEASE.read_bytes()
# The real header, with two results.
SMALL = OLD[:OLD.index(b"# run: enum.misc-enable")] + (
    b"ok 2 - pebs.records # SKIP no PEBS\n1..2\n# lines: 36\n"
    b"# verdict: PASS (1 passed, 0 failed, 0 advisory, 1 skipped)\n")
CONTEXT = {"date": "2026-01-05T10:11:12Z", "host-kernel": "6.12 \u00e9\nok 9 - a.b ", "host-qemu": ""}


def changed(log, place, bit):
    """Bit 8 stands for the loss of the byte."""
    return log[:place] + (bytes([log[place] ^ 1 << bit]) if bit < 8 else b"") + log[place + 1:]


def misread(log, changes):
    """The changes after which the log seems sound, with other values."""
    def is_misread(data):
        try:
            return any(not report.problems and report != clean for report in read_bytes(data))
        except InputError:
            return False

    clean = only_report(log)
    assert not clean.problems
    return [change for change in changes if is_misread(changed(log, *change))]


def test_no_lost_byte_or_flipped_bit_is_misread():
    log, generator = resealed(SMALL), random.Random(1)
    changes = [(place, generator.choice([8, generator.randrange(8)])) for place in range(len(log))]
    assert misread(log, changes) == []


@pytest.mark.deep
def test_none_is_in_any_place():
    log = resealed(SMALL)
    assert misread(log, [(place, bit) for place in range(len(log)) for bit in range(9)]) == []


def test_without_a_checksum_no_byte_lost_from_a_register_is_misread():
    registers = range(SMALL.index(b"# cpuid: "), SMALL.index(b"# msr: 0x8b"))
    capabilities = range(SMALL.index(b"# msr: 0x345"), SMALL.index(b"# run: "))
    assert misread(SMALL, [(place, 8) for place in [*registers[::3], *capabilities]]) == []


@pytest.mark.parametrize("old, new, sign", [
    (b"general=0xf ", b"general=0x[ 12.345678] usb 1-1: new device\nf ", "a kernel message interrupts"),
    (b"no PEBS", b"no[ 12.345678] usb 1-1: new device\n PEBS", "a kernel message interrupts the result line"),
    (b" general-width", b" generl-width", "the pmu line is garbled"),
    (b"edx=0x00008603", b"edx=0x0000863", "the cpuid line is garbled"),
    (b"cpuid: 0x0000000a", b"cpuid: 0x0000000b", "CPUID leaf 0xa is missing"),
    (b"# pebs:", b"# pbs:", "the pebs line is missing"),
    (b"pmucheck-ref", b"pmucheck-rf", "the hypervisor line does not match CPUID"),
    (b"general-width=48", b"general-width=4", "the pmu line does not match CPUID"),
    (b"eax=0x07300402", b"eax=0x07300602", "the pmu line does not match CPUID"),
    (b"options: defaults", b"options: ony=pebs.*", "the options line is garbled"),
    (b"options: defaults", b"options: effort=2counting=off", "the options line is garbled"),
    (b"PASS (1", b"NO-PMU (1", "the verdict is NO-PMU"),
    (b"PASS (1", b"PAS (1", "the verdict line is garbled"),
])
def test_without_a_checksum_the_grammar_names_the_damage(old, new, sign):
    report = only_report(SMALL.replace(old, new))
    assert report.verdict == "INCOMPLETE" and sign in report.damage[0]


def test_a_made_up_report_needs_no_registers_but_a_real_one_may_not_lose_them():
    made_up = re.sub(rb"# (checksum|lines): .*\n", b"", sample())
    assert only_report(made_up).verdict == "PASS"
    assert only_report(re.sub(rb"# cpuid: .*\n", b"", SMALL)).verdict == "INCOMPLETE"


@pytest.mark.parametrize("render", [render_summary, render_html, render_junit])
@pytest.mark.parametrize("hosts", [1, 4])
def test_a_verdict_that_rests_on_no_checksum_says_so(render, hosts):
    assert NO_CHECKSUM in render([run_of(SMALL)] * hosts)
    assert "checksum" not in render([run_of(resealed(SMALL))] * hosts)


def test_so_does_a_decision_that_two_pmus_are_the_same():
    old, new, hung = map(run_of, (SMALL, resealed(SMALL), SMALL[:SMALL.index(b"ok 1 ")]))
    assert render_diff(compare(old, new, same_pmu=True)).count(NO_CHECKSUM) == 1
    for render in (render_summary, render_html):
        assert "2 with no checksum" in render([old, hung, new, new])


def test_a_failure_stands_in_a_damaged_report():
    report = only_report(sample({"lbr.chain": finding()}).replace(b"1005", b"1004"))
    assert report.verdict == "FAIL" and "damaged: its results do not match the checksum" in report.problems[0]


@pytest.mark.parametrize("pattern, replacement", [
    (rb"# checksum.*\n", b""), (rb"# checksum.*\n(?=# verdict)", b""), (rb"(?=# verdict)", b"# warning: x\n"),
    (rb"(?=# cpu:)", b"# label: x\n"), (rb"FAIL \(", b"PASS ("), (rb"FAIL \(", b"NO-PMU ("),
])
def test_an_edit_is_damage(pattern, replacement):
    report = only_report(re.sub(pattern, replacement, sample({"lbr.chain": finding()})))
    assert report.damage and report.verdict in ("FAIL", "INCOMPLETE")


def test_a_later_release_may_add_and_change_lines():
    later = SMALL.replace(b"metrics=no", b"metrics=maybe").replace(b"# run:", b"# new: 1\n# run:")
    report = only_report(resealed(later.replace(b"  cases", b'  new-key: "x"\n  cases')))
    assert (report.verdict, report.result("enum.capabilities").details["new-key"]) == ("PASS", "x")


def saved_with_context(log):
    lines = []
    reader = LogReader(on_line=lines.append, context=CONTEXT)
    reader.feed(log)
    return reader.close()[0], "".join(line + "\n" for line in lines).encode()


@pytest.mark.parametrize("log", [SMALL, resealed(SMALL)], ids=["first release", "checksum"])
def test_the_context_that_a_runner_adds_is_no_damage(log):
    live, saved = saved_with_context(log)
    assert live == only_report(saved) and live.verdict == "PASS"
    assert live.context == {"date": CONTEXT["date"], "host-kernel": "6.12 \\xe9\\x0aok 9 - a.b"}


def test_adding_the_context_hides_no_damage():
    live, saved = saved_with_context(resealed(SMALL).replace(b"0x07300402", b"0x07300403"))
    assert live.verdict == only_report(saved).verdict == "INCOMPLETE"
