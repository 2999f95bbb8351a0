"""HL7 v2 messages: bytes to segments, and values to bytes.

Only the fields that are asked for are taken apart. The `hl7` library spends a fifth of an order's
time on all the others, writes invalid escapes for control characters, and reads hexadecimal ones
as Latin-1 whatever the message declares.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import IntEnum
from itertools import pairwise

from fisherline.domain.reasons import Code, Reason
from fisherline.errors import Refused

MAX_SEGMENTS = 200_000
MAX_READ_CHARACTERS = 2**18  # in the segments that are taken apart; notes and attachments are not
MAX_VALUE_CHARACTERS = 300
NULL = '""'  # asks for a value to be deleted, where an empty field leaves it as it is
USUAL_DELIMITERS = "|^~\\&"

_HEADER = re.compile(rb"MSH([^\w\s])([^\w\s]{4,5})\1[^\r\n]{0,8000}")
_ESCAPE_LETTERS = "FSRET"  # in the order of the delimiters
_CONTROLS = re.compile(r"[\x00-\x1f\x7f]")
_ASCII = ("", "ASCII", "USASCII", "ISOIR6")
_JAPANESE = "iso2022_jp_ext"
_KANJI = re.compile(r"\x1b\$[^\x1b]*")  # two bytes each, which may be those of delimiters
_ENCODINGS = {
    **dict.fromkeys(("UNICODEUTF8", "UTF8", "UNICODE"), "utf-8"),
    **{
        f"{prefix}8859{part}": f"iso8859-{part}"
        for prefix in ("", "ISO")
        for part in (*range(1, 10), 15)
    },
    **dict.fromkeys(("WINDOWS1252", "CP1252"), "cp1252"),
    "GB180302000": "gb18030",
    "KSX1001": "euc-kr",
    "BIG5": "big5",
    **dict.fromkeys(("ISOIR14", "ISOIR87", "ISOIR159", "JAS2020", "JISX0202"), _JAPANESE),
}

Value = str | tuple[str, ...]
"""A field to write: text, or its components."""


class Condition(IntEnum):
    """HL7 table 0357. From 200 on, a message is rejected without regard to its content."""

    SEGMENT_SEQUENCE_ERROR = 100
    REQUIRED_FIELD_MISSING = 101
    DATA_TYPE_ERROR = 102
    TABLE_VALUE_NOT_FOUND = 103
    UNSUPPORTED_MESSAGE_TYPE = 200
    UNSUPPORTED_EVENT_CODE = 201
    UNSUPPORTED_PROCESSING_ID = 202
    UNSUPPORTED_VERSION_ID = 203
    APPLICATION_RECORD_LOCKED = 206
    APPLICATION_INTERNAL_ERROR = 207


class Unacceptable(Refused):
    """A message that gets a negative acknowledgement. The cause quotes nothing from it."""

    def __init__(self, condition: Condition, cause: str) -> None:
        super().__init__("HL7 message", Reason(Code.BAD_MESSAGE, cause))
        self.condition = condition


@dataclass(frozen=True, slots=True)
class Header:
    """MSH as it was sent, a character a byte, so that any message can be answered in kind."""

    delimiters: str = USUAL_DELIMITERS
    fields: tuple[str, ...] = ()  # from MSH-2; none if there was no header to read

    def raw(self, number: int) -> str:
        return self.fields[number - 2] if number - 2 < len(self.fields) else ""

    def code(self, number: int, component: int = 1) -> str:
        components = self.raw(number).split(self.delimiters[2])[0].split(self.delimiters[1])
        found = components[component - 1] if component <= len(components) else ""
        return "" if found == NULL else found.strip().upper()


@dataclass(frozen=True, slots=True)
class Segment:
    name: str
    _fields: list[str]
    _delimiters: str
    _encoding: str

    def repetitions(self, number: int) -> list[tuple[str, ...]]:
        """The components of each repetition of a field: of each, its first subcomponent."""
        below = self._delimiters[4]
        return [
            tuple(self._value(each.partition(below)[0], number) for each in written)
            for written in self._written(number)
        ]

    def components(self, number: int) -> tuple[str, ...]:
        return next(iter(self.repetitions(number)), ())

    def subcomponents(self, number: int) -> tuple[str, ...]:
        """Those of a field's first component."""
        first = next(iter(self._written(number)), [""])[0]
        return tuple(self._value(each, number) for each in first.split(self._delimiters[4]))

    def text(self, number: int, component: int = 1) -> str:
        return component_of(self.components(number), component)

    def _written(self, number: int) -> list[list[str]]:
        if number >= len(self._fields):
            return []
        repetitions = self._fields[number].split(self._delimiters[2])
        return [each.split(self._delimiters[1]) for each in repetitions]

    def _value(self, written: str, number: int) -> str:
        if len(written) > MAX_VALUE_CHARACTERS:
            cause = f"{self.name}-{number} has a value of over {MAX_VALUE_CHARACTERS} characters."
            raise Unacceptable(Condition.DATA_TYPE_ERROR, cause)
        if self._delimiters[3] not in written and written.isprintable():
            return written.strip()
        mark = re.escape(self._delimiters[3])
        sequence = rf"{mark}([FSRETHN]|X(?:[0-9A-Fa-f]{{2}})+|\.br){mark}"
        try:
            text = re.sub(sequence, self._unescaped, written)
        except UnicodeError:
            cause = f"{self.name}-{number} has an escape that is not {self._encoding}. Set MSH-18."
            raise Unacceptable(Condition.DATA_TYPE_ERROR, cause) from None
        return _CONTROLS.sub(" ", text).strip()

    def _unescaped(self, match: re.Match[str]) -> str:
        code = match[1]
        if code in _ESCAPE_LETTERS:
            return self._delimiters[_ESCAPE_LETTERS.index(code)]
        if code[0] == "X":
            return bytes.fromhex(code[1:]).decode(self._encoding)
        return " " if code == ".br" else ""


def component_of(components: tuple[str, ...], number: int) -> str:
    """Counted from 1. Empty if it is absent or null."""
    found = components[number - 1] if number <= len(components) else ""
    return "" if found == NULL else found


def read_header(content: bytes) -> Header:
    match = _HEADER.match(_trimmed(content[:16_000]))
    delimiters = (match[1] + match[2]).decode("latin-1") if match else ""
    distinct = len(set(delimiters)) == len(delimiters)
    if not (match and distinct and delimiters.isascii() and delimiters.isprintable()):
        return Header()
    line, separator = match[0].decode("latin-1"), delimiters[0]
    fields = _KANJI.sub(lambda kanji: kanji[0].replace(separator, "\r"), line).split(separator)
    return Header(delimiters[:5], tuple(each.replace("\r", separator) for each in fields[1:]))


def read_segments(
    content: bytes,
    wanted: Collection[str],
    encoding: str,
    landmarks: Collection[str] = (),
    *,
    without_prose: bool = False,
) -> list[Segment]:
    """The wanted segments, in order. `encoding` stands in for an empty MSH-18.

    The `landmarks` come too, but without their fields, which may be large. With `without_prose`,
    a long OBX-5, such as a report or an attachment, is read as an ellipsis.
    """
    header = read_header(content)
    if not header.fields:
        cause = "The message does not begin with MSH and its delimiters. Send one message a frame."
        raise Unacceptable(Condition.SEGMENT_SEQUENCE_ERROR, cause)
    encoding = "utf-8" if content.startswith(BOM_UTF8) else _encoding(header, encoding)
    try:
        text = _trimmed(content).decode(encoding)
    except UnicodeError:
        cause = f"The message is not {encoding}. Name its character set in MSH-18, as in 8859/1."
        raise Unacceptable(Condition.DATA_TYPE_ERROR, cause) from None
    if encoding == _JAPANESE:  # JIS X 0201 has these where ASCII has two of the delimiters
        text = text.replace("¥", "\\").replace("‾", "~")
    every = _lines(text, header.delimiters[0])
    _require_uncut([line[:3] for line in every], wanted)
    lines = [line for line in every[1:] if line[:3] in wanted]
    if without_prose:
        lines = [_abridged(line, header.delimiters[0]) for line in lines]
    if sum(map(len, lines)) > MAX_READ_CHARACTERS:
        cause = f"Its patients and orders take over {MAX_READ_CHARACTERS:,} characters. Split it."
        raise Unacceptable(Condition.DATA_TYPE_ERROR, cause)
    fields = (line.split(header.delimiters[0]) for line in lines)
    return [
        Segment(name, next(fields) if name in wanted else [], header.delimiters, encoding)
        for line in every[1:]
        if (name := line[:3]) in wanted or name in landmarks
    ]


def escaped(value: Value, delimiters: str = USUAL_DELIMITERS) -> str:
    """A field in which no text can be taken for a delimiter, a null or the end of a frame."""
    if isinstance(value, tuple):
        components = (escaped(each, delimiters) for each in value)
        return delimiters[1].join(components).rstrip(delimiters[1])
    mark = delimiters[3]
    if value == NULL:
        return f"{mark}X2222{mark}"
    if not value or value.isalnum():
        return value
    letters = zip(delimiters, _ESCAPE_LETTERS, strict=True)
    text = value.translate({ord(each): f"{mark}{letter}{mark}" for each, letter in letters})
    return _CONTROLS.sub(lambda match: f"{mark}X{ord(match[0]):02X}{mark}", text)


def segment(name: str, fields: Mapping[int, Value], delimiters: str = USUAL_DELIMITERS) -> str:
    """A segment from its fields by number. MSH gets its first two here."""
    start, first = (name + delimiters, 3) if name == "MSH" else (name, 1)
    written = (escaped(fields.get(n, ""), delimiters) for n in range(first, max(fields) + 1))
    return delimiters[0].join([start, *written]).rstrip(delimiters[0])


def message(segments: Iterable[str], encoding: str = "utf-8") -> bytes:
    return "".join(f"{each}\r" for each in segments).encode(encoding)


def timestamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y%m%d%H%M%S%z}"


def swap_name_order(components: Iterable[str]) -> tuple[str, ...]:
    """HL7's names end in suffix and prefix, and DICOM's in prefix and suffix."""
    family, given, middle, fourth, fifth = [*components, "", "", "", "", ""][:5]
    return family, given, middle, fifth, fourth


def _abridged(line: str, separator: str) -> str:
    fields = line.split(separator, 6) if line.startswith("OBX") else ()
    if len(fields) > 5 and len(fields[5]) > MAX_VALUE_CHARACTERS:
        return separator.join([*fields[:5], "…", *fields[6:]])
    return line


def _trimmed(content: bytes) -> bytes:
    return content.removeprefix(BOM_UTF8).lstrip()


def _encoding(header: Header, usual: str) -> str:
    """MSH-18 repeats where a message switches from ASCII to another set, as in `~ISO IR87`."""
    first, *others = (
        re.sub(r"[^A-Z0-9]", "", each.split(header.delimiters[1])[0].upper())
        for each in header.raw(18).split(header.delimiters[2])
    )
    if first in _ASCII:
        return next((_ENCODINGS[each] for each in others if each in _ENCODINGS), usual)
    if first not in _ENCODINGS:
        cause = "The character set in MSH-18 is not supported. Use UNICODE UTF-8 or 8859/1."
        raise Unacceptable(Condition.TABLE_VALUE_NOT_FOUND, cause)
    return _ENCODINGS[first]


def _require_uncut(names: Iterable[str], wanted: Collection[str]) -> None:
    """The first half of a specimen id may be the whole of another."""
    for before, name in pairwise(names):
        if name == "DSC" or (name == "ADD" and before in wanted):
            cause = f"{name} is a continuation, which is not supported. Send the message whole."
            raise Unacceptable(Condition.SEGMENT_SEQUENCE_ERROR, cause)


def _lines(text: str, separator: str) -> list[str]:
    """A line feed ends a segment only where another begins, as notes may hold line feeds."""
    start = re.compile(rf"[A-Z][A-Z0-9]{{2}}(?:{re.escape(separator)}|$)")
    ended = re.sub(rf"\n(?=[ \t]*{start.pattern})", "\r", text)
    if ended.count("\r") > MAX_SEGMENTS:
        cause = f"The message has over {MAX_SEGMENTS:,} segments. Split it."
        raise Unacceptable(Condition.SEGMENT_SEQUENCE_ERROR, cause)
    lines = [line for each in ended.split("\r") if (line := each.strip())]
    for number, line in enumerate(lines[1:], 2):
        if not start.match(line):
            cause = f"Line {number} is not a segment. Escape line breaks within fields."
            raise Unacceptable(Condition.SEGMENT_SEQUENCE_ERROR, cause)
        if line.startswith(("MSH", "BHS", "FHS")):
            cause = f"Line {number} begins another message. Send one message a frame."
            raise Unacceptable(Condition.SEGMENT_SEQUENCE_ERROR, cause)
    return lines
