"""Rewrites the table in docs/errata.md from pmu/cpu/errata.def: `make docs`."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs/errata.md"
HEADING = "| Erratum | Symptom | Shows | What the checks do | Quirk |\n|---|---|---|---|---|\n"
SETTINGS = {"ANYWHERE": "Anywhere", "WITH_SMT": "With SMT", "ON_BARE_METAL": "On bare metal"}
ROW = re.compile(r'^ERRATUM\(\w+, (\w+), "(.*)",\s+"(.*)",\s+"(.*)",([^)]*)\)', re.M)


class Erratum(NamedTuple):
    setting: str
    quirk: str
    symptom: str
    handling: str
    numbers: dict[str, str]  # by uarch


def errata() -> list[Erratum]:
    rows = ROW.findall((ROOT / "pmu/cpu/errata.def").read_text())
    return [Erratum(setting, quirk, symptom, handling, dict(re.findall(r'\[(\w+)\] = "(\w+)"', numbers)))
            for setting, quirk, symptom, handling, numbers in rows]


def row(erratum: Erratum) -> str:
    numbers = ", ".join(f"{number} ({uarch.replace('_', ' ').title()})"
                        for uarch, number in erratum.numbers.items())
    cells = [numbers, erratum.symptom, SETTINGS[erratum.setting], erratum.handling, f"`{erratum.quirk}`"]
    return f"| {' | '.join(cells)} |\n"


def page() -> str:
    before, _, rest = PAGE.read_text().partition(HEADING)
    return before + HEADING + "".join(map(row, errata())) + re.sub(r"\A(\|.*\n)*", "", rest)


if __name__ == "__main__":
    PAGE.write_text(page())
