"""The table of targets, and which of them a run gets."""

from __future__ import annotations

from argparse import Namespace
from typing import Callable, Optional, TypeVar

from . import catalogue, console, host, plan
from .errors import SetupError, UsageError, unknown_name
from .host_log import HostLog
from .plan import Plan, Target
from .xen_log import XenLog

_MODEL_FLAGS = ("--fault", "--quirks", "--msrs")
_HOST_FLAGS = ("--kernel", "--host-option", "--host-perf")
_UEFI_FLAGS = ("--boot uefi", "--payload")
_QEMU_FLAGS = ("--boot direct", "--qemu", "--migrate")
_GDB = "--gdb"
_XEN = "--xen"

KVM = Target("kvm", plan.on_qemu, 60, (*_UEFI_FLAGS, *_QEMU_FLAGS, _GDB), uses_host_kvm=True)
# OVMF is far too slow as its guest's firmware.
KVM_ON_MODEL = Target("kvm-on-model", plan.on_kvm_on_model, 300,
                      (*_QEMU_FLAGS, *_MODEL_FLAGS, *_HOST_FLAGS, _GDB),
                      setup_job="kvm-on-model", uses_model=True, read_log=HostLog)
XEN_ON_MODEL = Target("xen-on-model", plan.on_xen_on_model, 300,
                      ("--boot direct", *_MODEL_FLAGS, _XEN, "--host-option"),
                      setup_job="xen-on-model", uses_model=True, read_log=XenLog)
TCG = Target("tcg", plan.on_qemu, 120, (*_UEFI_FLAGS, *_QEMU_FLAGS, _GDB))
BOCHS = Target("bochs", plan.on_bochs, 300, _UEFI_FLAGS, setup_job="bochs",
               power_off_messages=("soft power off", "Shutdown port"))
MODEL = Target("model", plan.on_model, 180, (*_UEFI_FLAGS, *_MODEL_FLAGS, _GDB), uses_model=True,
               prints_after_verdict=True)
TARGETS = {target.name: target for target in (KVM, KVM_ON_MODEL, XEN_ON_MODEL, TCG, BOCHS, MODEL)}

T = TypeVar("T")


class KvmCannotRun(SetupError):
    pass


def given(arguments: Namespace, flags: tuple[str, ...]) -> list[str]:
    """Those of the flags, such as "--gdb" or "--boot direct", that the command line has."""
    def is_given(flag: str) -> bool:
        name, _, value = flag[len("--"):].partition(" ")
        found = getattr(arguments, name.replace("-", "_"))
        return bool(found == value if value else found)

    return list(filter(is_given, flags))


def _implied(arguments: Namespace) -> Optional[Target]:
    cpu = arguments.cpu
    if arguments.xen:
        return XEN_ON_MODEL
    if given(arguments, _HOST_FLAGS):
        return KVM_ON_MODEL
    if given(arguments, _MODEL_FLAGS) or (cpu and (cpu in catalogue.profiles() or plan.names_file(cpu))):
        return MODEL
    return KVM if given(arguments, _QEMU_FLAGS) else None


def named(arguments: Namespace) -> Optional[Target]:
    """The target that the user named, or implied by asking for what not every target has."""
    target = TARGETS.get(arguments.target) or _implied(arguments)
    if target is None:
        return None
    for flag in given(arguments, (*_MODEL_FLAGS, *_HOST_FLAGS, *_UEFI_FLAGS, *_QEMU_FLAGS, _GDB, _XEN)):
        if flag not in target.flags:
            names = sorted((other.name for other in TARGETS.values() if flag in other.flags), key=len)
            raise UsageError(f"{flag} needs --target {' or '.join(names)}, not {target.name}")
    if arguments.boot == "direct" and arguments.payload:
        raise UsageError("--payload is an EFI program, which --boot direct cannot start")
    if arguments.boot == "direct" and arguments.firmware and not target.has_emulated_host:
        raise UsageError("--boot direct uses no --firmware; `-- -bios FILE` gives QEMU another BIOS")
    return target


def _check_kvm(is_named: bool) -> None:
    kvm = host.examine()
    obstacle = kvm.unusable or (None if is_named else kvm.no_pmu)
    if obstacle:
        raise KvmCannotRun(obstacle)
    for warning in filter(None, [kvm.no_pmu, *kvm.warnings]):
        console.say_once(f"warning: {warning}")


def on_best(arguments: Namespace, action: Callable[[Plan], T]) -> tuple[T, Optional[str]]:
    """Also returns why KVM was given up for the model, if it was."""
    target = named(arguments)
    try:
        if target is None or target.uses_host_kvm:
            _check_kvm(is_named=target is not None)
        return action(plan.make(target or KVM, arguments)), None
    except KvmCannotRun as obstacle:
        if target is None and arguments.cpu:
            no_profile = unknown_name("profile", arguments.cpu, catalogue.profiles())
            raise UsageError(f"{no_profile}\nNor can it be tried as a CPU of KVM: {obstacle}") from obstacle
        if target is not None or arguments.bisect:
            raise
        console.say_once(f"cannot test this machine: {obstacle}\nFalling back to the reference model.")
        return action(plan.make(MODEL, arguments)), str(obstacle)
