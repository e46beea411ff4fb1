"""What a report holds, once read. docs/report-format.md describes the text it comes from."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from typing import Iterable, Union

MODEL_SIGNATURE = "pmucheck-ref"
MODEL_NOTICE = "This run was on the reference model. It says nothing about a real machine."
NO_CHECKSUM = "This report has no checksum, so a lost or changed digit in it could go unnoticed."
HOST_FAILURE = "host: "  # after "Bail out! ", where the runner saw the guest's host fail
EXIT_USAGE = 2
_CPU_LIMIT = 4096
_NARROWING = ("only=", "skip=", "counting=off", "script=")

# The check that shows whether a group's feature works at all. Others in the group may pass without it.
PROOFS = {
    "counter": "counter.counts",
    "pmi": "pmi.delivery.nmi",
    "pebs": "pebs.records",
    "lbr": "lbr.chain",
    "ibs": "ibs.op.samples",
}

Value = Union[int, str]


class InputError(Exception):
    """A log, a baseline or an argument cannot be used. The message is meant for the user."""


class Word(str, Enum):
    """Members compare equal to their text, and print as it."""

    def __str__(self) -> str:
        return str(self.value)

    @property
    def severity(self) -> int:
        """Members are declared from best to worst."""
        return list(type(self)).index(self)


class Outcome(Word):
    PASS = "pass"
    SKIP = "skip"
    ADVISORY = "advisory"
    ERROR = "error"
    FAIL = "fail"


class Verdict(Word):
    PASS = "PASS"
    NO_PMU = "NO-PMU"
    INCOMPLETE = "INCOMPLETE"
    FAIL = "FAIL"

    @property
    def exit_code(self) -> int:
        return {"PASS": 0, "FAIL": 1, "INCOMPLETE": 3, "NO-PMU": 77}[self.value]


FINDING_OUTCOMES = (Outcome.FAIL, Outcome.ERROR, Outcome.ADVISORY)


@dataclass
class Result:
    """One check: the worst that any CPU gave."""

    number: int
    name: str
    outcome: Outcome
    reason: str = ""  # why it was skipped
    core_type: str = ""  # the name of its CoreType, if it speaks of only one
    details: dict[str, Value] = field(default_factory=dict)  # its YAML block
    seen_in: str = ""  # for a finding under KVM: whether stock KVM is known to give it

    @property
    def group(self) -> str:
        return self.name.partition(".")[0]

    @property
    def message(self) -> str:
        return str(self.details.get("message", self.reason))

    @property
    def explanation(self) -> dict[str, Value]:
        """The details that go with the message."""
        known: dict[str, Value] = {"seen in": self.seen_in} if self.seen_in else {}
        return {**known, **{key: value for key, value in self.details.items() if key != "message"}}

    def integer(self, key: str) -> int | None:
        value = self.details.get(key)
        return value if isinstance(value, int) else None


@dataclass
class CoreType:
    """A `# core-type:` block: the PMU that one kind of core offers."""

    name: str  # "Core (0x40)" or "uniform"
    cpus: str = ""
    features: dict[str, str] = field(default_factory=dict)  # "pmu", "pebs", "lbr", "errata"
    cpuid: dict[str, str] = field(default_factory=dict)  # "0x0000000a 0x00" to "eax=..."
    msrs: dict[str, str] = field(default_factory=dict)  # "0x345" to a value or "gp"


@dataclass
class Report:
    """What one start of the payload printed."""

    source: str = ""  # the name of the log
    boot: int = 1  # its place among the reports of that log; 0 stands in for a log that has none
    header: dict[str, str] = field(default_factory=dict)  # "cpu", "hypervisor", ...
    core_types: list[CoreType] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    model_lines: list[str] = field(default_factory=list)  # those of this run, without "# model: "
    running: str | None = None  # the check that has started and has no result yet
    bail_out: str | None = None
    stated_verdict: Verdict | None = None  # None: the log stops early
    damage: list[str] = field(default_factory=list)  # signs that lines were lost or garbled
    has_checksum: bool = False
    size: int = field(default=0, compare=False)  # roughly the bytes of memory that it takes

    @property
    def is_model(self) -> bool:
        named = any(MODEL_SIGNATURE in self.header.get(key, "") for key in ("hypervisor", "brand"))
        return named or bool(self.model_lines) or "emulated-host" in self.header

    @property
    def is_kvm_on_model(self) -> bool:
        return "emulated-host" in self.header and not self.is_xen_on_model

    @property
    def is_xen_on_model(self) -> bool:
        return "emulated-host" in self.header and (
            "host-xen" in self.header or self.header.get("hypervisor", "").startswith("Xen"))

    @property
    def model_label(self) -> str:
        """A few words to put beside the name of a run on the model. Empty for any other."""
        if self.is_xen_on_model:
            return "Xen on the reference model"
        return "KVM on the reference model" if self.is_kvm_on_model else "reference model" * self.is_model

    @property
    def model_name(self) -> str:
        """The same, for a sentence."""
        return self.model_label if "emulated-host" in self.header else "the reference model"

    @property
    def notices(self) -> list[str]:
        """What every output must say, so that the run cannot pass for one on hardware."""
        if "emulated-host" not in self.header:
            return [MODEL_NOTICE] if self.is_model else []
        kernel, qemu, xen = (self.header.get(f"host-{key}", "unknown") for key in ("kernel", "qemu", "xen"))
        host = f"Xen ({xen})" if self.is_xen_on_model else f"KVM (Linux {kernel}, QEMU {qemu})"
        return [f"This run was real {host} on an emulated processor, the reference model. It says nothing "
                "about a real machine."]

    @property
    def caveats(self) -> list[str]:
        """Why a report that seems whole may not be."""
        return [] if self.has_checksum or self.problems else [NO_CHECKSUM]

    @property
    def partial(self) -> str:
        """The options that left checks or core types out. Empty for a full run."""
        narrowing = _NARROWING + ("cpus=",) * (len(self.tested_core_types) < len(self.core_types))
        return " ".join(word for word in self.header.get("options", "").split() if word.startswith(narrowing))

    @property
    def describes_pmu(self) -> bool:
        """Whether the log holds all the features and registers, with no sign of damage."""
        return bool(self.core_types and (self.running or self.results) and not self.damage)

    @property
    def context(self) -> dict[str, str]:
        """The header's lines on the run and its host, which a guest cannot find out."""
        return {key: value for key, value in self.header.items()
                if key in ("label", "date") or key.startswith("host-")}

    @property
    def stopped_early(self) -> bool:
        return self.stated_verdict is None

    @property
    def verdict(self) -> Verdict:
        """The stated verdict, as far as the log bears it out."""
        if self.stated_verdict is None or (self.damage and self.stated_verdict is not Verdict.FAIL):
            return Verdict.INCOMPLETE
        return self.stated_verdict

    @property
    def problems(self) -> list[str]:
        """Why this report is not whole, in sentences. Empty for a whole one."""
        found = []
        if self.bail_out is not None and self.bail_out.startswith(HOST_FAILURE):
            found.append(f"The host failed: {self.bail_out[len(HOST_FAILURE):]}")
        elif self.bail_out is not None:
            found.append(f"The payload gave up: {self.bail_out}")
        if self.boot == 0:
            return [*found, "The log holds no pmucheck report."]
        if self.stopped_early:
            if self.running:
                found.append(f"The log stops while {self.running} was running.")
            elif self.results:
                found.append(f"The log stops after {self.results[-1].name}, before the verdict.")
            else:
                found.append("The log stops before the first check.")
        return found + [f"The log is damaged: {sign}." for sign in self.damage]

    @property
    def findings(self) -> list[Result]:
        """Failures, then errors, then advisories."""
        return [result for outcome in FINDING_OUTCOMES
                for result in self.results if result.outcome is outcome]

    @property
    def counts(self) -> dict[Outcome, int]:
        return count_outcomes(self.results)

    def result(self, name: str) -> Result:
        """The first result of that name; KeyError if there is none."""
        for result in self.results:
            if result.name == name:
                return result
        raise KeyError(name)

    def core_types_with(self, cpus: str) -> list[CoreType]:
        """Those that have a CPU in a list such as "0-3,8". If none has, all of them."""
        wanted = _cpu_mask(cpus)
        return [kind for kind in self.core_types if _cpu_mask(kind.cpus) & wanted] or self.core_types

    @property
    def tested_core_types(self) -> list[CoreType]:
        return self.core_types_with(self.header.get("cpus", ""))

    def results_on(self, core_type: CoreType) -> dict[str, Result]:
        """Each check as it went on one core type. Where a result names other CPUs, this type did better."""
        if self.core_types and core_type not in self.tested_core_types:
            return {}
        return {result.name: self._seen_from(core_type, result) for result in self.results}

    def _seen_from(self, core_type: CoreType, result: Result) -> Result:
        named = _cpu_mask(str(result.details.get("cpus", "")))
        if len(self.core_types) < 2 or not named or named & _cpu_mask(core_type.cpus):
            return result
        if result.outcome is Outcome.PASS:
            reason = "it ran only on other cores"
            return Result(result.number, result.name, Outcome.SKIP, reason, core_type.name)
        return Result(result.number, result.name, Outcome.PASS, core_type=core_type.name)

    def title_of(self, result: Result) -> str:
        """A check's name, with its core type if that is one of several."""
        one_of_several = result.core_type and len(self.core_types) > 1
        return f"{result.name} [{result.core_type}]" if one_of_several else result.name


@lru_cache(maxsize=256)
def _cpu_mask(cpus: str) -> int:
    mask = 0
    for first, last in re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", cpus.partition(" of ")[0]):
        low, high = min(int(first), _CPU_LIMIT), min(int(last or first), _CPU_LIMIT)
        mask |= ((2 << high) - 1) >> low << low
    return mask


def count_outcomes(results: Iterable[Result]) -> dict[Outcome, int]:
    counted = Counter(result.outcome for result in results)
    return {outcome: counted[outcome] for outcome in Outcome}


def describe_counts(counts: dict[Outcome, int]) -> str:
    """The counts as the verdict line words them."""
    text = (f"{counts[Outcome.PASS]} passed, {counts[Outcome.FAIL]} failed, "
            f"{counts[Outcome.ADVISORY]} advisory, {counts[Outcome.SKIP]} skipped")
    return f"{text}, {counts[Outcome.ERROR]} error" if counts[Outcome.ERROR] else text
