"""Tells a report's lines from the rest of a log, and mends those that a terminal or a mailer broke."""

from __future__ import annotations

import re
from typing import Iterator, Sequence

# Whatever precedes the first of these on a line is a timestamp or some other prefix. Text from the subject
# always follows one of them, so it cannot pose as a line of the report.
_LINE = re.compile(
    r"(?P<start>TAP version 13$)"
    r"|(?P<comment># [a-z][a-z0-9-]*:(?: |$))"
    r"|(?P<result>(?:not )?ok \d+ - )"
    r"|(?P<plan>(?<![\d.])1\.\.\d{1,9}(?= # |$))"
    r"|(?P<bail>Bail out!)"
    r"|(?:^|(?<=  )|(?<=\t))(?:"
    r"(?P<open>---$)"
    r"|(?P<close>\.\.\.$)"
    r'|(?P<detail>[a-z][\w.-]*: (?:"|-?\d+$)))'
)
# Every match of _LINE holds one of these, and they rule out noise many times faster.
_HINT = re.compile(r'TAP|#|ok |1\.\.|Bail|---|\.\.\.|: (?:"|-?\d+$)')
KERNEL_MESSAGE = re.compile(r"\[ *\d+\.\d{6}\]")
# A number, a digit that may run into the line, and a month or weekday; and what each may become.
_CLOCK_PART = re.compile(r"( *\d+(?=\D))|(\d)|([A-Z][a-z]{2}(?= ))|.")
_CLOCK_FORMS = {1: r" *\d+(?!\d)", 2: r"\d", 3: "[A-Z][a-z]{2}"}
_LONGEST_PREFIX = 256
_NARROWEST = 32
_MOST_SPACES_LOST = 2
_KINDS_THAT_SHOW_A_CUT = 3


def find(line: str) -> re.Match[str] | None:
    """Where a report's line starts in a line of the log. `lastgroup` is its kind."""
    return _LINE.search(line) if _HINT.search(line) else None


def shape(prefix: str) -> str:
    """A regular expression for a prefix, whatever its clock shows."""
    if len(prefix) > _LONGEST_PREFIX:
        return ""
    return _CLOCK_PART.sub(lambda part: _CLOCK_FORMS.get(part.lastindex or 0, re.escape(part[0])), prefix)


def without_prefix(line: str, prefix_shape: str) -> str:
    prefix = re.match(prefix_shape, line)
    return line[prefix.end():] if prefix else line


def cut_width(lines: Sequence[str]) -> int | None:
    """The width at which a report's longer lines were cut or folded, if any."""
    found = [match for match in map(find, lines) if match]
    width = max(match.endpos for match in found)
    kinds = {re.sub(r"\d", "", match[0]) for match in found if match.endpos == width}
    return width if len(kinds) >= _KINDS_THAT_SHOW_A_CUT else None


def unfoldings(lines: Sequence[str]) -> Iterator[list[str]]:
    """Guesses at a report's lines before they were folded: at a fixed width, or else between words.

    The first line is the report's first. Only reading a guess shows whether it is right.
    """
    start = find(lines[0])
    prefix = shape(lines[0][:start.start()] if start else "")
    starts = [find(without_prefix(line, prefix)) is not None for line in lines]
    if all(starts):
        return
    # The prefix is on every piece if it was added after the folding.
    for piece_prefix in dict.fromkeys([prefix, ""]):
        pieces = [without_prefix(line, piece_prefix) for line in lines]
        width = max(len(piece) for piece, is_start in zip(pieces, starts) if is_start)
        for by_word in (False, True) if width >= _NARROWEST else ():
            joined = [[lines[0]]]
            for previous, line, piece, is_start in zip(pieces, lines[1:], pieces[1:], starts[1:]):
                room = width - len(previous)
                most_room = len(piece.partition(" ")[0]) + 1 if by_word else _MOST_SPACES_LOST
                is_start = is_start or without_prefix(line, prefix) != piece
                if is_start or KERNEL_MESSAGE.match(piece) or not 0 <= room <= most_room:
                    joined.append([line])
                else:
                    joined[-1] += [" " * (1 if by_word else room), piece]
            if len(joined) < len(lines):
                yield ["".join(parts) for parts in joined]
