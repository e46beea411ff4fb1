"""Compares the PMUs that two reports describe, apart from how their checks went."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Iterable, Optional, Sequence

from .grammar import PERF_CAPABILITIES
from .report import CoreType

_FEATURE_LINES = ("pmu", "pebs", "lbr")
# The leaves that describe only the PMU, PT, LBR and IBS. Others hold APIC IDs and the like.
_PMU_LEAVES = ("0x0000000a", "0x00000014", "0x0000001c", "0x00000023", "0x8000001b", "0x80000022")
_NOT_OFFERED = ("", "no", "none", "0", "0x0")

Pair = tuple[Optional[CoreType], Optional[CoreType]]


@dataclass
class Differences:
    """Each list holds one line for each difference."""

    vanished: list[str] = field(default_factory=list)
    appeared: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)

    @property
    def lines(self) -> list[str]:
        return self.vanished + self.appeared + self.changed


def union(first: Iterable[str], second: Iterable[str]) -> list[str]:
    return list(dict.fromkeys([*first, *second]))


def pair_core_types(old: Sequence[CoreType], new: Sequence[CoreType]) -> list[Pair]:
    """Pairs them by name, but a CPU with one kind of core is compared with each kind of the other."""
    before = {core_type.name: core_type for core_type in old}
    after = {core_type.name: core_type for core_type in new}
    if 1 in (len(before), len(after)) and before and after and not before.keys() & after.keys():
        return [(one, other) for one in before.values() for other in after.values()]
    return [(before.get(name), after.get(name)) for name in union(before, after)]


def name_pair(before: CoreType | None, after: CoreType | None) -> str:
    return " -> ".join(union([before.name if before else "none"], [after.name if after else "none"]))


def _registers(core_type: CoreType) -> dict[str, str]:
    found = {f"CPUID {leaf}": text for leaf, text in core_type.cpuid.items() if leaf.startswith(_PMU_LEAVES)}
    if PERF_CAPABILITIES in core_type.msrs:
        found["PERF_CAPABILITIES"] = core_type.msrs[PERF_CAPABILITIES]
    return found


def pmu_signature(core_types: Sequence[CoreType]) -> frozenset[object]:
    """All that compare_pmus() looks at."""
    return frozenset((kind.name, *map(kind.features.get, _FEATURE_LINES), *_registers(kind).items())
                     for kind in core_types)


def compare_pmus(old: Sequence[CoreType], new: Sequence[CoreType]) -> Differences:
    found = Differences()
    pairs = pair_core_types(old, new)
    for before, after in pairs:
        names = name_pair(before, after)
        where = f" [{names}]" if len(pairs) > 1 else ""
        if before and after:
            _compare_features(found, where, before, after)
            _compare_registers(found, where, _registers(before), _registers(after))
        else:
            (found.vanished if before else found.appeared).append(f"core type: {names}")
    return found


def _words(line: str) -> dict[str, str]:
    """The key=value words of a feature line; a bare word counts as word=yes."""
    parts = (word.partition("=") for word in line.split() if word != "none")
    return {key: value if equals else "yes" for key, equals, value in parts}


def _compare_features(found: Differences, where: str, old: CoreType, new: CoreType) -> None:
    for feature in _FEATURE_LINES:
        was, now = old.features.get(feature, ""), new.features.get(feature, "")
        before, after = _words(was), _words(now)
        if bool(was) != bool(now):
            found.changed.append(f"{feature}{where}: {was or 'absent'} -> {now or 'absent'}")
        elif before and after:
            for key in union(before, after):
                _sort_change(found, f"{feature} {key}{where}", before.get(key, ""), after.get(key, ""))
        else:
            _sort_change(found, feature + where, was, now)


def _compare_registers(found: Differences, where: str, old: dict[str, str], new: dict[str, str]) -> None:
    for title in union(old, new):
        was, now = old.get(title, "absent"), new.get(title, "absent")
        alike = len(was.split()) == len(now.split())
        found.changed += [f"{title}{where}: {one} -> {other}"
                          for one, other in (zip(was.split(), now.split()) if alike else [(was, now)])
                          if one != other]


def _sort_change(found: Differences, title: str, old: str, new: str) -> None:
    if old == new or (old in _NOT_OFFERED and new in _NOT_OFFERED):
        return
    line = f"{title}: {old or 'none'} -> {new or 'none'}"
    if _offers_less(old, new):
        found.vanished.append(line)
    elif _offers_less(new, old):
        found.appeared.append(line)
    else:
        found.changed.append(line)


def _offers_less(old: str, new: str) -> bool:
    """Hexadecimal values are bitmaps, decimal ones are versions or sizes, and commas make a list."""
    if old in _NOT_OFFERED or new in _NOT_OFFERED:
        return new in _NOT_OFFERED
    if all(re.fullmatch(r"0x[0-9a-fA-F]{1,16}", value) for value in (old, new)):
        return bool(int(old, 16) & ~int(new, 16))
    if all(re.fullmatch(r"\d{1,20}", value) for value in (old, new)):
        return int(new) < int(old)
    return "," in old + new and bool(set(old.split(",")) - set(new.split(",")))
