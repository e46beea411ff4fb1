"""One run: boots the target, and judges and shows what came back."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Optional, Sequence

from pmucheck_report import KnownFailure, Report, Run, Verdict, judge, render_summary
from pmucheck_report.report import HOST_FAILURE

from . import console, host_log, option_check, output, plan, rerun, session, targets
from .boot import EMULATOR_LOG, SERIAL_LOG
from .errors import SetupError
from .layout import COMMAND
from .plan import Plan, Target
from .session import Session
from .supervisor import KVM_FAILURE, Ending

DIAGNOSTIC_LINES = 8
MODEL_NOTICE_AT_START = "The model is software: its result says nothing about this machine."
KVM_ON_MODEL_HINT = f"`{COMMAND} --target kvm-on-model` tests a kernel's real KVM without a PMU."


@dataclass(frozen=True)
class Gates:
    baseline: Sequence[KnownFailure]
    required: Sequence[str]
    strict: bool


@dataclass(frozen=True)
class Booted:
    plan: Plan
    session: Session
    fallback: Optional[str]  # why KVM was given up for the model

    @property
    def fails_in_ci(self) -> bool:
        return self.fallback is not None and bool(os.environ.get("CI"))


def _refuse_if_never_started(target: Target, done: Session) -> None:
    """Tells a run that never began from one that went wrong."""
    if done.model_errors and not (done.report and done.report.core_types):
        raise SetupError(f"the model refused the run: {done.model_errors[0]}")
    if done.report and not done.host_failure:
        option_check.refuse_bad_options(done.report)
    end = done.exit
    if end is None or done.heard_anything or end.ending is Ending.OVERTIME:
        return
    said = "\n".join(end.diagnostics.strip().splitlines()[-DIAGNOSTIC_LINES:])
    if target.uses_host_kvm and (end.ending is not Ending.EXITED or "kvm" in said.lower()):
        failure = KVM_FAILURE.search(end.diagnostics)
        cause = failure[0] if failure else said or f"no word in {end.seconds:.0f} s (--timeout waits longer)"
        raise targets.KvmCannotRun(f"KVM cannot run the firmware: {cause}")
    if end.ending is Ending.EXITED and end.status:
        raise SetupError(f"the emulator did not start:\n{said}")


def boot(arguments: Namespace, out: Path, before: Optional[Booted] = None) -> Booted:
    """`before` is an earlier run of the same subject. This one keeps to its target, and says less."""
    view = "serial" if arguments.payload else "tap" if arguments.tap else "progress"
    if arguments.gdb or (before and not console.is_terminal(sys.stderr)):
        view = "tap" if arguments.tap else "nothing"

    def carry_out(planned: Plan) -> tuple[Plan, Session]:
        if not before:
            notice = f"\n{MODEL_NOTICE_AT_START}" if planned.target.uses_model else ""
            console.say(f"booting {planned.title}{notice}")
        done = (session.run_under_gdb if arguments.gdb else session.run)(planned, out, view)
        _refuse_if_never_started(planned.target, done)
        if done.host and done.report is None and done.host.obstacle:
            raise SetupError(f"{done.host.obstacle}\nSee {out / host_log.NAME}.")
        return planned, done

    if before:
        return Booted(*carry_out(plan.make(before.plan.target, arguments)), before.fallback)
    booted, fallback = targets.on_best(arguments, carry_out)
    return Booted(*booted, fallback)


def _why_cut_short(done: Session) -> str:
    if done.exit is None:
        return "interrupted"
    cause = done.firmware_event or done.exit.ending.value
    if done.host_failure:
        cause = "the host failed"
    elif done.host and done.host.guest_ending:
        cause = done.host.guest_ending
    if done.exit.ending is Ending.EXITED and done.exit.status:
        cause = f"the emulator ended with status {done.exit.status}"
    errors = [f"the model gave up: {error}" for error in done.model_errors]
    said = done.exit.diagnostics.strip().splitlines()[-DIAGNOSTIC_LINES:]
    first = f"{cause} after {done.exit.seconds:.0f} s"
    return "\n".join([first, *filter(None, [done.host_failure]), *errors, *said])


def _status_of_other_program(target: Target, done: Session) -> int:
    end = done.exit
    if end and end.ending is Ending.EXITED and not done.model_errors:
        if target.power_off_messages:
            if any(message in end.diagnostics for message in target.power_off_messages):
                return 0
        elif end.status == 0 or (end.status is not None and end.status > 0 and end.status & 1):
            return end.status >> 1  # isa-debug-exit makes QEMU exit with twice the value, plus one
    console.say(_why_cut_short(done))
    return Verdict.INCOMPLETE.exit_code


def judged(booted: Booted, gates: Gates) -> Run:
    planned, done = booted.plan, booted.session
    unstarted = Report(planned.title, boot=0, header=planned.header,
                       bail_out=done.host_failure and HOST_FAILURE + done.host_failure)
    run = judge(done.report or unstarted, gates.baseline, gates.required, planned.title, gates.strict)
    if booted.fails_in_ci:
        run.verdict = Verdict.NO_PMU
        run.unmet["kvm"] = f"{booted.fallback}. CI is set, so the model's result does not count."
    return run


def say_remarks(done: Session, run: Run, out: Path) -> None:
    """What the report does not hold."""
    for line in done.model_lines:
        if line.startswith(("guessed ", "ignored ", "left-changed ", "stray-write ")):
            console.say(f"model: {line}")
    for remark in done.host.remarks if done.host else ():
        console.say(f"warning: the host logged: {remark}")
    if run.report.stopped_early:
        console.say(f"{_why_cut_short(done)}\n"
                    f"See {out / SERIAL_LOG} and {out / (host_log.NAME if done.host else EMULATOR_LOG)}.")


def say_where(out: Path, fallback: Optional[str]) -> None:
    if fallback:
        console.say(f"this result says nothing about this machine: {fallback}\n{KVM_ON_MODEL_HINT}")
    console.say(f"the reports are in {out}")


def dry_run(arguments: Namespace, out: Path) -> None:
    def keep(planned: Plan) -> None:
        rerun.remove(out)
        console.show(rerun.script(planned, rerun.prepare(planned, out), out))

    targets.on_best(arguments, keep)
    console.say(f"nothing was booted; {out / rerun.FOLDER / rerun.SCRIPT} runs this command")


def run(arguments: Namespace, gates: Gates, out: Path) -> int:
    booted = boot(arguments, out)
    if arguments.payload and booted.session.report is None:
        status = _status_of_other_program(booted.plan.target, booted.session)
        return Verdict.NO_PMU.exit_code if booted.fails_in_ci else status
    result = judged(booted, gates)
    output.write_reports(out, [result])
    say_remarks(booted.session, result, out)
    if arguments.tap or arguments.payload:
        for note in [*result.report.problems, *result.notes, *result.report.notices]:
            console.say(note)
    else:
        console.show(render_summary([result], colour=console.has_colour()))
    say_where(out, booted.fallback)
    return result.verdict.exit_code
