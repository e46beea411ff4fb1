"""Sorts runs into pools. `diff --same-pmu` finds no difference within one, so guests can migrate there."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from .features import compare_pmus, pmu_signature
from .gate import Run
from .report import CoreType, Verdict

_MOST_NEIGHBOURS = 16  # the largest pools, with which the others are compared
_NOT_OFFERED = {"none", "kind=none", "depth=1"}  # one record is no branch stack


@dataclass(eq=False)
class Pool:
    core_types: list[CoreType]
    is_model: bool
    labels: list[str] = field(default_factory=list)
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    cpus: Counter[str] = field(default_factory=Counter)
    without_checksum: int = 0  # runs that a changed digit may have put here
    # Set by Pools.ranked()
    number: int = 0
    nearest: Pool | None = None  # the most similar of the larger pools
    differences: list[str] = field(default_factory=list)  # from that one to this

    @property
    def kind(self) -> str:
        """Pools of different kinds have too little in common for a list of their differences to help."""
        vendor = self.core_types[0].features.get("pmu", "none").partition(" ")[0]
        return vendor + " on the reference model" * self.is_model

    @property
    def offer(self) -> str:
        """A few words on what its guests get."""
        return "; ".join(dict.fromkeys(map(_offer, self.core_types)))

    @property
    def caveat(self) -> str:
        return f"{self.without_checksum} with no checksum" if self.without_checksum else ""


def _offer(core_type: CoreType) -> str:
    pmu = core_type.features.get("pmu", "none").split() or ["none"]
    if pmu == ["none"]:
        return "no PMU"
    extras = [name.upper() for name in ("pebs", "lbr")
              if _NOT_OFFERED.isdisjoint(core_type.features.get(name, "none").split())]
    extras += ["IBS"] * ("ibs-op=yes" in core_type.features.get("lbr", ""))
    return ", ".join([" ".join(pmu[:2]).replace("=", " "), *extras])


class Pools:
    def __init__(self) -> None:
        self.unplaced: list[str] = []  # the labels of runs whose logs do not tell
        self._by_signature: dict[object, Pool] = {}

    def add(self, run: Run) -> Pool | None:
        report = run.report
        if not report.describes_pmu:
            self.unplaced.append(run.label)
            return None
        pool = self._by_signature.setdefault((pmu_signature(report.core_types), report.is_model),
                                             Pool(report.core_types, report.is_model))
        pool.labels.append(run.label)
        pool.verdicts[run.verdict] += 1
        pool.without_checksum += not report.has_checksum
        pool.cpus[report.header.get("cpu", "unknown CPU")] += 1
        return pool

    def ranked(self) -> list[Pool]:
        """Numbers them from the largest, and finds what sets each apart."""
        pools = sorted(self._by_signature.values(), key=lambda pool: -len(pool.labels))
        for place, pool in enumerate(pools):
            pool.number = place + 1
            larger = pools[:min(place, _MOST_NEIGHBOURS)]
            neighbours = [(other, _differences(other, pool)) for other in larger if other.kind == pool.kind]
            if neighbours:
                pool.nearest, pool.differences = min(neighbours, key=lambda neighbour: len(neighbour[1]))
            elif larger:
                pool.nearest, pool.differences = larger[0], [f"PMU: {larger[0].kind} -> {pool.kind}"]
        return pools


def _differences(old: Pool, new: Pool) -> list[str]:
    return compare_pmus(old.core_types, new.core_types).lines or ["the names of the core types"]
