"""Keeps text from a log, a baseline or a file name from acting on whatever displays it."""

from __future__ import annotations

import textwrap
from typing import Iterable, Sequence

WIDTH = 100

_RED, _GREEN, _YELLOW = 31, 32, 33
_COLOURS = {
    "PASS": _GREEN, "works": _GREEN,
    "FAIL": _RED, "ERROR": _RED, "broken": _RED,
    "ADVISORY": _YELLOW, "INCOMPLETE": _YELLOW, "NO-PMU": _YELLOW, "impaired": _YELLOW,
}


def printable(text: object) -> str:
    """Spells out control characters, which a terminal would obey and XML forbids."""
    plain = str(text)
    if plain.isprintable():
        return plain
    return "".join(char if char.isprintable() else _spell(ord(char)) for char in plain)


def _spell(code: int) -> str:
    return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"


def paragraph(lead: str, text: object) -> list[str]:
    """Lines for a terminal: the text wrapped, and hanging under its start."""
    lead = printable(lead)
    return textwrap.wrap(printable(text), max(WIDTH, len(lead) + 40), initial_indent=lead,
                         subsequent_indent=" " * len(lead), break_long_words=False,
                         break_on_hyphens=False) or [lead.rstrip()]


def highlight(lines: list[str], word: object, colour: bool) -> list[str]:
    """Colours a status word where it first appears in a paragraph."""
    code = _COLOURS.get(str(word)) if colour else None
    if code is None:
        return lines
    return [lines[0].replace(str(word), f"\x1b[1;{code}m{word}\x1b[0m", 1), *lines[1:]]


def join_sections(sections: Iterable[list[str]]) -> str:
    """Puts a blank line between those that are not empty."""
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count} {one if count == 1 else many or one + 's'}"


def first_few(items: Sequence[str], most: int, separator: str = ", ") -> str:
    return separator.join(items[:most]) + f" and {len(items) - most:,} more" * (len(items) > most)


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[:width - 3] + "..."
