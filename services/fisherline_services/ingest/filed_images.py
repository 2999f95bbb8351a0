"""Tells the bare images in a sender's folder from those of earlier cases, by place and content."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath

from fisherline.blobs.hashes import hashes_of
from fisherline.domain.cases import Format, Kind, Submission
from fisherline.formats.case_keys import may_be_key_of, owner_of
from fisherline.formats.folders import as_text, is_under, name_in, walk
from fisherline.formats.images.files import IMAGE_SUFFIXES
from fisherline.formats.images.masks import MASK_ENDINGS
from fisherline.formats.specimen_names import Specimen
from fisherline.ledger.database import Ledger
from fisherline.ledger.feeds import bare_images
from fisherline.ledger.feeds.bare_images import Filed


class FiledImages:
    """The `EarlierCases` of an upload or a watched folder."""

    def __init__(self, ledger: Ledger, folder: Path) -> None:
        self._ledger = ledger
        self._folder = folder

    def key_of(self, kind: Kind, file: Path, owner: Specimen, keys: Sequence[str]) -> str | None:
        place = as_text(str(owner.place))
        for read in (bare_images.last_under_keys, bare_images.under_keys):
            with self._ledger.read() as tx:
                filed = read(tx, kind, keys)
            if not filed:
                return None
            for each in filed:
                if any(str(its.place) == place for its in _owners(kind, each)):
                    return each.key
        contents = set(self._contents(file, owner).values())
        with self._ledger.read() as tx:
            twins = bare_images.with_content(tx, kind, contents)
        shared = Counter(key for key, _ in dict.fromkeys((e.key, e.sha256) for e in twins))
        # Two specimens may share a picture, such as a blank one, but not half of them.
        moved = (key for key, count in shared.most_common() if 2 * count >= len(contents))
        return next((key for key in moved if may_be_key_of(key, owner)), None)

    def is_taken(self, kind: Kind, key: str) -> bool:
        in_use = (each for each in self._under(kind, [key]) if each.is_in_use)
        return any(may_be_key_of(key, owner) for each in in_use for owner in _owners(kind, each))

    def against_removed_fields(self, found: list[Submission], feed: str) -> list[Submission]:
        """New fields of one case may be meant to replace those that have left their folder.

        The first one that is new names them as its rivals, which holds the case.
        """
        first = found[0]
        if (first.kind, first.input.format) != (Kind.CYTOLOGY, Format.IMAGE):
            return found
        filed = self._under(first.kind, [first.key])
        earlier = [each for each in filed if each.is_in_use and each.sha256 and each.feed == feed]
        owner = self._owner(first.input.path)
        is_by_folder = may_be_key_of(first.key, owner) and owner.place.name != first.input.path.name
        if not is_by_folder or all((self._folder / each.source).exists() for each in earlier):
            return found
        contents = self._contents(first.input.path, owner)
        there, known = set(contents.values()), {each.sha256 for each in earlier}
        gone = (each for each in earlier if each.sha256 not in there)
        removed = tuple(
            each.name
            for each in gone
            if (path := self._folder / each.source) in contents or not path.exists()
        )
        new = (e for e in found if e.input.path in contents and contents[e.input.path] not in known)
        rival = next(new, None)
        return [
            replace(each, input=replace(each.input, rivals=removed)) if each is rival else each
            for each in found
        ]

    def _under(self, kind: Kind, keys: Sequence[str]) -> list[Filed]:
        with self._ledger.read() as tx:
            return bare_images.under_keys(tx, kind, keys)

    def _owner(self, field: Path) -> Specimen:
        path = PurePath(name_in(self._folder.absolute(), field))
        return owner_of(Kind.CYTOLOGY, Format.IMAGE, path)

    def _contents(self, file: Path, owner: Specimen) -> dict[Path, str]:
        """The SHA-256 of the file, and of the other fields of its specimen's folder."""
        folder = self._folder.absolute()
        top = folder.joinpath(*file.relative_to(folder).parts[: len(owner.place.parts)])
        under = walk(top, set(), self._folder) if top != file else ()
        fields = (each for each in under if isinstance(each, Path) and _is_field(each))
        contents = {}
        for path in {file, *(each for each in fields if self._owner(each).place == owner.place)}:
            with suppress(OSError):
                if path.is_file() and is_under(path, self._folder):
                    contents[path] = hashes_of(path).sha256
        return contents


def _owners(kind: Kind, filed: Filed) -> list[Specimen]:
    return [owner_of(kind, each, PurePath(filed.source)) for each in (Format.IMAGE, Format.SLIDE)]


def _is_field(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.endswith(MASK_ENDINGS)
