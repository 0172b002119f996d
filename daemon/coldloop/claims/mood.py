"""How a claim is put: asserted, denied or only supposed, and of what was asked or sent, or when."""

from coldloop.claims.sentences import BREAKS, Sentence


def is_negated(sentence: Sentence, index: int) -> bool:
    """Also sees "no trips, leaks or alarms", and "alarms: none"."""
    if sentence.find(index, -1, "not") is not None:
        return True
    if sentence.tokens[index].kind != "event":
        return False
    after = sentence.beside(index, 1, "break", "be")
    if after.text in ("none", "free", "false", "nil", "0", "zero", "absent"):
        return True
    if after.text == "no" and sentence.at(index + 3).kind in ("edge", *BREAKS):
        return True
    found = sentence.find(index, -1, "not", "but", "be", "number", "place", "the", far=True)
    return found is not None and sentence.tokens[found].kind == "not"


def is_supposed(sentence: Sentence, index: int) -> bool:
    """Whether a token is part of a purpose, a forecast or a condition, which no record settles."""
    nearly = sentence.tokens[index].kind == "event" and sentence.at(index - 1).kind == "hedge"
    if nearly or sentence.find(index, -1, "maybe", "if") is not None:
        return True
    found = sentence.find(index, -1, "to")
    while found is not None:
        verb = sentence.at(found + 1)
        is_verb = verb.kind in ("word", "move", "at", "side", "event") and verb.text != "cdu"
        is_done = sentence.at(found - 1).kind in ("chose", "start", "be", "sent", "go")
        asked = sentence.find(found, -1, "ask", "move", "number")
        if is_verb and not is_done and (asked is None or sentence.tokens[asked].kind != "ask"):
            return True
        found = sentence.find(found, -1, "to")
    return False


def is_a_rule(sentence: Sentence) -> bool:
    """Whether a controller is saying what it does in general: "Cools harder when above target"."""
    if "place" in sentence.kinds:
        return False
    cues = ("when", "whenever", "where", "if", "keeps", "holds", "keep", "hold")
    return any(token.text in cues for token in sentence.tokens)


def voice_of(sentence: Sentence, index: int) -> str:
    """Whether a clause is about what was asked ("ask") or "sent"; "either" if it is unclear."""
    if sentence.beside(index, 1, "be").kind == "ask":
        return "ask"
    if sentence.at(index - 1).text in ("rather than", "instead of", "not", "in place of"):
        return "either"
    if any(token.text == "would" for token in sentence.tokens[:index]):
        return "either"
    if cue := sentence.near(index, "ask", "sent"):
        later = sentence.find(index, 1, "ask", "number")
        is_both = cue.kind == "sent" and later is not None and sentence.tokens[later].kind == "ask"
        return "either" if is_both else cue.kind
    return "either" if "ask" in sentence.kinds else ""


def moment_of(sentence: Sentence, index: int) -> str:
    """For a span, "now" or "before" if a claim is about its end or its start, else ""."""
    if sentence.kinds & {"max", "min", "range"} or sentence.near(index, "than"):
        return ""
    cue = sentence.find(index, -1, "start", "finish", "number", "and", "but", far=True)
    if sentence.beside(index, 1, "at", "by").kind in ("start", "finish"):
        cue = sentence.step(index, 1, "at", "by")
    return {"start": "before", "finish": "now"}.get(
        "" if cue is None else sentence.at(cue).kind, ""
    )
