"""--migrate and --host-perf: what is done to the guest while it soaks. during_soak.sh carries it out."""

from __future__ import annotations

import shlex
import shutil
from argparse import Namespace
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Optional, Sequence

from . import boot
from .errors import UsageError
from .supervisor import Launch

SCRIPT = Path(__file__).with_suffix(".sh")
LEAST_SOAK_SECONDS = 3
PERF_SECONDS = 2
# The guest of kvm-on-model otherwise has no clock beside its TSC, and so cannot see a pause.
WITH_CLOCK = ("-machine", "rtc=on")


def action(arguments: Namespace, soak_seconds: int) -> Optional[str]:
    """The script's first argument, if there is anything to do."""
    if not (arguments.migrate or arguments.host_perf):
        return None
    if soak_seconds < LEAST_SOAK_SECONDS:
        raise UsageError(f"{'--migrate' if arguments.migrate else '--host-perf'} acts during the soak, which "
                         f"must last {LEAST_SOAK_SECONDS} s at least: add --set soak=30")
    if arguments.migrate:
        return str(arguments.migrate)
    return shlex.join(["perf", *arguments.host_perf, "--", "sleep", str(PERF_SECONDS)])


def migratable(cpu: str) -> str:
    """QEMU refuses to migrate an invariant TSC, which `migratable=no` brings along with PEBS and LBR."""
    return cpu if "invtsc" in cpu or "migratable=no" not in cpu else f"{cpu},invtsc=off"


def command(what: str, script: str, qemu_command: Sequence[str]) -> list[str]:
    return ["sh", script, what, *qemu_command, "--"]


def unwrapped(words: Sequence[str]) -> Sequence[str]:
    """The emulator's own command, whether or not command() has wrapped it."""
    return words[3:-1] if "sh" in words[:1] else words


@dataclass(frozen=True)
class Disturbed:
    machine: boot.Machine
    what: str

    def launch(self, work: Path, disk: Path, serial: Path) -> Launch:
        launch = self.machine.launch(work, disk, serial)
        script = shutil.copyfile(SCRIPT, work / SCRIPT.name)
        return replace(launch, command=command(self.what, str(script), launch.command))
