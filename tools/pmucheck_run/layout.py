"""Where the project's files are. An installation is the checkout's tools and data, ready built."""

from __future__ import annotations

import fcntl
import os
import platform
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from .errors import SetupError

COMMAND = os.environ.get("PMUCHECK_COMMAND", "run.sh")
ROOT = Path(__file__).resolve().parents[2]
IS_CHECKOUT = (ROOT / "Makefile").exists()
IS_X86_LINUX = (platform.system(), platform.machine()) == ("Linux", "x86_64")
BUILD_NAME = os.environ.get("PMUCHECK_BUILD", "build")
BUILD = ROOT / BUILD_NAME if IS_CHECKOUT else ROOT
PAYLOAD = BUILD / "pmucheck.efi"
DIRECT_PAYLOAD = BUILD / "pmucheck-direct.elf"
SYMBOLS = BUILD / "pmucheck.elf"
DIRECT_SYMBOLS = BUILD / "pmucheck-direct.debug"
MODEL = BUILD / "model.efi"
CHECKS = BUILD / "checks.tsv"
INDEX = BUILD / "check-index.json"
OPTION_CHECKER = BUILD / "check-options"


def version() -> str:
    return (ROOT / "VERSION").read_text().strip()


def find_program(name: str, package: str) -> str:
    found = shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"]))
    if found is None:
        raise SetupError(f"{name} is not installed (Debian's package is {package})")
    return found


def set_up(job: str) -> None:
    """Installs what a checkout needs for that job. An installed copy leaves that to its package."""
    if IS_CHECKOUT:
        if subprocess.run([str(ROOT / "tools" / "setup.sh"), job], stdout=sys.stderr).returncode != 0:
            raise SetupError("the set-up is not complete")


@contextmanager
def built(*products: Path) -> Iterator[None]:
    """Brings `products` up to date. No other run rebuilds them until the block ends."""
    if not IS_CHECKOUT or not products:
        yield
        return
    # Locking the Makefile itself needs no write access, so a built, read-only checkout still runs.
    with open(ROOT / "Makefile", "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _make([f"{BUILD_NAME}/{product.relative_to(BUILD)}" for product in products])
        yield


def _make(goals: list[str]) -> None:
    # Without its built-in rules, make sees in a third of the time that there is nothing to do.
    command = [find_program("make", "make"), "-r", "-s", "-C", str(ROOT), f"-j{os.cpu_count() or 1}"]
    # A calling make's flags name a job server that does not reach this far.
    environment = {key: value for key, value in os.environ.items() if key not in ("MAKEFLAGS", "MFLAGS")}

    def succeeds(*flags: str) -> bool:
        return subprocess.run([*command, *flags, f"BUILD={BUILD_NAME}", *goals], env=environment,
                              stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode == 0

    if not succeeds("--question"):
        print(f"{COMMAND}: building {' and '.join(goals)}", file=sys.stderr, flush=True)
        if not succeeds():
            raise SetupError("the build failed")
