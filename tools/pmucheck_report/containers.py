"""What a log may be wrapped in: JSON, which is opened, and other forms, which are named."""

from __future__ import annotations

import base64
import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Iterator

_JSON_START = re.compile(r'\s*(?:\[\s*)*[{"]')
_SPACE = re.compile(r"\s*")
_PACKED_FORMATS = {b"\x1f\x8b": "gzip", b"BZh9": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd",
                   b"PK\x03\x04": "zip"}
_GIVE_THE_TAP = "give the report.tap or the serial log"
_BASE64 = re.compile(r"\A[A-Za-z0-9+/]{60}[A-Za-z0-9+/=\r\n]*\Z")
# By what a file's first part shows: why the report in it cannot be read,
_REWRITINGS = {
    r"(?i)\A\s*<(?:!DOCTYPE )?html": f"it is a web page; {_GIVE_THE_TAP}",
    r"\A(?:%PDF|\{\\rtf|.PNG)": "it is a document or a picture; save the log as plain text",
    r"(?im)^Content-Transfer-Encoding: quoted": "it is a mail in quoted-printable; save its text",
    r"TAP version 13\\+[rn]": "the report in it has its line ends escaped, as in JSON that is cut short, "
                              "nested or has other text before it",
    r'TAP version 13"': "each line of the report in it is in quotation marks, as in CSV",
    r"(?:message|expected): \u201c": "an editor has changed its quotation marks",
}
# and why none is found.
_CAUSES = {
    r"\A\s*\Z": "it is empty",
    r'\A\s*\{\s*"schema":': f"it is JSON that pmucheck wrote; {_GIVE_THE_TAP}",
    r'<testsuites name="pmucheck"': f"it is JUnit XML that pmucheck wrote; {_GIVE_THE_TAP}",
    **_REWRITINGS,
    r"VEFQIHZlcnNpb24gMT|RBUCB2ZXJzaW9uIDEz|UQVAgdmVyc2lvbiAxM": "the report in it is in base64; decode it",
    _BASE64.pattern: "it is in base64; decode it",
    r"pmucheck: starting QEMU": f"it is the log of the emulated host; {_GIVE_THE_TAP} beside it",
    r"\(XEN\) Xen version": f"it is the log of Xen itself; {_GIVE_THE_TAP} of its guest",
    r"# version: pmucheck ": "its lines have a prefix such as `# word: `, which hides them; remove that",
    r"0x0+ 0x0+: eax=": "it is a CPUID dump, which `run.sh --cpu` takes",
    r"TAP version \d+": "the TAP in it is another program's",
}


def _text(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def packing(start: bytes) -> str | None:
    return next((name for magic, name in _PACKED_FORMATS.items() if start.startswith(magic)), None)


def may_be_json(start: bytes) -> bool:
    return _JSON_START.match(_text(start)) is not None


def _decoded(string: str) -> str:
    """EC2's API gives a console in base64."""
    with suppress(ValueError):
        if _BASE64.match(string):
            return _text(base64.b64decode(string))
    return string


def _strings(document: object) -> Iterator[str]:
    pending = [document]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield _decoded(value)
        elif isinstance(value, (dict, list)):
            pending += reversed(list(value.values()) if isinstance(value, dict) else value)


def log_in_json(data: bytes) -> bytes:
    """Every string in a series of JSON documents, as lines. From where it is not JSON, the text as it is.

    That takes in the answers of clouds, whatever their keys, and Docker's log with its document a line.
    """
    text, decoder = _text(data), json.JSONDecoder()
    lines: list[str] = []
    position = 0
    with suppress(ValueError, RecursionError):
        while space := _SPACE.match(text, position):
            document, position = decoder.raw_decode(text, space.end())
            lines += _strings(document)
    return "\n".join([*lines, text[position:]]).encode("utf-8", "replace") if position else data


def _first_cause(causes: dict[str, str], start: bytes) -> str | None:
    text = _text(start)
    return next((cause for sign, cause in causes.items() if re.search(sign, text)), None)


@lru_cache(maxsize=1)
def why_damaged(start: bytes) -> str | None:
    return _first_cause(_REWRITINGS, start)


def why_no_report(start: bytes) -> str:
    return (_first_cause(_CAUSES, start)
            or "give a report.tap or a serial log, in which a report starts with the line 'TAP version 13'")
