"""Acknowledgements, in original and enhanced mode (HL7 v2.5.1, section 2.9)."""

import re
import secrets
from typing import NamedTuple

from fisherline.formats.hl7.messages import (
    Condition,
    Header,
    Unacceptable,
    Value,
    escaped,
    message,
    read_header,
    segment,
    timestamp,
)

APPLICATION = "FISHERLINE"
CODING_SYSTEM = "99FISHERLINE"  # of the observations in our own reports
VERSION = "2.5.1"
MAX_REMARK_CHARACTERS = 500

_NEVER = {False: ("", "NE", "ER"), True: ("", "NE", "SU")}  # by whether the message failed
# An application's answer to these has a type of its own. Any other answer is a general ACK.
_RESPONSES = {"OMG": ("ORG", "O20", "ORG_O20"), "OMI": ("ORI", "O24", "ORI_O24")}
_PASSING = (Condition.APPLICATION_RECORD_LOCKED, Condition.APPLICATION_INTERNAL_ERROR)


class Acknowledgement(NamedTuple):
    code: str  # MSA-1
    control_id: str
    remark: str
    passing_trouble: Condition | None  # the peer's own, so the same message may succeed later


def acknowledgements(header: Header, problem: Unacceptable | None, now: float) -> list[bytes]:
    """The answers that a message asks for: none, one or two."""
    return [_answer(header, code, problem, now) for code in codes_asked_for(header, problem)]


def codes_asked_for(header: Header, problem: Unacceptable | None) -> list[str]:
    on_accepting, on_applying = header.code(15), header.code(16)
    if problem is None:
        accepted, applied = "CA", "AA"
    elif problem.condition is Condition.APPLICATION_INTERNAL_ERROR:
        accepted, applied = "CE", "AR"
    elif problem.condition >= Condition.UNSUPPORTED_MESSAGE_TYPE or not header.fields:
        accepted, applied = "CR", "AR"
    else:
        accepted, applied = "CE", "AE"
    if not (on_accepting or on_applying):
        return [applied]
    asked = ((accepted, on_accepting), (applied, on_applying))
    codes = [code for code, when in asked if when not in _NEVER[problem is not None]]
    return codes[:1] if problem else codes  # what was not accepted never reaches the application


def read_acknowledgement(content: bytes) -> Acknowledgement:
    """Raises Unacceptable if it is none. A peer's remark may be in any character set."""
    header = read_header(content)
    separator = header.delimiters[0]
    line = rf"[\r\n][ \t]*((?:MSA|ERR){re.escape(separator)}[^\r\n]*)"
    said = re.findall(line, content.decode(errors="replace")) if header.fields else []
    segments = [[*map(str.strip, each.split(separator)), *[""] * 6] for each in said]
    msa = next((each for each in segments if each[0] == "MSA"), None)
    if msa is None:
        raise Unacceptable(Condition.SEGMENT_SEQUENCE_ERROR, "It has no MSA segment.")
    code, control_id = (msa[n].split(header.delimiters[1])[0] for n in (1, 2))
    conditions = _conditions(segments, header.delimiters)
    # With AE, an application has tried the message and blames its content.
    troubles = (each for each in _PASSING if str(each.value) in conditions and code.upper() != "AE")
    remark = " ".join(said)[:MAX_REMARK_CHARACTERS]
    return Acknowledgement(code.upper(), control_id, remark, next(troubles, None))


def _conditions(segments: list[list[str]], delimiters: str) -> set[str]:
    """The codes of table 0357: in ERR-3, or before version 2.5 in ERR-1.4 or MSA-6."""
    _, component, repetition, _, subcomponent = list(delimiters)
    coded = [each[6 if each[0] == "MSA" else 3].split(component)[0] for each in segments]
    for errors in (each[1] for each in segments if each[0] == "ERR"):
        coded += (code for each in errors.split(repetition) for code in each.split(component)[3:4])
    return {each.split(subcomponent)[0] for each in coded}


def _answer(header: Header, code: str, problem: Unacceptable | None, now: float) -> bytes:
    """In the sender's delimiters and character set, with its own fields given back untouched."""
    delimiters, separator = header.delimiters, header.delimiters[0]
    version = header.raw(12) or VERSION
    has_structure = header.code(12) not in ("2.1", "2.2", "2.3")
    kind = ("ACK", header.code(9, 2)[:3], "ACK" if has_structure else "")
    if code.startswith("A"):
        kind = _RESPONSES.get(header.code(9), kind)
    never = "NE" if header.code(15) or header.code(16) else ""
    fields = {
        3: header.raw(5) or APPLICATION,
        4: header.raw(6),
        5: header.raw(3),
        6: header.raw(4),
        7: escaped(timestamp(now), delimiters),
        9: escaped(kind if kind[1].isascii() else "ACK", delimiters),
        10: secrets.token_hex(10),
        11: header.raw(11) or "P",
        12: version,
        15: never,
        16: never,
        18: header.raw(18),
    }
    segments = [
        [f"MSH{delimiters}", *(fields.get(number, "") for number in range(3, 19))],
        [
            "MSA",
            code,
            header.raw(10),
            escaped(str(problem.reason)[:80] if problem else "", delimiters),
        ],
    ]
    lines = [separator.join(each).rstrip(separator) for each in segments]
    if problem:
        lines.append(segment("ERR", _error(problem), delimiters))
    return message(lines, "latin-1")


def _error(problem: Unacceptable) -> dict[int, Value]:
    name = problem.condition.name.replace("_", " ").capitalize()
    return {3: (str(problem.condition.value), name, "HL70357"), 4: "E", 8: str(problem.reason)}
