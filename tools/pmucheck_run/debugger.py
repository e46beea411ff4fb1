"""--gdb: makes a machine wait, and gives the terminal to a gdb that is stopped at the payload's entry."""

from __future__ import annotations

import math
import os
import signal
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Callable, Iterator, Optional

from . import console, entry_trap, host_log, layout, model_host, qemu
from .entry_trap import SYMBOLS
from .errors import writing
from .plan import Plan
from .supervisor import POLL_SECONDS, Limits

SOCKET, SCRIPT = "gdb.socket", "start.gdb"
NO_LIMITS = Limits(silence=math.inf, total=math.inf)
_CONNECT = ["set remotetimeout 300", "set confirm off", f"exec-file {SYMBOLS}", f"target remote {SOCKET}"]


def _waiting(plan: Plan, work: Path) -> Plan:
    """Also writes gdb's files."""
    machine, files, symbols = plan.machine, plan.files, layout.DIRECT_SYMBOLS
    socket = ["-chardev", f"socket,id=gdb,path={qemu.escaped(work / SOCKET)},server=on,wait=off"]
    if isinstance(machine, model_host.Host):
        # The planner has set the trap, and put the stub of the QEMU under test on the third serial port.
        emulator = replace(machine.machine, extra=[*socket, "-serial", "chardev:gdb"])
        machine = replace(machine, machine=emulator)
        commands = [*entry_trap.for_emulated_host(layout.DIRECT_PAYLOAD.read_bytes()).commands, "frame"]
    else:
        assert isinstance(machine, (qemu.Qemu, qemu.DirectQemu))
        machine = replace(machine, extra=[*machine.extra, *socket, "-gdb", "chardev:gdb", "-S"])
        commands = [f"symbol-file {SYMBOLS}", "thbreak direct_main", "continue"]
    if isinstance(machine, qemu.Qemu):
        payload, symbols = layout.PAYLOAD.read_bytes(), layout.SYMBOLS
        trap = entry_trap.for_uefi(payload)
        files = {name: trap.image if data == payload else data for name, data in files.items()}
        commands = [*trap.commands, "thbreak efi_main", "continue"]
    (work / SYMBOLS).write_bytes(symbols.read_bytes())
    (work / SCRIPT).write_text("\n".join([*_CONNECT, *commands, "set confirm on", ""]))
    return replace(plan, machine=machine, files=files, limits=NO_LIMITS)


class _Gdb(threading.Thread):
    """Starts gdb once the stub listens, while the main thread follows the machine."""

    def __init__(self, work: Path, listens: Callable[[], bool]) -> None:
        super().__init__()
        self._command = [layout.find_program("gdb", "gdb"), "-q", f"--directory={layout.ROOT}", "-x", SCRIPT,
                         "-ex", f"cd {os.getcwd()}"]
        self._work, self._listens = work, listens
        self._process: Optional[subprocess.Popen[bytes]] = None
        self._machine_ended = threading.Event()

    def run(self) -> None:
        while not self._machine_ended.wait(POLL_SECONDS):
            if self._listens():
                self._process = subprocess.Popen(self._command, cwd=self._work)
                return

    def wait(self, end_it: bool = False) -> None:
        self._machine_ended.set()
        self.join()
        if self._process:
            if end_it:
                self._process.terminate()
            self._process.wait()

    def has_terminal(self) -> bool:
        return self._process is not None and self._process.poll() is None


@contextmanager
def attached(plan: Plan, work: Path, out: Path) -> Iterator[tuple[Plan, Callable[[], None]]]:
    """The plan to boot in the block, and a way to wait until the user has left gdb. Otherwise it is ended."""
    layout.set_up("gdb")
    with writing(work):
        waiting = _waiting(plan, work)
    gdb = _Gdb(work, (lambda: host_log.read(out / host_log.NAME).awaits_gdb) if plan.guest_command
               else (work / SOCKET).exists)
    usual = signal.getsignal(signal.SIGINT)
    # Ctrl-C is for gdb while it runs.
    signal.signal(signal.SIGINT, lambda *how: callable(usual) and not gdb.has_terminal() and usual(*how))
    console.say("gdb will stop at the payload's entry; leave it to let the run finish")
    gdb.start()
    try:
        yield waiting, gdb.wait
    finally:
        gdb.wait(end_it=True)
        signal.signal(signal.SIGINT, usual)
