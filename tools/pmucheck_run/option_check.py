"""Refuses mistyped options and names of checks, with the payload's own parser linked for the host."""

from __future__ import annotations

import re
import subprocess
from argparse import Namespace
from fnmatch import filter as matching
from typing import Sequence

from pmucheck_report import Report

from . import catalogue, layout, plan, script
from .errors import UsageError, did_you_mean

# Where the payload found a bad option. The user gave it on our command line and has seen none of these.
_OPTION_PLACE = re.compile(r"^(?:load options|command line|pmucheck\.cfg line \d+): ")
_NO_MATCH = re.compile(r"'(.*)' matches no check")


def _refusal(cause: str) -> UsageError:
    def with_guess(found: re.Match[str]) -> str:
        names = list(catalogue.checks()) if layout.CHECKS.exists() else []
        groups = {re.sub(r"[^.]*$", "*", name, count=1) for name in names}
        means_group = "*" in found[1] or "." not in found[1]
        return found[0] + did_you_mean(found[1], groups if means_group else names)

    return UsageError(_NO_MATCH.sub(with_guess, _OPTION_PLACE.sub("", cause)))


def refuse_bad_options(report: Report) -> None:
    """Some options, such as cpus=, can be judged only on the machine."""
    if report.bail_out is not None and not report.core_types:
        raise _refusal(report.bail_out)


def check(arguments: Namespace, required: Sequence[str]) -> None:
    options = plan.payload_options(arguments)
    if not arguments.payload and any(word.lower().startswith("script=") for word in arguments.set):
        raise UsageError("give a script with --script FILE, which also puts it where the payload finds it")
    named = [feature for feature in required if "." in feature]
    if arguments.payload or not (options or named) or not layout.IS_X86_LINUX:
        return
    layout.set_up("run")
    with layout.built(layout.OPTION_CHECKER, layout.CHECKS):
        done = subprocess.run([layout.OPTION_CHECKER, " ".join(options)], capture_output=True,
                              input=arguments.script.contents if arguments.script else b"")
        cause = done.stdout.decode().strip()
        if done.returncode and cause.startswith(f"script {script.NAME} ") and arguments.script:
            raise UsageError(cause.replace(script.NAME, arguments.script.path, 1))
        if done.returncode:
            raise _refusal(cause or f"{layout.OPTION_CHECKER} failed: {done.stderr.decode()}")
        names = catalogue.checks()
    for feature in named:
        if not matching(names, feature) and not matching(names, f"{feature}.*"):
            raise _refusal(f"--require: '{feature}' matches no check")
