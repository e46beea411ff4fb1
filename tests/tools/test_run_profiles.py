"""What --cpu makes of a CPUID dump or a report."""

import re

import pytest
from pmucheck_run import catalogue, inputs
from pmucheck_run.errors import SetupError
from report_samples import FIRST_RELEASE, cut_in, resealed, sample

LEAF_0 = "0x00000000 0x00: eax=0x0000001b ebx=0x756e6547 ecx=0x6c65746e edx=0x49656e69"
LEAF_A = "0x0000000a 0x00: eax=0x08300805 ebx=0x00000000 ecx=0x0000000f edx=0x00008604"
REPORT = FIRST_RELEASE.read_bytes()
LEAVES = re.findall("# cpuid: (.*)", REPORT.decode())
DUMP = "".join(["CPU:\n", *(f"   {leaf}\n" for leaf in LEAVES)]).encode()


def profile_of(tmp_path, data):
    (tmp_path / "cpu").write_bytes(data)
    return inputs.read_profile(tmp_path / "cpu").decode().splitlines()


@pytest.mark.parametrize("encoding", ["ascii", "utf-16"])
def test_a_dump_keeps_its_leaves_msrs_and_traits(tmp_path, encoding):
    text = f"$ cpuid -r -1\r\n   {LEAF_0}\r\n[12:00] {LEAF_A}\r\nmsr 0x345: 0xf4c5\r\ntrait skid 3"
    lines = profile_of(tmp_path, text.encode(encoding))
    assert lines == [LEAF_0, LEAF_A, "msr 0x345: 0xf4c5", "trait skid 3"]


def test_every_shipped_profile_is_read_whole():
    for path in catalogue.profiles().values():
        lines = [line for line in path.read_text().splitlines() if line and not line.startswith("#")]
        assert inputs.read_profile(path).decode().splitlines() == lines


def dump_of_every_cpu(*core_types):
    leaves = [f"0x0000001a 0x00: eax={eax:#010x} ebx=0x0 ecx=0x0 edx=0x0" for eax in core_types]
    blocks = ["\n   ".join([f"\nCPU {cpu}:", *LEAVES, leaf]) for cpu, leaf in enumerate(leaves)]
    return ("".join(blocks) + "\nmsr 0x345: gp\n").encode(), leaves


def test_a_dump_of_like_cpus_gives_one_of_them(tmp_path):
    dump, leaves = dump_of_every_cpu(0, 0, 0)
    assert profile_of(tmp_path, dump) == ["msr 0x345: gp", *LEAVES, leaves[0]]


def test_a_dump_of_a_hybrid_keeps_its_core_types_apart(tmp_path):
    dump, leaves = dump_of_every_cpu(0x40000001, 0x40000001, 0x20000001)
    assert profile_of(tmp_path, dump) == ["msr 0x345: gp",
                                          "core-type: 0x40000001, cpus 0,1", *LEAVES, leaves[0],
                                          "core-type: 0x20000001, cpus 2", *LEAVES, leaves[2]]


def without_leaf_a(data):
    return re.sub(rb".*0x0000000a 0x00.*\n", b"", data)


@pytest.mark.parametrize("data, cause", [
    (DUMP.replace(b" edx=0x00008603", b"\nedx=0x00008603"), "cut short or wrapped"),
    (DUMP[:DUMP.index(b"8603")], "cut short or wrapped"),
    (DUMP.replace(b"0x07300402", b"0x0730402"), "cut short or wrapped"),
    (DUMP + b"msr 0x345: 0x20o0\n", "cut short or wrapped"),
    (without_leaf_a(DUMP), "leaf 0xa is missing"),
    (DUMP[:DUMP.index(b"   0x80000000")], "leaf 0x80000000 is missing"),
    (without_leaf_a(cut_in(REPORT.replace(b"\n", b"\r\n"), "msr.alive")), "damaged.*leaf 0xa is missing"),
    (REPORT.replace(b"msr: 0x345", b"msr: 0x35"), "damaged.*MSR 0x345 is missing"),
    (REPORT[:REPORT.index(b"# msr: 0x345")], "stops before it has described"),
    (cut_in(resealed(REPORT), "msr.alive").replace(b"0x07300402", b"0x06300402"), "damaged.*checksum"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_damage_is_never_replayed(tmp_path, data, cause):
    with pytest.raises(SetupError, match=cause):
        profile_of(tmp_path, data)


def test_a_report_without_a_checksum_is_replayed_with_a_warning(tmp_path, capfd):
    assert profile_of(tmp_path, REPORT) == profile_of(tmp_path, resealed(REPORT))
    assert capfd.readouterr().err.count("has no checksum") == 1


def test_the_report_of_a_run_that_hung_is_replayed(tmp_path):
    assert profile_of(tmp_path, cut_in(resealed(REPORT), "msr.alive")) == profile_of(tmp_path, REPORT)


def test_a_messy_log_gives_its_last_report_with_each_core_type(tmp_path):
    hybrid = sample(features={"cpuid": LEAF_0, "msr": "0x345: gp"}, core_types={"Core": {}, "Atom": {}})
    lines = [*REPORT.splitlines(), *hybrid.splitlines(), b"TAP version 13", b"# format: 1"]
    log = b"".join(b"[ 1.5] \x1b[0m" + line + b"\0\r\r\n" for line in lines)
    assert profile_of(tmp_path, log) == ["core-type: Core, cpus 0", LEAF_0, "msr 0x345: gp",
                                         "core-type: Atom, cpus 1", LEAF_0, "msr 0x345: gp"]
