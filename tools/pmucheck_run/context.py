"""What the payload cannot know of the machine that it tests, for the header of the saved report."""

from __future__ import annotations

import platform
import re
import shlex
from datetime import datetime, timezone
from pathlib import Path
from typing import Mapping

from . import during_soak, host, qemu_program
from .plan import Plan
from .supervisor import Launch

_PARAMETER = re.compile(r"sys/module/(kvm\w*)/parameters/(\w+)|proc/sys/(kernel)/(nmi_watchdog)")


def kvm_parameters(settings: Mapping[str, str]) -> dict[str, str]:
    """From what the files of /sys and /proc hold, by their paths from the root."""
    words = (f"{'.'.join(filter(None, name.groups()))}={'_'.join(value.split())}"
             for path, value in sorted(settings.items()) if (name := _PARAMETER.fullmatch(path)))
    return {"host-kvm": " ".join(words)}


def describe(plan: Plan, launch: Launch) -> dict[str, str]:
    """An emulated host's parameters are not known until it has booted."""
    found = {"date": datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
             "host-flags": shlex.join(plan.flags)}
    command = during_soak.unwrapped(plan.guest_command if plan.target.has_emulated_host else launch.command)
    if not plan.target.has_emulated_host:
        found["host-kernel"] = platform.release()
        if launch.is_qemu:
            found["host-qemu"] = qemu_program.version_of(Path(command[0]), launch.environment)
    # The last one wins, and may be the user's.
    for flag, value in zip(command, command[1:]):
        if flag in ("-cpu", "--cpu"):
            found["host-qemu-cpu"] = value
    return {**found, **(kvm_parameters(host.settings()) if plan.target.uses_host_kvm else {})}
