"""Recognising erased names and numbers in free text, such as a file's name or a peer's error."""

import re
import unicodedata
from collections.abc import Iterable
from enum import IntEnum

ERASED = "(erased)"
MIN_DIGITS = 5  # a shorter number may be a count, a row or a port
MIN_LETTERS = 3

_WORD = re.compile(r"[^\W\d_]+|\d+(?:\.\d+)*")  # a UID is one word


class Place(IntEnum):
    """Where a text is. The closer to the patient, the less it takes to recognise them."""

    ANYWHERE = 0
    FILE_NAME = 1
    RELATED = 2  # a search, or a case that shares inputs or orders with theirs


class Traces:
    """They are found as whole words, whatever the capitals, accents and punctuation."""

    def __init__(self) -> None:
        self._found_from: dict[tuple[str, ...], Place] = {}
        self._lengths: dict[str, set[int]] = {}  # of the traces that begin with a word

    def add(self, texts: Iterable[str], at_least: Place = Place.ANYWHERE) -> None:
        for words in filter(None, map(_words, texts)):
            place = max(_place_of(words), at_least)
            self._found_from[words] = min(place, self._found_from.get(words, place))
            self._lengths.setdefault(words[0], set()).add(len(words))

    def occur_in(self, text: str, place: Place = Place.ANYWHERE) -> bool:
        words = _words(text)
        return any(
            self._found_from.get(words[start : start + length], place + 1) <= place
            for start, word in enumerate(words)
            for length in self._lengths.get(word, ())
        )


def _words(text: str) -> tuple[str, ...]:
    if not text.isascii():
        apart = unicodedata.normalize("NFKD", text)
        text = "".join(each for each in apart if not unicodedata.combining(each))
    return tuple(_WORD.findall(text.casefold()))


def _place_of(words: tuple[str, ...]) -> Place:
    joined = "".join(words)
    if joined.isalpha():
        return Place.FILE_NAME if len(joined) >= MIN_LETTERS else Place.RELATED
    return Place.RELATED if joined.isdigit() and len(joined) < MIN_DIGITS else Place.ANYWHERE
