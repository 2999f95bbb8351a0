"""What `screen` leaves behind: verdicts.jsonl, verdicts.csv and a self-contained report.html."""

import base64
import hashlib
import tempfile
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO, Any

import orjson
from markupsafe import Markup

from fisherline.domain.cases import Kind
from fisherline.domain.verdicts import Outcome, Verdict
from fisherline.durability import sync
from fisherline.pages.rendering import some_names
from fisherline_services.results.exports import write_table
from fisherline_services.results.page_templates import page_templates
from fisherline_services.results.presentation import DECISIONS
from fisherline_services.results.screen_problems import Fate, Problem

# Each limit holds for a kind's cases with no answer, and again for its other cases.
MAX_CASES_IN_FULL = 500  # the rest keep their line, reasons and file names
MAX_PICTURE_BYTES = 40_000_000  # as embedded
NO_ANSWER = (Outcome.UNCLEAR, Outcome.FAILED, Outcome.UNSUITABLE)
IDENTIFIERS = {"accession": "Accession", "patient_id": "Patient id", "study_date": "Study date"}


@dataclass(frozen=True, slots=True)
class ReportedCase:
    verdict: Verdict
    sources: Mapping[str, str]  # file names by input id
    described: Mapping[str, str] = field(default_factory=dict)  # its accession number and the like


def write_outputs(
    out: Path,
    cases: Iterable[ReportedCase],
    problems: Sequence[Problem],
    picture: Callable[[str], bytes],
    to_show: Callable[[Verdict], Verdict] = lambda verdict: verdict,
    paths: Sequence[Path] = (),
) -> None:
    """Write the three files, each whole or not at all, most suspicious case first in each kind.

    The report has the cases with no answer before those. It names the `paths` that were screened.
    `cases` is read once, in any order. `picture` gives the JPEG that a verdict names, and may raise
    `FileNotFoundError`. It and `to_show` are called only for what the report has room for.
    """
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=out) as spool:
        worklists = {kind: Worklist(spool) for kind in Kind}
        for case in cases:
            worklists[case.verdict["kind"]].add(case)
        with replacing(out / "verdicts.jsonl") as partial, partial.open("wb") as file:
            file.writelines(line for each in worklists.values() for line, _ in each.json_lines())
        with replacing(out / "verdicts.csv") as partial:
            ranked = (case for each in worklists.values() for case in each.ranked())
            write_table(partial, ((case.verdict, case.described) for case in ranked))
        with replacing(out / "report.html") as partial:
            source = f"the results in {out.absolute()}"
            source += f", last screened from {some_names(map(str, paths))}" if paths else ""
            _write_report(partial, worklists, problems, picture, to_show, source)


@dataclass
class Worklist:
    """The cases of one kind. They wait on disk, and only their order is kept in memory."""

    spool: IO[bytes]
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    models: Counter[str | None] = field(default_factory=Counter)
    limits: dict[str, str] = field(default_factory=dict)  # by model, of those that state any
    simulated: int = 0
    synthetic_2d: int = 0  # studies with such images
    latest: str = ""  # when the last verdict was decided
    identifiers: set[str] = field(default_factory=set)  # those that any case has
    _order: list[tuple[float, str, int, Outcome]] = field(default_factory=list)

    def add(self, case: ReportedCase) -> None:
        verdict = case.verdict
        place = self.spool.tell()
        self._order.append((-_suspicion(verdict), verdict["key"], place, verdict["outcome"]))
        self.identifiers.update(filter(case.described.get, IDENTIFIERS))
        rest = orjson.dumps([dict(case.sources), dict(case.described)])
        self.spool.write(b"%b\n%b\n" % (orjson.dumps(verdict), rest))
        self.outcomes[verdict["outcome"]] += 1
        self.models[verdict["model"]] += 1
        if verdict["model"] and verdict["limits"] and verdict["outcome"] != Outcome.FAILED:
            self.limits[verdict["model"]] = verdict["limits"]
        self.simulated += verdict["simulated"]
        self.synthetic_2d += "synthetic_2d" in verdict
        self.latest = max(self.latest, verdict["decided_at"])

    def __len__(self) -> int:
        return len(self._order)

    def groups(self) -> list[Iterator[ReportedCase]]:
        """The cases with no answer, which need a person, and then the others."""
        return [chain(*(self.ranked([each]) for each in NO_ANSWER)), self.ranked(DECISIONS)]

    def ranked(self, outcomes: Container[Outcome] = tuple(Outcome)) -> Iterator[ReportedCase]:
        for verdict, rest in self.json_lines(outcomes):
            yield ReportedCase(orjson.loads(verdict), *orjson.loads(rest))

    def json_lines(
        self, outcomes: Container[Outcome] = tuple(Outcome)
    ) -> Iterator[tuple[bytes, bytes]]:
        """Each case's verdict and the rest of it, most suspicious first."""
        self._order.sort()
        for _, _, offset, outcome in self._order:
            if outcome in outcomes:
                self.spool.seek(offset)
                yield self.spool.readline(), self.spool.readline()


def _suspicion(verdict: Verdict) -> float:
    """The score; without one, failed cases come before unsuitable ones, below every score."""
    if verdict["score"] is not None:
        return verdict["score"]
    return -2 if verdict["outcome"] == Outcome.UNSUITABLE else -1


class ReportPictures:
    """Embeds pictures in the order that they are asked for, until one does not fit."""

    def __init__(self, picture: Callable[[str], bytes]) -> None:
        self._picture = picture
        self._room = MAX_PICTURE_BYTES

    @property
    def full(self) -> bool:
        return self._room < 0

    def url(self, name: str) -> str | None:
        if self.full:
            return None
        try:
            url = "data:image/jpeg;base64," + base64.b64encode(self._picture(name)).decode()
        except FileNotFoundError:  # a lost preview must not cost the batch its report
            return None
        self._room -= len(url)
        return None if self.full else url


def _write_report(
    path: Path,
    worklists: Mapping[Kind, Worklist],
    problems: Sequence[Problem],
    picture: Callable[[str], bytes],
    to_show: Callable[[Verdict], Verdict],
    source: str,
) -> None:
    script = page_templates().get_template("report.js").render()
    context: dict[str, Any] = {
        "worklists": {kind: each for kind, each in worklists.items() if each},
        "outcomes": sum((each.outcomes for each in worklists.values()), Counter[Outcome]()),
        "new_album": lambda: ReportPictures(picture),
        "to_show": to_show,
        "source": source,
        "problems": sorted(problems, key=lambda each: (list(Fate).index(each.fate), each.source)),
        "fates": {fate: n for fate in Fate if (n := sum(each.fate is fate for each in problems))},
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "IDENTIFIERS": IDENTIFIERS,
        "MAX_CASES_IN_FULL": MAX_CASES_IN_FULL,
        "MAX_PICTURE_BYTES": MAX_PICTURE_BYTES,
    }
    # A file's name need not be valid Unicode.
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(page_templates().get_template("report.html").generate(context))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.touch(0o600)
        yield partial
        sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
