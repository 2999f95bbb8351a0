"""A DICOM file's attributes, read in bounded time and memory, without touching its pixels.

pydicom inflates a deflated file whole, accepts a file cut short and spends most of its time
building objects. Intake can afford none of that, so this module walks the elements (PS3.5
section 7) itself and leaves dictionaries and character sets to pydicom.
"""

import logging
import math
import os
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from struct import Struct
from struct import error as StructError
from typing import BinaryIO, Literal

from pydicom import charset, uid
from pydicom.datadict import keyword_dict
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32, PN_DELIMS, STANDARD_VR, TEXT_VR_DELIMS

from fisherline.domain.reasons import Code, Reason, unreadable
from fisherline.errors import Refused

MAX_NESTING = 32
MAX_ELEMENTS = 100_000
MAX_SLIDE_ELEMENTS = 2_000_000  # a slide may list about twenty for each of its tiles
MAX_KEPT_BYTES = 16 * 2**20
MAX_INFLATED_BYTES = 256 * 2**20

TRUNCATED = Reason(
    Code.FILE_TRUNCATED,
    "The file is truncated: it ends before its data does.",
    "Send or copy it again.",
)
MALFORMED = Reason(Code.FILE_DAMAGED, "The file is not well-formed DICOM.", "Export it again.")
_TOO_MUCH_INFLATED = Reason(
    Code.OVER_LIMIT,
    f"The file inflates to more than the limit of {MAX_INFLATED_BYTES >> 20} MB.",
    "Send it in another transfer syntax.",
)

_LARGEST_KEPT_VALUE = 2 * 2**20  # room for a dozen 16-bit lookup tables
_KEPT_ELEMENT_OVERHEAD_BYTES = 200
_UNDEFINED = 0xFFFFFFFF
_ITEM, _ITEM_END, _SEQUENCE_END = 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD
_PER_FRAME_GROUPS, _PIXEL_DATA = 0x52009230, 0x7FE00010
_FLOAT_PIXEL_DATA = (0x7FE00008, 0x7FE00009)
_BINARY_NUMBERS = {b"US": "H", b"SS": "h", b"UL": "L", b"SL": "l", b"FL": "f", b"FD": "d"}
# Besides the backslash, what is typed between two numbers. A lone comma is a decimal mark.
_BETWEEN_NUMBERS = re.compile(r"MM|[\\;X\s]|,\s")
_NO_LETTERS = re.compile(r"[\W_]")
_ESCAPE = 0x1B
_VRS = frozenset(vr.encode() for vr in STANDARD_VR)
_LONG_VRS = frozenset(vr.encode() for vr in EXPLICIT_VR_LENGTH_32)

# pydicom quotes the values that it dislikes, and those may identify a patient.
logging.getLogger("pydicom").propagate = False
warnings.filterwarnings("ignore", module=r"pydicom\.")


class _Damaged(Exception):
    """The walk cannot go on."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class Attributes:
    """A data set or a sequence item. An absent, empty or garbled value reads as empty."""

    __slots__ = ("_walked", "byte_order", "character_sets", "implicit", "values", "vrs")

    def __init__(self, byte_order: str, implicit: bool) -> None:
        self.byte_order = byte_order  # "<" or ">"
        self.implicit = implicit
        self.character_sets: list[str] = []
        self.values: dict[int, bytes | list[Attributes]] = {}
        self.vrs: dict[int, bytes] = {}  # as the file states them, which may be wrongly
        self._walked: dict[str, list[Attributes]] = {}  # sequences that `values` has as bytes

    def raw(self, keyword: str) -> bytes:
        value = self.values.get(keyword_dict[keyword])
        return value if isinstance(value, bytes) else b""

    def text(self, keyword: str) -> str:
        raw = self.values.get(keyword_dict[keyword])
        if not isinstance(raw, bytes):
            return ""
        if raw.isascii() and _ESCAPE not in raw:
            text = raw.decode("ascii")
        else:
            delimiters = TEXT_VR_DELIMS | PN_DELIMS if keyword == "PatientName" else TEXT_VR_DELIMS
            text = charset.decode_bytes(
                raw, charset.convert_encodings(self.character_sets), delimiters
            )
        return text.replace("\0", "").strip()

    def terms(self, keyword: str) -> list[str]:
        """The values of a code string, in capitals."""
        return [each.strip() for each in self.text(keyword).upper().split("\\")]

    def term(self, keyword: str) -> str:
        return self.text(keyword).partition("\\")[0].upper().strip()

    def word(self, keyword: str) -> str:
        """A term without spaces and punctuation, so that "For_Processing" is FORPROCESSING."""
        term = self.term(keyword)
        return term and _NO_LETTERS.sub("", term)

    def is_yes(self, keyword: str) -> bool:
        return self.word(keyword) in ("YES", "Y", "TRUE", "1")

    def numbers(self, keyword: str) -> list[float]:
        """The values of a decimal or integer string, or of binary numbers written in its place."""
        if keyword_dict[keyword] not in self.values:
            return []
        try:
            if code := _BINARY_NUMBERS.get(self.vrs.get(keyword_dict[keyword], b"")):
                values = Struct(self.byte_order + code).iter_unpack(self.raw(keyword))
                # Single precision holds 0.07 as 0.0700000003.
                numbers = [float(f"{each:.7g}" if code == "f" else each) for (each,) in values]
            else:
                text = re.sub(r"(\.\d+),(?=\d*\.)", r"\1 ", self.text(keyword).upper())  # 0.1,0.1
                written = _BETWEEN_NUMBERS.split(text)
                numbers = [float(each.replace(",", ".")) for each in written if each]
        except (ValueError, StructError):
            return []
        return numbers if all(map(math.isfinite, numbers)) else []

    def number(self, keyword: str, default: float) -> float:
        return next(iter(self.numbers(keyword)), default)

    def short(self, keyword: str, *, signed: bool = False) -> int | None:
        """The first value of a US or SS element."""
        if self.vrs.get(keyword_dict[keyword]) in (b"IS", b"DS", b"UL", b"SL", b"FL", b"FD"):
            return next((int(each) for each in self.numbers(keyword) if signed or each >= 0), None)
        raw = self.raw(keyword)[:2]
        order: Literal["little", "big"] = "little" if self.byte_order == "<" else "big"
        return int.from_bytes(raw, order, signed=signed) if len(raw) == 2 else None

    def items(self, keyword: str) -> list["Attributes"]:
        value = self._walked.get(keyword) or self.values.get(keyword_dict[keyword], [])
        if isinstance(value, bytes):
            walk = _Walk(BytesIO(value), len(value), self.byte_order)
            try:
                value = walk.sequence(len(value), self.implicit, depth=1, keep=True)
            except _Damaged:
                return []
            self._walked[keyword] = value
        for item in value:
            item.character_sets = self.character_sets
        return value

    def of_frame(self, keyword: str) -> "Attributes":
        """A functional group of the first frame, or else this data set, as in older objects."""
        groups = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
        holders = (holder for each in groups for holder in self.items(each))
        return next((item for holder in holders for item in holder.items(keyword)), self)


class Inflating:
    """A deflated data set as a stream that moves only forward and holds only what is asked for."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        self._position = 0
        self._ready = BytesIO()

    def tell(self) -> int:
        return self._position

    def read(self, count: int) -> bytes:
        if self._position + count > MAX_INFLATED_BYTES:
            raise _Damaged(_TOO_MUCH_INFLATED)
        parts = [self._ready.read(count)]
        missing = count - len(parts[0])
        while missing and self._inflate():
            parts.append(self._ready.read(missing))
            missing -= len(parts[-1])
        self._position += count - missing
        return b"".join(parts)

    def seek(self, position: int) -> None:
        if position > MAX_INFLATED_BYTES:
            raise _Damaged(_TOO_MUCH_INFLATED)
        while self._position < position:
            if not self.read(min(position - self._position, 2**18)):
                raise _Damaged(TRUNCATED)

    def _inflate(self) -> bool:
        if self._inflater.eof:
            return False
        deflated = self._inflater.unconsumed_tail or self._file.read(2**16)
        try:
            inflated = self._inflater.decompress(deflated, 2**18)
        except zlib.error:
            raise _Damaged(MALFORMED) from None
        if not (deflated or inflated or self._inflater.eof):
            raise _Damaged(TRUNCATED)
        self._ready = BytesIO(inflated)
        return True


@dataclass(frozen=True, slots=True)
class PixelData:
    """Where the pixels lie, counted in the inflated data set if the file is deflated."""

    offset: int
    end: int
    length: int | None  # as the element states it: None when encapsulated
    floating: bool = False


class _Walk:
    """One pass over a stream of elements, with the limits that it must keep."""

    def __init__(self, stream: BinaryIO | Inflating, size: float, byte_order: str) -> None:
        self.stream = stream
        self.size = size
        self.byte_order = byte_order
        self.pixel_data: PixelData | None = None
        self._head = Struct(byte_order + "HH2sH").unpack
        self._long = Struct(byte_order + "L").unpack
        self.max_elements = MAX_ELEMENTS
        self._elements = 0
        self._kept_bytes = 0

    def data_set(self, into: Attributes, end: float, depth: int, keep: bool) -> None:
        """Read elements up to `end`, an item's delimiter or the image's pixels."""
        first = True
        while end == math.inf or self.stream.tell() < end:  # a file's `tell` is a system call
            head = self.stream.read(8)
            if not head and depth == 0:
                return
            # Writers mislabel their encoding often enough that the first element decides.
            if first and (depth == 0 or not into.implicit):
                into.implicit = head[4:6] not in _VRS
            first = False
            tag, length = self.tag_and_length(head, into.implicit)
            if tag == _ITEM_END and depth:
                return
            if depth == 0 and (tag == _PIXEL_DATA or tag in _FLOAT_PIXEL_DATA):
                self._pass_pixels(length, floating=tag != _PIXEL_DATA)
                return
            wanted = keep and tag != _PIXEL_DATA  # an icon's
            if wanted and tag == _PER_FRAME_GROUPS:
                into.values[tag] = self._first_item(length, into.implicit, depth + 1)
            elif length == _UNDEFINED:
                items = self.sequence(math.inf, into.implicit, depth + 1, wanted)
                if wanted:
                    self._spend(0)
                    into.values[tag] = items
            elif wanted and length <= _LARGEST_KEPT_VALUE:
                into.values[tag] = self.value(length)
                into.vrs[tag] = b"" if into.implicit else head[4:6]
            else:
                self._skip(length)

    def sequence(
        self, end: float, implicit: bool, depth: int, keep: bool, most_kept: float = math.inf
    ) -> list[Attributes]:
        """Read a sequence's items, or pass over the fragments of encapsulated pixels."""
        if depth > MAX_NESTING:
            raise _Damaged(
                Reason(Code.OVER_LIMIT, f"The file nests sequences more than {MAX_NESTING} deep.")
            )
        items = []
        while end == math.inf or self.stream.tell() < end:
            tag, length = self.tag_and_length(self.stream.read(8), implicit=True)
            if tag == _SEQUENCE_END:
                break
            if tag != _ITEM:
                raise _Damaged(MALFORMED)
            item = Attributes(self.byte_order, implicit)
            if length == _UNDEFINED:
                self.data_set(item, math.inf, depth, keep)
            elif keep:
                self.data_set(item, self.stream.tell() + length, depth, keep)
            else:
                self._skip(length)
            if keep:
                self._spend(0)
                items.append(item)
                keep = len(items) < most_kept
        return items

    def _first_item(self, length: int, implicit: bool, depth: int) -> list[Attributes]:
        """Of a sequence that may have an item for each of a slide's tiles."""
        if length == _UNDEFINED:
            return self.sequence(math.inf, implicit, depth, keep=True, most_kept=1)
        start = self.stream.tell()
        first = self.sequence(start + min(length, 1), implicit, depth, keep=True)
        self._skip(max(0, start + length - self.stream.tell()))
        return first

    def tag_and_length(self, head: bytes, implicit: bool) -> tuple[int, int]:
        if len(head) < 8:
            raise _Damaged(TRUNCATED)
        self._elements += 1
        if self._elements > self.max_elements:
            raise _Damaged(
                Reason(
                    Code.OVER_LIMIT,
                    f"The file has more than the limit of {self.max_elements:,} elements.",
                )
            )
        group, element, vr, length = self._head(head)
        if not (group or element or length):  # a run of zeros, as a failed copy leaves
            raise _Damaged(MALFORMED)
        if implicit or group == 0xFFFE or vr not in _VRS:
            (length,) = self._long(head[4:])
        elif vr in _LONG_VRS:
            (length,) = self._long(self._exactly(4))
        return group << 16 | element, length

    def value(self, length: int) -> bytes:
        self._spend(length)
        return self._exactly(length)

    def _spend(self, length: int) -> None:
        self._kept_bytes += length + _KEPT_ELEMENT_OVERHEAD_BYTES
        if self._kept_bytes > MAX_KEPT_BYTES:
            raise _Damaged(
                Reason(
                    Code.OVER_LIMIT,
                    f"The file's header is over the limit of {MAX_KEPT_BYTES >> 20} MB.",
                )
            )

    def _exactly(self, length: int) -> bytes:
        value = self.stream.read(length)
        if len(value) < length:
            raise _Damaged(TRUNCATED)
        return value

    def _skip(self, length: int) -> None:
        end = self.stream.tell() + length
        if end > self.size:
            raise _Damaged(TRUNCATED)
        self.stream.seek(end)

    def _pass_pixels(self, length: int, floating: bool) -> None:
        start, encapsulated = self.stream.tell(), length == _UNDEFINED
        if encapsulated:
            self.sequence(math.inf, implicit=True, depth=1, keep=False)
        else:
            self._skip(length)
        if length:
            stated = None if encapsulated else length
            self.pixel_data = PixelData(start, self.stream.tell(), stated, floating)


@dataclass(frozen=True, slots=True)
class Header:
    """As much of a file as could be read."""

    path: Path
    attributes: Attributes  # the file meta information included
    transfer_syntax: str
    data_set_offset: int
    pixel_data: PixelData | None
    damage: Reason | None  # why the walk ended early

    @contextmanager
    def open_pixels(self, skip: int = 0) -> Iterator[BinaryIO | Inflating]:
        """A stream that stands `skip` bytes into the value of Pixel Data."""
        assert self.pixel_data is not None
        with self.path.open("rb") as file:
            file.seek(self.data_set_offset)
            stream = _data_set_stream(file, self.transfer_syntax)
            stream.seek(self.pixel_data.offset + skip)
            yield stream


def first_element_offset(start: bytes) -> int | None:
    """Where the elements begin, given a file's first 132 bytes. None if it is not DICOM."""
    if start[128:132] == b"DICM":
        return 132
    if start[:6] == b"DICM\x02\0":
        return 4
    # Without a preamble, a file opens with a short element of the meta or identifying group.
    opens_little = (
        start[:2] in (b"\x02\0", b"\x08\0") and start[2:4] <= b"\x20" and start[3:4] == b"\0"
    )
    has_vr = start[4:6] in _VRS
    if opens_little and (has_vr or start[5:8] == b"\0\0\0"):
        return 0
    return 0 if start[:3] == b"\0\x08\0" and has_vr else None


def read_header(path: Path, source: str | None = None) -> Header:
    """Walk a file as far as the end of its pixels. Raises Refused if it is not DICOM at all."""
    try:
        with path.open("rb") as file:
            offset = first_element_offset(file.read(132))
            if offset is None:
                raise Refused(source or path, Reason(Code.NOT_AN_INPUT, "It is not a DICOM file."))
            file.seek(offset)
            return _walk_file(path, file)
    except OSError as error:
        raise Refused(source or path, unreadable(error)) from error


def _walk_file(path: Path, file: BinaryIO) -> Header:
    size = os.fstat(file.fileno()).st_size
    attributes = Attributes("<", implicit=False)
    walk = _Walk(file, size, "<")
    syntax, offset, damage = "", 0, None
    try:
        while (head := file.read(8))[:2] == b"\x02\0":
            tag, length = walk.tag_and_length(head, implicit=False)
            attributes.values[tag] = walk.value(length)
        offset = file.seek(-len(head), os.SEEK_CUR)
        unstated = uid.ExplicitVRBigEndian if head[:2] == b"\0\x08" else uid.ExplicitVRLittleEndian
        syntax = attributes.text("TransferSyntaxUID") or unstated
        attributes.byte_order = ">" if syntax == uid.ExplicitVRBigEndian else "<"
        stream = _data_set_stream(file, syntax)
        walk = _Walk(stream, size if stream is file else math.inf, attributes.byte_order)
        sop_class = attributes.text("MediaStorageSOPClassUID")
        if stream is file and sop_class == uid.VLWholeSlideMicroscopyImageStorage:
            walk.max_elements = MAX_SLIDE_ELEMENTS
        walk.data_set(attributes, math.inf, depth=0, keep=True)
    except _Damaged as error:
        damage = error.reason
    attributes.character_sets = attributes.terms("SpecificCharacterSet")
    return Header(path, attributes, syntax, offset, walk.pixel_data, damage)


def _data_set_stream(file: BinaryIO, transfer_syntax: str) -> BinaryIO | Inflating:
    return Inflating(file) if transfer_syntax == uid.DeflatedExplicitVRLittleEndian else file
