"""The folder `outlines` of `screen`: GeoJSON for each field and slide, in a folder a specimen."""

import gzip
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePath

from fisherline.blobs.store import Blobs, MissingBlob
from fisherline.domain.reasons import Code
from fisherline.domain.verdicts import Verdict
from fisherline.formats.images import seals
from fisherline.formats.images.masks import key_folder, outline_files
from fisherline_services.results.screen_outputs import replacing
from fisherline_services.results.screen_problems import Fate, Problem

FOLDER = "outlines"


class OutlinesFolder:
    """A file that a user has edited there, or that a case has for its mask, is left as it is."""

    def __init__(self, out: Path, blobs: Blobs) -> None:
        self._folder, self._blobs = out / FOLDER, blobs
        self._specimens: set[str] = set()
        self._wanted: dict[Path, str] = {}
        self._inputs: set[str] = set()

    def add(self, verdict: Verdict, sources: Mapping[str, str]) -> None:
        if not (files := outline_files(verdict, sources)):
            return
        specimen = key_folder(verdict["key"])
        if str(specimen).casefold() in self._specimens:
            specimen = PurePath(f"{specimen} (case {verdict['case']})")
        self._specimens.add(str(specimen).casefold())
        self._wanted |= {self._folder / specimen / path: blob for path, blob in files.items()}
        self._inputs.update(os.path.realpath(e) for e in sources.values() if e.endswith(".geojson"))

    def write(self) -> None:
        """And remove those of earlier verdicts."""
        for path in sorted({*self._folder.rglob("*.geojson"), *self._wanted}):
            is_theirs = path.exists() and not seals.is_unedited(path)
            if is_theirs or os.path.realpath(path) in self._inputs:
                continue
            path.unlink(missing_ok=True)
            if blob := self._wanted.get(path):
                with suppress(MissingBlob):  # retention has deleted it
                    content = gzip.decompress(self._blobs.read(blob))
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with replacing(path) as partial:
                        partial.write_bytes(content)
        for folder in sorted(self._folder.rglob("*/"), reverse=True):  # named after specimens
            with suppress(OSError):  # it is not empty
                folder.rmdir()


def unfit_masks(verdict: Verdict, sources: Mapping[str, str], *, is_earlier: bool) -> list[Problem]:
    """Only a worker, which has the pixels, can tell that a mask is of another image."""
    return [
        Problem(
            sources.get(field["id"], field["id"]),
            f"{field['reason']} It counts against case {verdict['key']}.",
            Fate.DAMAGED,
            is_earlier,
        )
        for field in verdict.get("fields", ())
        if field["reason_code"] == Code.MASK_UNUSABLE
    ]
