"""Builds HTML in which every plain string is escaped, so that no caller can forget to."""

from __future__ import annotations

import html
from typing import Iterable, Mapping

from .text import printable


class Markup(str):
    """Text that is HTML already."""


def _escape(content: object) -> str:
    return content if isinstance(content, Markup) else html.escape(printable(content))


def join(children: Iterable[object]) -> Markup:
    return Markup("".join(_escape(child) for child in children if child is not None))


def _start_tag(name: str, attributes: Mapping[str, object]) -> str:
    """`class_` stands for class, and `data_x` for data-x. None leaves the attribute out."""
    written = "".join(f' {key.rstrip("_").replace("_", "-")}="{html.escape(printable(value))}"'
                      for key, value in attributes.items() if value is not None)
    return f"<{name}{written}>"


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    return Markup(f"{_start_tag(name, attributes)}{join(children)}</{name}>")


def void(name: str, /, **attributes: object) -> Markup:
    return Markup(_start_tag(name, attributes))


def badge(word: object) -> Markup:
    """An outcome, a verdict or a state. The word carries the meaning; page.css adds the colour."""
    return tag("span", word, class_="badge " + str(word).lower().replace(" ", "-"))


def definitions(pairs: Mapping[str, object]) -> Markup | None:
    entries = [join([tag("dt", key), tag("dd", value)]) for key, value in pairs.items()]
    return tag("dl", *entries) if entries else None


def table_row(title: str, cells: Iterable[object], **attributes: object) -> Markup:
    return tag("tr", tag("th", title, scope="row"), *(tag("td", cell) for cell in cells), **attributes)


def section(title: str, *children: object) -> Markup:
    return tag("section", tag("h2", title), *children, id=title.lower())
