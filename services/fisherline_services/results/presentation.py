"""How a verdict is arranged for a reader. The macros in `verdict.html` draw what this works out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from pathlib import PurePath

from jinja2 import Environment

from fisherline.domain.cases import STANDARD_VIEWS, Kind
from fisherline.domain.kinds import KINDS
from fisherline.domain.verdicts import BreastResult, FindingType, ImageResult, Outcome, Verdict
from fisherline.formats.orientation import Turn, hanging_turn
from fisherline.pages import charts, environment
from fisherline.pages.rendering import count, score
from fisherline_services.results.evidence_words import BREAST_EVIDENCE, FINDING_EVIDENCE
from fisherline_services.results.marks import (
    TYPE_WORDS,
    flagged_images,
    marks_of,
    not_searched_for,
    of_type,
    scores_whole_images,
    searched_for,
)

MAX_FIELDS_SHOWN = 6
OUTCOME_NAMES = {outcome: outcome.replace("_", " ").capitalize() for outcome in Outcome}
DECISIONS = (Outcome.FLAGGED, Outcome.NOT_FLAGGED)
_BREAST_NAMES = {"R": "right breast", "L": "left breast", None: "breast of unstated side"}


@dataclass(frozen=True)
class Place:
    """A place on the light box, empty when the study lacks that view."""

    name: str
    image: ImageResult | None


@cache
def templates() -> Environment:
    """The templates of the results service, with what `verdict.html` calls."""
    pages = environment("fisherline_services.results")
    pages.globals.update(
        BREAST_EVIDENCE=BREAST_EVIDENCE,
        FINDING_EVIDENCE=FINDING_EVIDENCE,
        KINDS=KINDS,
        MAX_FIELDS_SHOWN=MAX_FIELDS_SHOWN,
        OUTCOME_NAMES=OUTCOME_NAMES,
        TYPE_WORDS=TYPE_WORDS,
        charts=charts,
    )
    pages.filters.update(
        breast_name=breast_name,
        breasts=breasts_of,
        file_names=file_names,
        first_file=first_file,
        gist=gist,
        hang=hang,
        images=images_of,
        marks=marks_of,
        not_searched_for=not_searched_for,
        scores_whole_images=scores_whole_images,
        searched_for=searched_for,
        turn=turn_of,
        view_name=view_name,
    )
    return pages


def images_of(verdict: Verdict) -> list[ImageResult]:
    """A study's mammograms or a specimen's fields."""
    return verdict.get("images") or verdict.get("fields") or []


def file_names(sources: Mapping[str, str]) -> str:
    return ", ".join(dict.fromkeys(sources.values()))


def first_file(sources: Mapping[str, str]) -> str:
    """A study's key tells a reader little, so its line also names one of its files."""
    name = PurePath(min(sources.values(), default="")).name
    return f"{name} and {len(sources) - 1} more" if len(sources) > 1 else name


def view_name(image: ImageResult) -> str:
    return " ".join(filter(None, (image.get("side"), image.get("view")))) or "Unstated view"


def turn_of(image: ImageResult) -> Turn:
    """From the picture and its findings, which are as stored, to the way that they are shown."""
    return hanging_turn(image.get("orientation"), image.get("side"), image.get("view"))


def breasts_of(verdict: Verdict) -> list[BreastResult]:
    """The most suspicious first."""
    return sorted(verdict.get("breasts", ()), key=lambda each: -each["score"])


def breast_name(breast: BreastResult) -> str:
    return _BREAST_NAMES.get(breast["side"], _BREAST_NAMES[None])


def breast_scores(verdict: Verdict) -> str:
    """A sentence for a report. It is empty without a decision, since a score would read as one."""
    scores = [
        f"{breast_name(each)} {score(each['score'])}{' (flagged)' if each['flagged'] else ''}"
        for each in breasts_of(verdict)
    ]
    return f"Suspicion: {', '.join(scores)}." if scores and verdict["outcome"] in DECISIONS else ""


def _standing(image: ImageResult) -> tuple[bool, ...]:
    """Of several images of one view, the whole and acquired one takes the view's place."""
    lesser = (image.get("partial_view", False), image.get("synthetic_2d", False))
    return (not image["screened"], *lesser)


def hang(images: Sequence[ImageResult]) -> list[list[Place]]:
    """Pairs of places, the right breast first: CC, then MLO, then other and repeated views."""
    left_over = sorted(images, key=_standing)
    standard = []
    for name in map(" ".join, STANDARD_VIEWS):
        image = next((each for each in left_over if view_name(each) == name), None)
        left_over = [each for each in left_over if each is not image]
        standard.append(Place(name, image))
    # An unscreened extra has no picture, and is listed with its reason instead.
    extras = [each for each in left_over if each["screened"]]
    pairs = [pair for pair in (standard[:2], standard[2:]) if pair[0].image or pair[1].image]
    for view in dict.fromkeys(each.get("view") for each in extras):
        alike = [each for each in extras if each.get("view") == view]
        right = [each for each in alike if each.get("side") == "R"]
        others = [each for each in alike if each.get("side") != "R"]
        for pair in zip_longest(right, others):
            pairs.append([Place(view_name(each), each) for each in pair if each])
    return pairs


def gist(verdict: Verdict, separator: str = " · ") -> str:
    """What was found and what was not looked at, in a line, followed by the verdict's reasons."""
    facts_of = {Kind.MAMMOGRAPHY: _study_facts, Kind.CYTOLOGY: _specimen_facts}
    facts = facts_of[verdict["kind"]](verdict)
    images = images_of(verdict)
    unscreened = sum(not image["screened"] for image in images)
    if unscreened and verdict.get("complete"):
        facts.append(f"{count(unscreened, 'other image')} not meant for screening")
    elif unscreened:
        facts.append(f"{unscreened} of {count(len(images), 'image')} not screened")
    if verdict["reasons"]:
        facts.append(" ".join(verdict["reasons"]))
    return separator.join(facts)


def _study_facts(verdict: Verdict) -> list[str]:
    flagged = dict.fromkeys(breast_name(each) for each in breasts_of(verdict) if each["flagged"])
    suspects = [f"{' and '.join(flagged).capitalize()} flagged"] if flagged else []
    return suspects + mark_facts(verdict)


def mark_facts(verdict: Verdict) -> list[str]:
    """Where the marks of each type are. A flagged study never reads as if nothing was found."""
    marks, facts = marks_of(verdict), []
    for each in FindingType:
        if theirs := of_type(marks, each):
            views = ", ".join(dict.fromkeys(view_name(mark.image) for mark in theirs))
            facts.append(f"{count(len(theirs), f'{each} mark')}: {views}")
    screened = sum(image["screened"] for image in images_of(verdict))
    if facts or not screened:
        return facts
    if flagged := flagged_images(verdict):
        views = ", ".join(f"{view_name(each)} {score(each['score'])}" for each in flagged)
        return [f"{count(len(flagged), 'image')} flagged as a whole: {views}"]
    if scores_whole_images(verdict):
        return [f"{count(screened, 'screened image')} scored below the threshold"]
    if verdict["outcome"] == Outcome.FLAGGED:
        return ["Flagged on its score, though no finding is marked"]
    return [f"No marks on {count(screened, 'screened image')}"]


def _specimen_facts(verdict: Verdict) -> list[str]:
    facts = []
    if label := verdict.get("label"):
        facts.append(f"Resembles {label}")
    if "cells" in verdict and verdict["outcome"] != Outcome.FAILED:
        facts.append(count(verdict["cells"], "nucleus", "nuclei"))
    if interval := verdict.get("interval"):
        facts.append(f"interval {' to '.join(dict.fromkeys(map(score, interval)))}")
    return facts
