"""The header as the first release of format 1 wrote it: the only test of lines that no checksum covers."""

from __future__ import annotations

import re
import struct
from typing import Mapping

from .report import CoreType, Report

PERF_CAPABILITIES = "0x345"
_PDCM = 1 << 15  # in ECX of leaf 1: there is a PERF_CAPABILITIES
_INTEL = "ebx=0x756e6547"  # in leaf 0
_MOST_LEGACY_COUNTERS = 10
_HYPERVISOR = 0x40000000
_EXTENDED = 0x80000000
# Every report and dump has these, up to the highest leaf that the processor gives.
_LEAVES = (0, 1, 7, 0xA, 0x14, 0x1A, 0x1C, 0x23, _EXTENDED, 0x80000001, 0x80000008, 0x8000001B, 0x80000022)

# H is a hexadecimal number, N a decimal one, B a truth, R a register, L a list of CPUs and O an option.
_TERMS = {"H": "0x(?:0|[1-9a-f][0-9a-f]*)", "N": "(?:0|[1-9][0-9]*)", "B": "(?:yes|no)", "R": "0x[0-9a-f]{8}",
          "L": r"(?:\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*(?:,\.\.\.)?)?",
          "O": r"(?:(?:only|skip|cpus|effort|soak|seed)=[^ =]+|script=\S+|counting=off"
               r"|(?:hazards|lock-vmx|verbose|trace)=on)"}
_FURTHER_WORDS = "(?: [a-z0-9-]+(?:=[a-z0-9,.-]+)?)*"
_FORMS = {
    "format": "<N>",
    "version": r"pmucheck \d+\.\d+\.\d+\S*",
    "cpu": r".*[0-9a-f]{2,3}-[0-9a-f]{2}-[0-9a-f]{2}(?: .+)?",
    "microcode": "<H>|unknown",
    "options": "defaults|<O>(?: <O>)*|.{1000,}",  # the payload cuts a longer line anywhere
    "cpus": "<L> of <N>",
    "core-type": r"(?:uniform|(?:Core|Atom) \(<H>\)), cpus <L>",
    "pmu": "none|(?:intel|amd) version=<N> general=<H> general-width=<N> fixed=<H> fixed-width=<N> "
           "events=<H> (?:full-width=<B> metrics|core-extension)=<B>" + _FURTHER_WORDS,
    "pebs": "none|format=(?:<N>|architectural) general=<H> fixed=<H> groups=<H> trap-like=<B> via-pt=<B>"
            + _FURTHER_WORDS,
    "lbr": "none|kind=(?:none bts=yes|(?:legacy format=<N>|architectural|amd-pair|amd-v2) "
           "depth=(?:<N>|unknown) filters=<B> call-stack=<B> mispredict=<B> cycles=<B> "
           "(?:bts|brs=<B> ibs-fetch=<B> ibs-op)=<B>)" + _FURTHER_WORDS,
    "errata": "none|jitter=<N> skid=<N>" + _FURTHER_WORDS,
    "cpuid": "<R> 0x[0-9a-f]{2}: eax=<R> ebx=<R> ecx=<R> edx=<R>",
    "msr": "<H>: (?:0x[0-9a-f]{16}|gp)",
}
_PATTERNS = {key: re.compile(re.sub("<(.)>", lambda term: _TERMS[str(term[1])], form))
             for key, form in _FORMS.items()}
_HEADER_LINES = ("brand", "microcode", "firmware", "options", "cpus")
_FEATURE_LINES = ("pmu", "pebs", "lbr", "errata")


def is_well_formed(key: str, value: str) -> bool:
    """A line that this release does not know is, unless it is a register's with its key garbled."""
    if key in _PATTERNS:
        return _PATTERNS[key].fullmatch(value) is not None
    return not (_PATTERNS["cpuid"].fullmatch(value) or _PATTERNS["msr"].fullmatch(value))


def _leaf(cpuid: Mapping[str, str], number: int) -> str:
    return cpuid.get(f"{number:#010x} 0x00", "")


def _register(leaf: str, name: str) -> int:
    found = re.search(rf"{name}=0x([0-9a-f]{{8}})\b", leaf)
    return int(found[1], 16) if found else 0


def missing_leaves(cpuid: Mapping[str, str]) -> list[int]:
    """Those that the other leaves promise. `cpuid` is as in CoreType."""
    return [number for number in _LEAVES if not _leaf(cpuid, number)
            and number <= max(_register(_leaf(cpuid, number & _EXTENDED), "eax"), number & _EXTENDED)]


def _names_another_hypervisor(report: Report) -> bool:
    """One wrong letter would let the reference model pass for a machine."""
    leaf = _leaf(report.core_types[0].cpuid, _HYPERVISOR)
    signature = struct.pack("<3I", *(_register(leaf, name) for name in ("ebx", "ecx", "edx")))
    due, named = (re.findall("[!->@-~]", text) for text in (  # a ? stands for what cannot be printed
        signature.partition(b"\0")[0].decode("latin-1"), report.header.get("hypervisor", "")))
    return bool(due and named) and due != named


def _describes_another_pmu(kind: CoreType) -> bool:
    """Compares the words of Intel's pmu line that come straight from leaf 0xA."""
    leaf, words = _leaf(kind.cpuid, 0xA), kind.features.get("pmu", "").split()
    version, counters, width, _ = _register(leaf, "eax").to_bytes(4, "little")
    due = {f"version={version}", f"general-width={width}"}
    if version >= 2:
        due.add(f"fixed-width={_register(leaf, 'edx') >> 5 & 0xff}")
    if counters <= _MOST_LEGACY_COUNTERS and not _register(_leaf(kind.cpuid, 0x23), "eax"):
        due.add(f"general={(1 << counters) - 1:#x}")
    return bool(leaf) and "intel" in words and not due <= set(words)


def flaws(report: Report) -> list[str]:
    """Where a header that has ended departs from its own CPUID."""
    if not report.core_types:
        return ["it has no core-type line"]
    lacking = [f"the {key} line" for key in _HEADER_LINES if key not in report.header]
    for kind in report.core_types:
        lacking += [f"the {key} line" for key in _FEATURE_LINES if key not in kind.features]
        lacking += [f"CPUID leaf {number:#x}" for number in missing_leaves(kind.cpuid)]
        if (_INTEL in _leaf(kind.cpuid, 0) and _register(_leaf(kind.cpuid, 1), "ecx") & _PDCM
                and PERF_CAPABILITIES not in kind.msrs):
            lacking.append(f"MSR {PERF_CAPABILITIES}")
    wrong = ["hypervisor"] * _names_another_hypervisor(report)
    wrong += ["pmu"] * any(map(_describes_another_pmu, report.core_types))
    return [*(f"{what} is missing" for what in lacking),
            *(f"the {key} line does not match CPUID" for key in wrong)]
