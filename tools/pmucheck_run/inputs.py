"""Checks the files that the user names, before anything boots."""

from __future__ import annotations

import struct
from pathlib import Path

from pmucheck_report import InputError, Report, read_bytes
from pmucheck_report.files import MAX_LOG_BYTES, read_bounded

from . import console, cpuid_dump
from .errors import UsageError

PE_OFFSET_FIELD = 0x3C
PE_X86_64 = b"PE\0\0\x64\x86"


def _read(flag: str, path: Path) -> bytes:
    try:
        return read_bounded(path, MAX_LOG_BYTES, "an input")
    except InputError as error:
        raise UsageError(f"{flag} {error}") from error


def check_payload(path: Path) -> None:
    data = _read("--payload", path)
    header = struct.unpack_from("<I", data, PE_OFFSET_FIELD)[0] if len(data) >= PE_OFFSET_FIELD + 4 else 0
    if not data.startswith(b"MZ") or not data.startswith(PE_X86_64, header):
        raise UsageError(f"--payload {path}: not an x86-64 EFI program")


def _lines_of_report(report: Report) -> list[str]:
    if report.damage:
        raise InputError(f"the report is damaged, so it is not replayed: {report.damage[0]}")
    if not report.describes_pmu:
        raise InputError("the report stops before it has described the processor")
    for caveat in report.caveats:
        console.say(f"--cpu {report.source}: {caveat}")
    lines = []
    for core_type in report.core_types:
        if len(report.core_types) > 1:
            lines.append(f"core-type: {core_type.name}, cpus {core_type.cpus}")
        lines += [f"{leaf}: {registers}" for leaf, registers in core_type.cpuid.items()]
        lines += [f"msr {index}: {value}" for index, value in core_type.msrs.items()]
    return lines


def read_profile(path: Path) -> bytes:
    """A profile for the model, from a CPUID dump or from the last report in a captured log."""
    data = _read("--cpu", path)
    reports = [report for report in read_bytes(data, str(path)) if report.core_types or report.damage]
    try:
        lines = _lines_of_report(reports[-1]) if reports else cpuid_dump.profile_lines(data)
        if not any(map(cpuid_dump.FIRST_LEAF.match, lines)):
            raise InputError("it has no CPUID leaf 0; give the output of `cpuid -r -1`, or a pmucheck report")
    except InputError as error:
        raise UsageError(f"--cpu {path}: {error}") from error
    return "\n".join([*lines, ""]).encode()
