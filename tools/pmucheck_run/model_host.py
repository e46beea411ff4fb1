"""The emulated machine on which a real hypervisor runs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from . import host_log, qemu
from .supervisor import Launch

HOST_MEMORY_MIB = 256


@dataclass(frozen=True)
class Host:
    """Its first serial port carries the report, and its second the host's log."""

    machine: qemu.Qemu
    image_bytes: int  # Linux's initramfs, or xen.efi
    guest_memory_mib: int

    def launch(self, work: Path, disk: Path, serial: Path) -> Launch:
        log = serial.with_name(host_log.NAME)
        # The image is held twice while it is unpacked.
        memory = HOST_MEMORY_MIB + self.guest_memory_mib + 2 * (self.image_bytes >> 20)
        extra = [*qemu.serial_arguments("host-log", log), *self.machine.extra]
        return replace(self.machine, memory_mib=memory, extra=extra).launch(work, disk, serial)
