"""Patients' names and numbers: how they are shown, and how they are found however they are typed.

A search finds a case if, in one of its `readings`, every word begins one of the case's `terms`.
Terms are stored, so a change to them needs a migration that writes them again.
"""

import re
import unicodedata
from collections.abc import Iterable

MAX_TERM_CHARACTERS = 100
MAX_WORDS_OF_A_NAME = 40
MAX_WORDS_SEARCHED = 8

LETTERS = {
    # These have no accent to take off.
    **dict(zip("øłđðħŧŋı", "olddhtni", strict=True)),
    "æ": "ae",
    "œ": "oe",
    "þ": "th",
    # Apostrophes that Unicode counts as letters.
    **dict.fromkeys("ʹʻʼʾʿ", " "),
    # Katakana as hiragana, and Arabic letters that keyboards give in several forms.
    **{chr(code): chr(code - 0x60) for code in range(0x30A1, 0x30F7)},
    "\u0649": "\u064a",
    "\u06cc": "\u064a",
    "\u06a9": "\u0643",
    "\u0640": "",
}
"""What `fold` replaces, once accents and capitals are gone."""

_PLAIN = str.maketrans(LETTERS)
_SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
_ASCII_WORD = re.compile("[a-z0-9]+")
_BETWEEN_NAMES = re.compile(r"[\s,;^=()、]+")
_UID = re.compile(r"[012](\.\d+){3,}")


def shown(name: str) -> str:
    """`Family^Given` as "Family, Given". Its forms in other scripts follow in brackets."""
    groups = []
    has_scripts = name.count("=") <= 2 and not name.partition("=")[2].isascii()
    for group in name.split("=") if has_scripts else [name]:
        family, *given = (each.strip() for each in group.split("^"))
        groups.append(", ".join(filter(None, (family, " ".join(filter(None, given))))))
    first, *others = [each for each in groups if each] or [""]
    return f"{first} ({'; '.join(others)})" if others else first


def fold(text: str) -> str:
    """Its words, without capitals, accents or punctuation, with one space between them."""
    if text.isascii():
        return " ".join(_ASCII_WORD.findall(text.lower()))
    apart = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    plain = "".join(each for each in apart if not unicodedata.combining(each)).translate(_PLAIN)
    # The marks that are left are vowels, as in the scripts of India.
    kept = (each if unicodedata.category(each)[0] in "LMN" else " " for each in plain)
    return " ".join("".join(kept).split())


def terms(key: str, name: str, numbers: Iterable[str]) -> set[str]:
    """Of a case. A name is there from each of its words onwards, going round to its start."""
    # Without its dots, a UID would begin like many a patient's number.
    found = {key if _UID.fullmatch(key) else _joined(key) or key, *map(_joined, numbers)}
    for spelling in _spellings(name):
        for group in spelling.split("="):
            words = fold(group).split()[:MAX_WORDS_OF_A_NAME]
            found.update("".join(words[n:] + words[:n]) for n in range(len(words)))
    return {each[:MAX_TERM_CHARACTERS] for each in found if each}


def readings(phrase: str) -> set[frozenset[str]]:
    """The ways to understand a search: as it stands, as one name or number, or as several."""
    found = [[phrase]]
    for spelling in _spellings(phrase):
        words = [*filter(None, map(_joined, _BETWEEN_NAMES.split(spelling)))]
        found += [["".join(words)], words[:MAX_WORDS_SEARCHED]]
    return {frozenset(word[:MAX_TERM_CHARACTERS] for word in each) for each in found if any(each)}


def _joined(text: str) -> str:
    return fold(text).replace(" ", "")


def _spellings(text: str) -> set[str]:
    """Systems that have no ü store Müller as Mueller."""
    return {text, unicodedata.normalize("NFC", text).lower().translate(_SPELT_OUT)}
