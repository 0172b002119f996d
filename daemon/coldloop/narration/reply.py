"""Reduces a model's reply to plain text, and decides whether that may be shown."""

import re

from coldloop.chat import Reply
from coldloop.claims.check import CLAIMS, MAX_CHARACTERS, check
from coldloop.claims.facts import Facts
from coldloop.claims.sentences import read
from coldloop.text import cell, plain

#: A small model often goes round in circles, which shows as runs of this many words recurring.
_RUN = 10
_THOUGHTS = re.compile(r"<think>.*?(?:</think>|\Z)", re.DOTALL)
_DECORATION = re.compile(r"^[ \t]*(?:[-+•>]|#+|\d\d?[.)])[ \t]+|[*`]+|__", re.MULTILINE)
_MARKUP = re.compile(r"<[a-z/!?]|\]\(|\[/|://|www\.|(?<![\w)])[=@][a-z]|\{[{%\"]", re.IGNORECASE)
_UNFINISHED = re.compile(r"^(.*[.!?])\s.*$|^.*$", re.DOTALL)


def as_text(reply: Reply) -> str:
    """The reply as it would be shown: paragraphs of whole sentences, with nothing else in them."""
    text = _DECORATION.sub("", _THOUGHTS.sub("", reply.text[: 4 * MAX_CHARACTERS]))
    if reply.cut_short:
        text = _UNFINISHED.sub(r"\1", text, count=1)
    paragraphs = []
    for block in re.split(r"\n\s*\n", text):
        lines = filter(
            None, (plain(line, 2 * MAX_CHARACTERS).strip() for line in block.splitlines())
        )
        paragraphs.append(" ".join(line if line[-1] in '.!?:;,"' else f"{line}." for line in lines))
    return "\n\n".join(map(cell, filter(None, paragraphs)))


def doubts_about(text: str, facts: Facts) -> list[str]:
    if _MARKUP.search(text):
        return ["it holds markup, a link or a formula"]
    if doubts := check(text, facts):
        return list(doubts)
    words = text.split()
    runs = [tuple(words[start : start + _RUN]) for start in range(len(words) - _RUN)]
    if len(set(runs)) < 0.7 * len(runs):
        return ["it repeats itself"]
    if not any(sentence.kinds & {*CLAIMS, "baseline"} for sentence in read(text, facts.names)):
        return ["it says nothing that can be checked"]
    return []
