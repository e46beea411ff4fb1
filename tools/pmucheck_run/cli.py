"""The command line. docs/running.md and docs/pmucheck.1 describe it."""

from __future__ import annotations

import argparse
import math
import re
import shlex
from pathlib import Path
from typing import NoReturn, Optional, Sequence

from . import console, script
from .errors import UsageError, did_you_mean
from .layout import COMMAND, version
from .targets import TARGETS, given

MAX_CPUS = 255  # more need an IOMMU and x2APIC
MAX_REPEATS = 1_000_000
# Of the flags in one row, the first cannot go with any of the others.
_CONFLICTS = (
    ("--list", "--explain"),
    ("--dry-run", "--gdb", "--bisect", "--repeat", "--until-fail"),
    ("--gdb", "--payload", "--timeout", "--bisect", "--repeat", "--until-fail"),
    ("--payload", "--bisect", "--repeat", "--until-fail"),
    ("--script", "--only", "--skip", "--require", "--payload", "--migrate", "--host-perf"),
    ("--tap", "--repeat", "--until-fail"),
    ("--migrate", "--host-perf", "--gdb", "--payload"),
    ("--host-perf", "--gdb"),
)

_DESCRIPTION = """\
Boots the pmucheck payload in a virtual machine, and reports whether its PMU keeps its promises.
With no --target it tests this machine's KVM, or says why it cannot and runs the reference model.
--target kvm-on-model tests a kernel's real KVM on an emulated processor, and needs no PMU or /dev/kvm.
--target xen-on-model does the same for Xen."""
_EPILOG = """\
Arguments after -- go to the QEMU under test, or to Bochs as lines of configuration.
Several --cpu, --kernel, --qemu or --xen run each combination, and give one page.

exit status: 0 PASS, 1 FAIL, 2 bad usage or set-up, 3 INCOMPLETE (a crash or a time-out too),
             77 NO-PMU (where CI is set, also a fallback to the model)"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see {COMMAND} --help")

    def _print_message(self, message: str, file: object = None) -> None:
        console.show(message)  # argparse would hide a failure to write


class _Axis(argparse.Action):
    """Stores a value as usual, and gathers them all in `axes`, for a matrix."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, value: object,
                 option_string: Optional[str] = None) -> None:
        setattr(namespace, self.dest, value)
        namespace.axes.setdefault(self.dest, []).append(value)


def _word(text: str) -> str:
    """Payload options are words, so a blank would start another option."""
    if not re.fullmatch(r"[!-~]+", text):
        raise argparse.ArgumentTypeError(f"{text!r} must be one word of printable ASCII")
    return text


def _comma_list(text: str) -> list[str]:
    return [_word(item) for item in _name(text.replace(",", " ").strip()).split()]


def _setting(text: str) -> str:
    if not re.match(r"[^=]+=", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return _word(text)


def _whole_number(text: str, low: int, high: int) -> int:
    if not re.fullmatch(r"[0-9]{1,20}|0x[0-9a-fA-F]{1,16}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    number = int(text, 16 if text.startswith("0x") else 10)
    if not low <= number <= high:
        raise argparse.ArgumentTypeError(f"{text} is not between {low} and {high}")
    return number


def _seconds(text: str) -> float:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text) or not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")
    return float(text)


def _host_option(text: str) -> str:
    if '"' in text:
        raise argparse.ArgumentTypeError(f"{text!r} must not hold a quotation mark")
    return _word(text)


def _words(text: str) -> list[str]:
    try:
        return shlex.split(_name(text.strip()))
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r}: {error}") from error


def _name(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("the name is empty")
    return text


def _path(text: str) -> Path:
    return Path(_name(text))


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog=COMMAND, usage="%(prog)s [OPTION]... [-- QEMU-ARGUMENT...]", allow_abbrev=False,
                     description=_DESCRIPTION, epilog=_EPILOG,
                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--version", action="version", version=f"pmucheck {version()}")
    parser.add_argument("--list", choices=("checks", "profiles", "faults", "quirks"), metavar="WHAT",
                        nargs="?", const="checks",
                        help="print the checks (the default), or the model's profiles, faults or quirks")
    parser.add_argument("--explain", type=_name, metavar="WORD",
                        help="describe the checks with that name, MSR or word, such as 0x3f1 or callchain")

    add = parser.add_argument_group("the machine").add_argument
    add("--target", choices=TARGETS, metavar="|".join(TARGETS), help="never swapped for another")
    add("--cpu", action=_Axis, metavar="NAME|FILE",
        help="a CPU model of QEMU or Bochs; for the model a profile, a `cpuid -r -1` dump or a report")
    add("--smp", type=lambda text: _whole_number(text, 1, MAX_CPUS), metavar="N", help="CPUs (default 1)")
    add("--boot", choices=("uefi", "direct"), metavar="uefi|direct",
        help="through OVMF (the default), or with qemu -kernel as kvm-on-model always does")
    add("--qemu", type=_name, action=_Axis, metavar="FILE|newest",
        help="the QEMU under test; newest is Debian's backport")
    add("--firmware", type=_path, metavar="FILE", help="an OVMF image, or its CODE file")
    add("--timeout", type=_seconds, metavar="S", help="stop after S seconds (default: when it falls silent)")

    add = parser.add_argument_group("the host of kvm-on-model and xen-on-model").add_argument
    add("--kernel", type=_name, action=_Axis, metavar="WHICH",
        help="Debian's 6.1, 6.12 (the default) or newest; a kernel's .deb; or a built kernel tree")
    add("--xen", type=_name, action=_Axis, metavar="WHICH",
        help="Debian's 4.17 or 4.20 (the default), or a xen.efi")
    add("--host-option", type=_host_option, action="append", default=[], metavar="WORD",
        help="for its command line, such as nmi_watchdog=0, kvm_amd.npt=0 or vpmu=bts")

    add = parser.add_argument_group("what runs").add_argument
    add("--only", type=_comma_list, action="extend", default=[], metavar="GLOBS", help="such as 'pebs.*'")
    add("--skip", type=_comma_list, action="extend", default=[], metavar="GLOBS", help="checks to leave out")
    add("--set", type=_setting, action="append", default=[], metavar="KEY=VALUE",
        help="a payload option, such as effort=10, cpus=all or hazards=on")
    add("--seed", type=lambda text: _whole_number(text, 0, (1 << 64) - 1), metavar="N",
        help="of the random checks and the model's quirks")
    add("--script", type=script.read, metavar="FILE",
        help="run your own register accesses instead of the checks; see docs/scripts.md")
    add("--payload", type=_path, metavar="FILE.efi",
        help="run another EFI program: show its serial output, exit with its isa-debug-exit status")

    add = parser.add_argument_group("during soak=").add_argument
    add("--migrate", choices=("live", "file"), metavar="live|file", nargs="?", const="live",
        help="move the guest to a second QEMU, directly (the default) or by a save and restore")
    add("--host-perf", type=_words, metavar="'ARGUMENTS'",
        help="run perf on the host of kvm-on-model, such as 'stat -a -e instructions:G'")

    add = parser.add_argument_group("the reference model").add_argument
    add("--fault", type=_comma_list, action="extend", default=[], metavar="NAME", help="inject a defect")
    add("--quirks", type=_comma_list, action="extend", default=[], metavar="all|none|LIST",
        help="legal variations (default none)")
    add("--msrs", choices=("fault", "zero", "ones"), metavar="fault|zero|ones",
        help="make every PMU MSR fault, read 0 or read all ones")

    add = parser.add_argument_group("the result").add_argument
    add("--out", type=_path, metavar="DIR", help="where the logs and reports go (default out)")
    add("--tap", action="store_true", help="print the raw report instead of the summary")
    add("--baseline", type=_name, action="append", default=[], metavar="FILE",
        help="accept the known failures listed there")
    add("--strict", action="store_true", help="fail on an advisory too, as to bisect one")
    add("--require", action="append", default=[], metavar="FEATURES",
        help="fail if these were skipped, such as pebs,lbr; `migration` asks for a pause in the soak")

    add = parser.add_argument_group("hunting a defect").add_argument
    add("--repeat", type=lambda text: _whole_number(text, 1, MAX_REPEATS), metavar="N",
        help="run N times, each with a new seed unless one is given, and give each check's failure rate")
    add("--until-fail", action="store_true", help="repeat until a run does not pass, or --repeat is reached")
    add("--bisect", action="store_true",
        help="exit for `git bisect run`: 0 PASS, 1 FAIL, 125 no verdict, 255 bad usage")
    add("--gdb", action="store_true", help="start gdb, stopped at the payload's entry with its symbols")
    add("--dry-run", action="store_true", help="print the emulator's command, and boot nothing")
    return parser


def _refuse_conflicts(arguments: argparse.Namespace) -> None:
    for row in _CONFLICTS:
        flags = given(arguments, row)
        if len(flags) > 1 and flags[0] == row[0]:
            raise UsageError(f"{flags[0]} cannot be combined with {flags[1]}")
    if arguments.bisect and arguments.until_fail and not arguments.repeat:
        raise UsageError("--bisect with --until-fail would never leave a good commit; add --repeat N")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    split = argv.index("--") if "--" in argv else len(argv)
    parser = build_parser()
    arguments, unknown = parser.parse_known_args(argv[:split], argparse.Namespace(axes={}))
    if unknown:
        flags = set(re.findall(r"--[a-z-]+", parser.format_help()))
        guess = did_you_mean(unknown[0].partition("=")[0], flags, most=1)
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{guess}")
    arguments.extra = list(argv[split + 1:])
    _refuse_conflicts(arguments)
    if arguments.migrate:
        arguments.require.append("migration")
    return arguments
