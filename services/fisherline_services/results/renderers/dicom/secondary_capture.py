"""A secondary capture: the study on one page with its marks, for viewers that show only images."""

import textwrap
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset, uid

from fisherline.batching import batched
from fisherline.domain.verdicts import FindingType, ImageResult, Outcome
from fisherline.formats.dicom.writing import dataset
from fisherline.pages.rendering import score
from fisherline_services.results.presentation import Place, hang
from fisherline_services.results.renderers.dicom.instance import algorithm_version, report_instance
from fisherline_services.results.renderers.dicom.study import ReportedStudy, drawn_shape
from fisherline_services.results.renderers.dicom.wording import (
    account,
    cautions,
    headline,
    label,
    legend,
)

MAX_VIEWS = 12

_VIEW_SIZE = (448, 600)
_VIEWS_ACROSS = 4
_WIDTH = _VIEWS_ACROSS * _VIEW_SIZE[0]
_MARGIN = 16
_LINE_CHARACTERS = 145
_MAX_COMMENT_CHARACTERS = 10_240
_WHITE, _GREY, _AMBER = (240, 240, 240), (175, 175, 175), (255, 190, 40)
_DARK = (32, 32, 32)
_MARK_COLOURS = {FindingType.MASS: _AMBER, FindingType.CALCIFICATION: (80, 220, 255)}


def secondary_capture(study: ReportedStudy) -> list[Dataset]:
    page = _page(study)
    capture = report_instance(study, uid.SecondaryCaptureImageStorage)
    capture.update(
        dataset(
            ImageType=["DERIVED", "SECONDARY"],
            ConversionType="WSD",
            Laterality="",
            PatientOrientation="",
            ContentDate=capture.InstanceCreationDate,
            ContentTime=capture.InstanceCreationTime,
            ImageComments="\r\n".join(cautions(study) + account(study))[:_MAX_COMMENT_CHARACTERS],
            BurnedInAnnotation="YES",  # the previews may show labels that name the patient
            LossyImageCompression="01",  # and they were JPEGs
            SamplesPerPixel=3,
            PhotometricInterpretation="RGB",
            PlanarConfiguration=0,
            Rows=page.height,
            Columns=page.width,
            BitsAllocated=8,
            BitsStored=8,
            HighBit=7,
            PixelRepresentation=0,
            PixelData=page.tobytes(),
        )
    )
    if screened := [source.reference() for source in study.sources if source.screened]:
        capture.SourceImageSequence = screened
    return [capture]


def _page(study: ReportedStudy) -> Image.Image:
    images = study.verdict.get("images", [])
    screened = any(image["screened"] for image in images)
    places = [place for pair in hang(images) for place in pair] if screened else []
    words = account(study, with_headline=False)
    if len(places) > MAX_VIEWS:
        words.append(f"Only the first {MAX_VIEWS} of {len(places)} views are drawn here.")
        del places[MAX_VIEWS:]
    calm = study.outcome == Outcome.NOT_FLAGGED
    provenance = f"Report {study.report_id}, model {algorithm_version(study)[:12]}."
    bands = [
        _text_band([f"Fisherline: {headline(study)}"], 40, _WHITE if calm else _AMBER),
        _text_band(words, 24, _WHITE),
        *(_view_band(study, row) for row in batched(places, _VIEWS_ACROSS)),
        _text_band(legend(study) + cautions(study), 24, _WHITE),
        _text_band([provenance], 20, _GREY),
    ]
    page = Image.new("RGB", (_WIDTH, sum(band.height for band in bands)))
    top = 0
    for band in bands:
        page.paste(band, (0, top))
        top += band.height
    return page


def _text_band(lines: list[str], size: int, colour: tuple[int, int, int]) -> Image.Image:
    # Pillow's own font is the same on every machine, but has little beyond ASCII.
    plain = (line.replace("×", "x") for line in lines)
    wrapped = [part for line in plain for part in textwrap.wrap(line, _LINE_CHARACTERS)]
    pitch = round(1.4 * size)
    band = Image.new("RGB", (_WIDTH, pitch * len(wrapped) + _MARGIN))
    draw, font = ImageDraw.Draw(band), ImageFont.load_default(size)
    for row, line in enumerate(wrapped):
        draw.text((_MARGIN, _MARGIN // 2 + row * pitch), line, colour, font)
    return band


def _view_band(study: ReportedStudy, places: list[Place]) -> Image.Image:
    width, height = _VIEW_SIZE
    band = Image.new("RGB", (_WIDTH, height))
    draw, font = ImageDraw.Draw(band), ImageFont.load_default(24)
    for column, place in enumerate(places):
        left, image = column * width, place.image
        right_breast = place.name.startswith("R ")
        if image and image["screened"] and "picture" in image:
            view = _marked_view(study, image)
            inset = width - view.width if right_breast else 0  # chest walls meet, as on a light box
            band.paste(view, (left + inset, (height - view.height) // 2))
        else:
            absence = (
                "Missing" if not image else "No picture" if image["screened"] else "Not screened"
            )
            draw.text((left + width // 2, height // 2), absence, _AMBER, font, anchor="mm")
        x, anchor = (left + _MARGIN, "la") if right_breast else (left + width - _MARGIN, "ra")
        draw.text((x, _MARGIN), place.name, _WHITE, font, anchor, stroke_width=2, stroke_fill=0)
    draw.rectangle((0, 0, _WIDTH - 1, height - 1), outline=(70, 70, 70))
    return band


def _marked_view(study: ReportedStudy, image: ImageResult) -> Image.Image:
    turn, corner = study.turn_of(image["id"]), (image["width"], image["height"])
    width, height = turn.sizes(*corner)
    width_mm, height_mm = turn.sizes(corner[0] * image["mm_x"], corner[1] * image["mm_y"])
    px_per_mm = min(_VIEW_SIZE[0] / width_mm, _VIEW_SIZE[1] / height_mm)
    size = round(width_mm * px_per_mm), round(height_mm * px_per_mm)
    view = Image.new("RGB", size, _DARK)
    draw, font = ImageDraw.Draw(view), ImageFont.load_default(20)
    if picture := study.picture(image["picture"]):
        with Image.open(BytesIO(picture)) as preview:
            hung = Image.fromarray(turn.pixels(np.asarray(preview)))
            view.paste(hung.resize(size, Image.Resampling.LANCZOS).convert("RGB"))
    else:
        draw.text((size[0] / 2, size[1] - _MARGIN), "Picture no longer stored", _GREY, font, "md")
    if image.get("flagged"):
        draw.rectangle((1, 1, size[0] - 2, size[1] - 2), outline=_AMBER, width=4)
        words, place = f"Flagged: {score(image['score'])}", (size[0] / 2, size[1] - 3 * _MARGIN)
        draw.text(place, words, _AMBER, font, "md", stroke_width=2, stroke_fill=0)
    for mark in study.marks_on(image["id"]):
        points = [turn.point(x, y, *corner) for x, y in batched(drawn_shape(mark), 2)]
        colour = _MARK_COLOURS[mark.finding["type"]]
        xs = [x * view.width / width for x, _ in points]
        ys = [y * view.height / height for _, y in points]
        draw.line(list(zip(xs, ys, strict=True)), colour, width=2, joint="curve")
        x = min(max((min(xs) + max(xs)) / 2, 44), view.width - 44)
        y = min(ys) - 14 if min(ys) > 28 else max(ys) + 14
        draw.text((x, y), label(mark), colour, font, "mm", stroke_width=2, stroke_fill=0)
    return view
