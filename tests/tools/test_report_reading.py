"""Logs as people capture them read the same as clean ones, and broken ones never pass."""

import base64
import gzip
import io
import html
import json
import quopri
import random
import re
import subprocess
import textwrap
import tracemalloc

import pytest
from pmucheck_report import (InputError, LogReader, files, read_bytes, read_log, render_html, render_json,
                             render_junit)
from report_samples import (FIRST_RELEASE, HOSTILE, cut_in, finding, only_report, passed, resealed, run_of,
                            sample)

CLEAN = sample({"msr.reserved": finding(message=HOSTILE), "enum.odd": finding("advisory"),
                "smp.stuck": finding("error")}, header={"warning": "the clock is unsteady"})
FIRMWARE = b'\x1b[2J\x1b[01;01H\x1b[=3h\x1b[2JBdsDxe: loading Boot0001 "UEFI Misc Device"\r\n\xff\xfe\x80'


def each_line(edit):
    return b"".join(edit(line) for line in CLEAN.splitlines(keepends=True))


def with_clock(prefix, log):
    """`prefix` is given a line's number."""
    return b"".join(prefix(number) + line for number, line in enumerate(log.splitlines(keepends=True)))


def prefixed(prefix):
    return each_line(lambda line: prefix + line)


def with_stray_bytes():
    generator = random.Random(1)
    strays = [b""] * 20 + [b"\0", b"\xff", b"\x80", b"\xa0", b"\x11", b"\x13", b"\x07", b"\x7f"]
    return b"".join(bytes([byte]) + generator.choice(strays) for byte in CLEAN)


CAPTURES = {
    "firmware noise": FIRMWARE + CLEAN + b"Shell> reset -s\r\n",
    "noise with no line end": b"Starting Boot0001..." + CLEAN,
    "noise like a byte order mark": b"\xff\xfe\0\0XY\r\n" + CLEAN,
    "noise between lines": each_line(lambda line: line + b"[  12.5] kvm: vcpu0 ignored rdmsr: 0x3f1\n"),
    "colours": each_line(lambda line: b"\x1b[0m\x1b[37m" + line[:3] + b"\x1b(B" + line[3:]),
    "window title": each_line(lambda line: b"\x1b]0;ok 9 - a.b\x07" + line),
    "LF": CLEAN.replace(b"\r\n", b"\n"),
    "CR": CLEAN.replace(b"\r\n", b"\r"),
    "CR CR LF": CLEAN.replace(b"\r\n", b"\r\r\n"),
    "CR NUL LF": CLEAN.replace(b"\r\n", b"\r\0\n"),
    "stray bytes": with_stray_bytes(),
    "trailing spaces": CLEAN.replace(b"\r\n", b"   \r\n"),
    "no last line end": CLEAN.rstrip(),
    "indentation lost": each_line(bytes.lstrip),
    "PuTTY": b"=~=~=~=~=~=~=~=~=~=~=~= PuTTY log 2026.01.05 10:11:12 =~=~=~=~=~=~=~=~=~=~=~=\r\n" + CLEAN,
    "minicom": b"Welcome to minicom 2.8\n\nOPTIONS: I18n\nPort /dev/ttyUSB0, 10:11:12\n\n" + CLEAN,
    "ipmitool": b"[SOL Session operational.  Use ~? for help]\r\n" + CLEAN + b"~. [terminated ipmitool]\n",
    "minicom timestamps": prefixed(b"[2026-01-05 10:11:12.123] "),
    "ts": prefixed(b"Jan 05 10:11:12 "),
    "grabserial": prefixed(b"[12.000101 0.000020] "),
    "GitHub Actions": prefixed(b"2026-01-05T10:11:12.1234567Z "),
    "journal": prefixed(b"Jan 05 10:11:12 host qemu[812]: "),
    "tight timestamps": prefixed(b"[10:11:12]"),
    "a comment": prefixed(b"# "),
    "nested in kselftest": prefixed(b"# # "),
    "journal without indentation": each_line(lambda line: b"Jan 05 10:11:12 host qemu[8]: " + line.lstrip()),
    "journal at the end of a month": with_clock(
        lambda line: b"Jan 31 23:59:59 q[8]: " if line < 20 else b"Feb  1 00:00:00 q[8]: ",
        each_line(bytes.lstrip)),
    "a clock that gains a digit": with_clock(lambda line: b"[%d.5] " % line, each_line(bytes.lstrip)),
    "rsyslog": prefixed(b"Jan  5 10:11:12 host qemu: #033[0m").replace(b"\r", b"#015"),
    "rsyslog, in one message": CLEAN.replace(b"\r\n", b"#015#012") + b"\n",
    "cat -v": CLEAN.replace(b"\r", b"^M"),
    "quoted in mail": prefixed(b"> "),
    "pasted from a web page": CLEAN.replace(b" ", "\N{NO-BREAK SPACE}".encode()),
    "UTF-8 mark": CLEAN.decode().encode("utf-8-sig"),
    "PowerShell": ("\u2591\u250a noise\r\n" + CLEAN.decode().replace("ok", "o\u2592k")).encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + CLEAN.decode()).encode("utf-16-be"),
    "UTF-16 without a mark": CLEAN.decode().encode("utf-16-le"),
    "narrow appended to wide": "first try\r\n".encode("utf-16") + CLEAN,
    "wide appended to narrow": b"first try\r\n" + CLEAN.decode().encode("utf-16"),
    "UTF-32": CLEAN.decode().encode("utf-32"),
    "after other TAP": b"TAP version 13\n1..1\nok 1 - kvm.selftest\n" + CLEAN,
}


def test_a_clean_report_is_read_in_full():
    report = only_report(CLEAN)
    assert (report.verdict, report.problems) == ("FAIL", [])
    assert report.header["cpu"] == "GenuineIntel 06-6a-06 Ice Lake-SP"
    assert report.core_types[0].features["pebs"] == "format=4"
    assert report.warnings == ["the clock is unsteady"]
    assert [(result.name, result.outcome) for result in report.findings] == [
        ("msr.reserved", "fail"), ("smp.stuck", "error"), ("enum.odd", "advisory")]
    assert report.result("msr.reserved").message == HOSTILE
    assert report.result("counter.counts").details == {"cases": 2}
    assert report.result("ibs.op.samples").reason == "no IBS"


@pytest.mark.parametrize("capture", CAPTURES)
@pytest.mark.parametrize("piece", [1, 1 << 20])
def test_a_capture_reads_like_the_clean_report(capture, piece):
    log, lines = CAPTURES[capture], []
    follower = LogReader(on_line=lines.append)
    for start in range(0, len(log), piece):
        follower.feed(log[start:start + piece])
    assert follower.close() == [only_report(CLEAN)]
    clean_lines = CLEAN.decode().splitlines()
    assert lines[-len(clean_lines):] == clean_lines


def folded(log, width):
    """As a terminal does it, which keeps no space at the end of a row."""
    return b"".join(line[start:start + width].rstrip() + b"\n"
                    for line in log.splitlines() for start in range(0, len(line), width))


def with_prefix(prefix, log):
    return b"".join(prefix + line for line in log.splitlines(keepends=True))


def docker_log(log):
    return "".join(json.dumps({"log": line, "stream": "stdout", "time": "2026-01-05T10:11:12Z"}) + "\n"
                   for line in log.decode().splitlines(keepends=True)).encode()


REWRITTEN = {
    **{f"{width} columns": lambda log, width=width: folded(log, width) for width in (40, 72, 79, 80, 100)},
    "folded after a prefix": lambda log: folded(with_prefix(b"Jan 05 10:11:12 host qemu[8]: ", log), 80),
    "quoted after folding": lambda log: with_prefix(b"> ", folded(log, 72)),
    "folded between words": lambda log: "\n".join(
        textwrap.fill(line, 72, break_on_hyphens=False) for line in log.decode().splitlines()).encode(),
    "timed after folding": lambda log: with_clock(lambda line: b"[%d] " % (line // 10), folded(log, 80)),
    "folded among kernel messages": lambda log: folded(log, 82).replace(
        b"\n# cpuid", b"\n[   12.500000] kvm: ignored rdmsr\n# cpuid"),
    "fold -s": lambda log: subprocess.check_output(["fold", "-s"], input=log.replace(b"\r", b"")),
    "EC2's API": lambda log: json.dumps({"Output": base64.b64encode(log).decode()}).encode(),
    "AWS": lambda log: json.dumps({"InstanceId": "i-1", "Output": log.decode()}, indent=4).encode(),
    "Google, from PowerShell": lambda log: json.dumps({"contents": log.decode(), "next": 9}).encode("utf-16"),
    "one JSON string": lambda log: json.dumps(log.decode()).encode(),
    "events": lambda log: json.dumps([{"message": text} for text in log.decode().split("\n")]).encode(),
    "Docker": docker_log,
    "Docker, still writing": lambda log: docker_log(log) + b'{"log":"Shel',
    "text that starts like JSON": lambda log: b'{"QMP": {}}\n"x\n' + log,
}


@pytest.mark.parametrize("form", REWRITTEN)
@pytest.mark.parametrize("seal", [bytes, resealed], ids=["first release", "checksum"])
def test_a_folded_or_wrapped_up_report_reads_like_the_clean_one(form, seal):
    log = seal(FIRST_RELEASE.read_bytes()) * 2
    assert read_bytes(REWRITTEN[form](log)) == read_bytes(log)


def test_a_folded_report_keeps_its_true_problem():
    log = resealed(FIRST_RELEASE.read_bytes())
    assert only_report(folded(cut_in(log, "counter.counts"), 80)).problems == [
        "The log stops while counter.counts was running."]
    [sign] = only_report(folded(log.replace(b"0x07300402", b"0x06300402"), 80)).damage
    assert "checksum" in sign


@pytest.mark.parametrize("cause, rewrite", {
    "cut or folded at 80 columns": lambda log: b"".join(line[:80] + b"\n" for line in log.splitlines()),
    "cut or folded at": lambda log: folded(folded(log, 100), 72),
    "a web page": lambda log: b"<html><pre>\n" + html.escape(log.decode()).encode(),
    "quoted-printable": lambda log: (b"Content-Transfer-Encoding: quoted-printable\n\n"
                                     + quopri.encodestring(log)),
    "JSON that is cut short": lambda log: docker_log(b"Booting\n" + log)[3:],
    "as in CSV": lambda log: b"".join(b'1,"%s"\n' % line for line in log.splitlines()),
    "an editor": lambda log: log.replace(b': "', ": \u201c".encode()),
    "not match the checksum": lambda log: docker_log(log.replace(b"0x07300402", b"0x06300402")),
}.items(), ids=lambda value: value if isinstance(value, str) else "")
def test_damage_is_put_down_to_its_cause(cause, rewrite):
    assert cause in only_report(rewrite(resealed(FIRST_RELEASE.read_bytes()))).damage[0]


@pytest.mark.parametrize("log, cause", [
    (b"", "it is empty"),
    (base64.encodebytes(b"x" * 50 + CLEAN), "base64"),
    (prefixed(b"# guest: "), "a prefix"),
    (base64.b64encode(b"x" + CLEAN), "base64"),
    (json.dumps({"Output": CLEAN.decode()}).encode()[:-9], "JSON that is cut short"),
    (render_json([run_of(CLEAN)]).encode(), "JSON that pmucheck wrote"),
    (render_junit([run_of(CLEAN)]).encode(), "JUnit XML"),
    (render_html([run_of(CLEAN)]).encode(), "a web page"),
    (b"[ 0.1] Linux\npmucheck: starting QEMU\n", "the log of the emulated host"),
    (b"TAP version 13\n1..1\nok 1 - kvm.selftest\n", "another program's"),
    (b"[" * 100_000 + b"{", "starts with the line"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_file_without_a_report_is_named_for_what_it_is(log, cause):
    said = []
    assert list(files.iter_stream(io.BytesIO(log), "log", said.append)) == []
    assert cause in said[0]


@pytest.mark.parametrize("text", ["TAP version 13", "not ok 1 - a.b", "# verdict: FAIL (x)", "Bail out! x",
                                  "# model: start run=1", "1..1"])
def test_text_from_the_subject_cannot_pose_as_a_line(text):
    report = only_report(sample({"enum.brand": passed(observed=text)}, header={"brand": text}))
    assert (report.verdict, report.is_model, report.header["brand"]) == ("PASS", False, text)
    assert report.result("enum.brand").details == {"observed": text}


def test_each_boot_is_a_report():
    reports = read_bytes(cut_in(sample(), "pebs.records") + FIRMWARE + sample() + FIRMWARE + CLEAN)
    assert [(report.boot, report.verdict) for report in reports] == [
        (1, "INCOMPLETE"), (2, "PASS"), (3, "FAIL")]


def test_the_model_s_lines_stay_with_their_run():
    first, second = read_bytes(b"# model: start run=1\n" + sample() + b"# model: end run=1\n"
                               b"# model: start run=2\n" + sample() + b"# model: left-changed 0x38f\n")
    assert first.model_lines == ["start run=1", "end run=1"]
    assert second.model_lines == ["start run=2", "left-changed 0x38f"]
    assert first.is_model and first.verdict == "PASS"


def test_a_log_that_stops_names_the_running_check():
    report = only_report(cut_in(CLEAN, "smp.stuck"))
    assert report.verdict == "INCOMPLETE"
    assert report.problems == ["The log stops while smp.stuck was running."]


def test_a_log_cut_anywhere_before_its_verdict_is_incomplete():
    log = sample()
    for end in range(len("TAP version 13\r\n# format: 1"), log.rindex(b")") + 1):
        report = only_report(log[:end])
        assert report.verdict == "INCOMPLETE" and report.stopped_early, log[:end]
        assert not report.damage or not report.has_checksum, log[:end]


def test_losing_any_lines_is_never_a_pass():
    lines = sample(header={"warning": "x"}).splitlines(keepends=True)
    for start in range(len(lines)):
        for end in range(start + 1, len(lines) + 1):
            reports = read_bytes(b"".join(lines[:start] + lines[end:]))
            assert all(report.verdict == "INCOMPLETE" for report in reports), (start, end)


@pytest.mark.parametrize("lost, sign", [
    (rb"# run: pebs.records.*?\.\.\.\r\n", "result 7 is missing"),
    (rb"ok 7 - pebs.records.*?\.\.\.\r\n", "pebs.records started and has no result"),
    (rb"# run: pebs.records\r\n", "the line that starts pebs.records is missing"),
    (rb"# hypervisor: \w+\r\n", "the header has no hypervisor line"),
    (rb"1\.\.10\r\n", "the plan line is missing"),
    (rb"  ---\r\n", "the details of enum.model-implies-pebs have no start"),
    (rb"  \.\.\.\r\n", "the details of enum.model-implies-pebs have no end"),
    (rb"TAP version 13\r\n", "the start of the report is missing"),
])
def test_a_loss_is_named(lost, sign):
    assert sign in only_report(re.sub(lost, b"", sample(), count=1, flags=re.DOTALL)).damage


def test_a_failure_that_lost_its_not_is_still_a_failure():
    report = only_report(sample({"lbr.chain": finding()}).replace(b"not ok", b"t ok"))
    assert report.verdict == "FAIL"
    assert "the verdict counts 8 passed, 1 failed" in report.problems[-1]


def test_two_boots_spliced_by_a_loss_do_not_pass():
    log = sample()
    spliced = cut_in(log, "pebs.records") + log[log.index(b"# run: counter.counts"):]
    assert only_report(spliced).verdict == "INCOMPLETE"


def test_bad_options_give_their_cause():
    report = only_report(b"TAP version 13\n# format: 1\nBail out! no such option\n"
                         b"# verdict: INCOMPLETE (bad options)\n")
    assert (report.verdict, report.problems) == ("INCOMPLETE", ["The payload gave up: no such option"])


@pytest.mark.parametrize("log, cause", [
    (CLEAN.replace(b"format: 1", b"format: 2"), "in format 2"),
    (gzip.compress(CLEAN), "compressed with gzip"),
    (cut_in(CLEAN, "lbr.chain") + (b"# warning: " + b"x" * 60_000 + b"\n") * 300, "16 MiB for one report"),
    (cut_in(CLEAN, "lbr.chain") + b"# core-type: x\n" * 64, "64 core types"),
], ids=["newer", "packed", "huge", "core types"])
def test_what_cannot_be_read_is_refused_with_its_cause(log, cause):
    with pytest.raises(InputError, match=cause):
        read_bytes(log)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "big.log", "wb") as log:
        log.write(gzip.compress(b"reading this would give another message"))
        log.truncate(files.MAX_LOG_BYTES + 1)
    with pytest.raises(InputError, match="limit of 256 MiB"):
        read_log(tmp_path / "big.log")


def test_a_stream_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(files, "MAX_LOG_BYTES", 1000)
    with pytest.raises(InputError, match="larger than the limit"):
        read_bytes(CLEAN)


@pytest.mark.parametrize("noise", [b"x", b"firmware says something or other " * 3 + b"\n", b"\x1b[1"])
def test_memory_does_not_grow_with_the_log(noise):
    stream = io.BytesIO(noise * ((16 << 20) // len(noise)) + b"\x1b[0m" + CLEAN)
    tracemalloc.start()
    reports = list(files.iter_stream(stream, "log"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert reports == [only_report(CLEAN)]
    assert peak < 8 << 20
