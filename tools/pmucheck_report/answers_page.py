"""The page's section of answers."""

from __future__ import annotations

from typing import Sequence

from .answers import AnswerTally
from .markup import Markup, section, tag
from .text import counted, first_few

_NAMES_SHOWN = 6
_ANSWERS_SHOWN = 4
_ANSWERS_KEPT = 40


def _question(question: str, given: Sequence[tuple[str, list[str]]], many: bool) -> Markup:
    texts = [tag("p", text, tag("small", first_few(labels, _NAMES_SHOWN)) if many else None)
             for text, labels in given[:_ANSWERS_KEPT]]
    if len(given) > _ANSWERS_KEPT:
        texts.append(tag("p", "`pmucheck-report json` has the rest.", class_="quiet"))
    rest = len(given) - _ANSWERS_SHOWN
    folded = tag("details", tag("summary", counted(rest, "other answer")), *texts[_ANSWERS_SHOWN:])
    return tag("article", tag("h3", question), *texts[:_ANSWERS_SHOWN], folded if rest > 0 else None)


def answers_section(tally: AnswerTally, many: bool) -> Markup | None:
    articles = [_question(question, given, many) for question, given in tally.by_question.items()]
    return section("Answers", *articles) if articles else None
