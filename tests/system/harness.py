"""Boots the release binary for tests. A boot costs seconds, so share one: see run_model()."""

from __future__ import annotations

import os
import re
import tempfile
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import pytest

from pmucheck_report import Report, read_bytes
from pmucheck_run import boot, catalogue, firmware, layout, model, volume
from pmucheck_run.model import ModelRun
from pmucheck_run.qemu import Qemu
from pmucheck_run.supervisor import Exit, Limits

__all__ = ["ROOT", "Boot", "ModelRun", "boot_files", "boot_tcg", "build", "cpu_dumps", "declared_checks",
           "default_runs", "run_model", "without_pmu"]

ROOT = layout.ROOT
# Only silence ends a boot early, so a loaded machine makes tests slow but not red.
LIMITS = Limits(silence=float(os.environ.get("PMUCHECK_TEST_SILENCE", 240)), total=4 * 3600)
_DEFAULT_RUNS: dict[str, Boot] = {}


@dataclass(repr=False)
class Boot:
    """What one boot, or one run of the model, left behind."""

    serial: bytes
    exit: Exit
    files: dict[str, bytes] = field(default_factory=dict)  # those asked for with `fetch`

    def __post_init__(self):
        self.reports = read_bytes(self.serial)
        self.text = self.serial.decode("latin-1").replace("\r", "")
        self.model_lines = re.findall(f"{model.LINE_PREFIX}(.*)", self.text)

    def __repr__(self):
        return f"<boot of {len(self.serial)} bytes>"

    @property
    def report(self) -> Report:
        assert self.reports, f"no report: {self.tail}"
        return self.reports[-1]

    @property
    def tail(self) -> str:
        return f"{self.exit.ending.value}\n{self.exit.diagnostics}{self.text[-1500:]}"

    @property
    def outcomes(self) -> dict[str, str]:
        return {result.name: str(result.outcome) for result in self.report.results}

    def named(self, *outcomes: str) -> dict[str, str]:
        """The message of each check with one of these outcomes, by name."""
        return {result.name: result.message for result in self.report.results if result.outcome in outcomes}

    @property
    def unexplained_advisories(self) -> dict[str, str]:
        """Those that are not just a published erratum, which is named only after any other finding."""
        return {name: text for name, text in self.named("advisory").items()
                if not text.startswith("erratum ")}

    @property
    def traces(self) -> list[str]:
        """What the model saw the payload leave changed or overwrite."""
        return [line for line in self.model_lines if line.startswith(("left-changed", "stray-write"))]

    @property
    def armed_instructions(self) -> int:
        return int(re.search(r"end run=\d+ armed-instructions=(\d+)", self.text)[1])

    def assert_complete(self):
        assert not self.report.problems, f"{self.report.problems}: {self.tail}"


@lru_cache(maxsize=None)
def build(name: str) -> Path:
    """Makes a file of the build directory, and returns its path."""
    with layout.built(layout.BUILD / name):
        return layout.BUILD / name


def declared_checks() -> dict[str, catalogue.Check]:
    build(layout.CHECKS.name)
    return catalogue.checks()


def cpu_dumps() -> list[Path]:
    """Real processors' CPUID, which is not part of the project. Skips the test where there is none."""
    folder = ROOT / os.environ.get("PMUCHECK_CPU_DUMPS", "../shared/cpus")
    dumps = [path for path in sorted(folder.rglob("*")) if path.is_file() and b"eax=0x" in path.read_bytes()]
    if not dumps:
        pytest.skip("set PMUCHECK_CPU_DUMPS to a folder of `cpuid -r -1` dumps")
    return dumps


def without_pmu(options) -> ModelRun:
    """A healthy processor that has no PMU."""
    empty_leaf = b"0x0000000a 0x00: eax=0x00000000 ebx=0x00000000 ecx=0x00000000 edx=0x00000000\n"
    return ModelRun(catalogue.profiles()["icelake"].read_bytes() + empty_leaf, options, msrs="fault")


def boot_files(files, machine=None, *, until=None, fetch=(), limits=LIMITS) -> Boot:
    """Boots a volume of `files`, to power-off or to the first line for which `until(line)` is true."""
    with tempfile.TemporaryDirectory(prefix="pmucheck-test-") as name:
        work = Path(name)
        end = boot.boot(machine or Qemu(firmware.find()), files, work, work, limits,
                        lambda line: bool(until and until(line)))
        return Boot((work / boot.SERIAL_LOG).read_bytes(), end,
                    {name: volume.read(work / boot.DISK, name) for name in fetch})


def boot_tcg(options="", *, cpu="max", smp=1, extra=(), files=None, **how) -> Boot:
    """Boots the payload on stock TCG. `files` add to or replace the volume's; None removes one."""
    build(layout.PAYLOAD.name)
    chosen = {**boot.payload_files(options), **(files or {})}
    return boot_files({name: data for name, data in chosen.items() if data is not None},
                      Qemu(firmware.find(), cpu=cpu, smp=smp, extra=extra), **how)


def run_model(runs, *, smp=1, extra=(), files=None, **how):
    """Carries out a list or a dict of ModelRuns, and returns their Boots in the same shape.

    All share one boot. A run that takes the machine down ends incomplete, and the rest get a new boot.
    """
    if isinstance(runs, dict):
        return dict(zip(runs, run_model(list(runs.values()), smp=smp, extra=extra, files=files, **how)))
    build(layout.MODEL.name)
    if not all(run.payload for run in runs):
        build(layout.PAYLOAD.name)
    done = []
    while len(done) < len(runs):
        whole = boot_files({**model.volume_files(runs[len(done):]), **(files or {})},
                           Qemu(firmware.find(), smp=smp, extra=extra), **how)
        parts = re.split(f"(?={model.LINE_PREFIX}start )".encode(), whole.serial)[1:]
        refused = [line for line in whole.model_lines if line.startswith("error ")]
        assert parts, f"the model did not start {runs[len(done)]}: {whole.tail}"
        if refused and f"{model.LINE_PREFIX}end ".encode() in parts[-1]:
            pytest.fail(f"the model refused {runs[len(done) + len(parts):][:1]}: {refused[0]}")
        done += [Boot(part, whole.exit, whole.files) for part in parts]
    return done


def default_runs(profiles) -> dict[str, Boot]:
    """The whole suite on each profile, run once on a worker: see GROUP_OF_FILE in conftest.py."""
    # Beside KVM's findings, only a verbose pass gives its number of cases.
    _DEFAULT_RUNS.update(run_model({name: ModelRun(name, "verbose=on" * name.startswith("kvm"))
                                    for name in profiles if name not in _DEFAULT_RUNS}))
    return {name: _DEFAULT_RUNS[name] for name in profiles}
