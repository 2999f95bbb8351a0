"""Greyscale presentation states: the marks as an overlay that any PACS viewer can switch on."""

import math
import textwrap
from fractions import Fraction

import numpy as np
from pydicom import Dataset, uid

from fisherline.formats.dicom.display import lut_entries, unit_range
from fisherline.formats.dicom.writing import dataset
from fisherline.formats.orientation import Turn
from fisherline_services.results.marks import TYPE_WORDS, Mark, not_searched_for
from fisherline_services.results.renderers.dicom.instance import report_instance
from fisherline_services.results.renderers.dicom.study import (
    ReportedStudy,
    Source,
    border,
    drawn_shape,
    value,
    values,
)
from fisherline_services.results.renderers.dicom.wording import (
    FLAGGED_AS_A_WHOLE,
    account,
    cautions,
    headline,
    label,
    legend,
)

_LAYER = "FISHERLINE"
_MAX_TEXT_CHARACTERS = 900  # a text value holds 1,024, line breaks included
_LINE_CHARACTERS = 60


def presentation_states(study: ReportedStudy) -> list[Dataset]:
    """One a mammogram, because each needs its own side and its own way to grey values."""
    grey = [
        source
        for source in study.sources
        if value(source.header, "PhotometricInterpretation").startswith("MONOCHROME")
        and source.header.get("Rows")
        and source.header.get("Columns")
    ]
    mammograms = [s for s in grey if s.screened or value(s.header, "Modality") == "MG"]
    return [_state(study, source, n) for n, source in enumerate(mammograms or grey[:1], 1)]


def _state(study: ReportedStudy, source: Source, number: int) -> Dataset:
    state = report_instance(study, uid.GrayscaleSoftcopyPresentationStateStorage, source.id)
    turn = study.turn_of(source.id)
    series = dataset(
        SeriesInstanceUID=source.series_uid, ReferencedImageSequence=[source.reference()]
    )
    state.update(
        dataset(
            InstanceNumber=number,
            Laterality="",  # of the series, which has both sides
            ContentLabel=_LAYER,
            ContentDescription=f"Research software. {headline(study)}",
            ContentCreatorName="",
            PresentationCreationDate=state.InstanceCreationDate,
            PresentationCreationTime=state.InstanceCreationTime,
            ReferencedSeriesSequence=[series],
            DisplayedAreaSelectionSequence=[_whole_image(source, turn)],
            GraphicLayerSequence=[dataset(GraphicLayer=_LAYER, GraphicLayerOrder=1)],
            GraphicAnnotationSequence=[_annotation(study, source)],
        )
    )
    state.update(_grey_values(source.header))
    if turn != Turn():
        state.update(_spatial_transformation(turn))
    return state


def _spatial_transformation(turn: Turn) -> Dataset:
    """DICOM rotates clockwise, and then flips from left to right (PS3.3 C.10.6)."""
    rotation = 90 * turn.transposed + 180 * turn.flipped
    is_flipped = turn.transposed ^ turn.mirrored ^ turn.flipped
    return dataset(ImageRotation=rotation, ImageHorizontalFlip="Y" if is_flipped else "N")


def _whole_image(source: Source, turn: Turn) -> Dataset:
    result = source.result
    tall = result["mm_y"] / result["mm_x"] if result and result["screened"] else 1
    # From the first pixel to the last. It is an area, never a line.
    right, bottom = turn.sizes(max(1, source.header.Columns - 1), max(1, source.header.Rows - 1))
    # The corners are those of the turned image, named by their stored pixels (PS3.3 C.10.4).
    first, last = (
        [1 + int(each) for each in turn.back.point(x, y, right, bottom)]
        for x, y in ((0, 0), (right, bottom))
    )
    return dataset(
        DisplayedAreaTopLeftHandCorner=first,
        DisplayedAreaBottomRightHandCorner=last,
        PresentationSizeMode="SCALE TO FIT",
        PresentationPixelAspectRatio=list(
            Fraction(tall).limit_denominator(1000).as_integer_ratio()
        ),
    )


def _annotation(study: ReportedStudy, source: Source) -> Dataset:
    marks = study.marks_on(source.id)
    words = [*(legend(study) if marks else ()), *account(study)]
    shapes = list(map(drawn_shape, marks))
    if source.result and source.result.get("flagged"):
        words.insert(0, FLAGGED_AS_A_WHOLE)
        shapes.append(border(source.result))
    elif source.result and not source.screened:
        words.insert(0, "THIS IMAGE WAS NOT SCREENED.")
    elif source.result:
        for each in not_searched_for(source.result, study.verdict):
            words.insert(0, f"This image was not searched for {TYPE_WORDS[each].plural}.")
    annotation = dataset(
        GraphicLayer=_LAYER,
        TextObjectSequence=[
            _text_box(words, source, top=0.08, bottom=0.4),
            _text_box(cautions(study), source, top=0.85, bottom=0.99),
            *map(_mark_label, marks),
        ],
    )
    if shapes:
        annotation.GraphicObjectSequence = list(map(_graphic, shapes))
    return annotation


def _text_box(lines: list[str], source: Source, top: float, bottom: float) -> Dataset:
    """Text on the half of the display that is away from the chest wall, as breasts are hung."""
    wrapped = "\r\n".join(part for line in lines for part in textwrap.wrap(line, _LINE_CHARACTERS))
    if len(wrapped) > _MAX_TEXT_CHARACTERS:
        wrapped = wrapped[:_MAX_TEXT_CHARACTERS] + "..."
    right_breast = source.result is not None and source.result.get("side") == "R"
    left = 0.01 if right_breast else 0.5
    return dataset(
        UnformattedTextValue=wrapped,
        BoundingBoxAnnotationUnits="DISPLAY",
        BoundingBoxTopLeftHandCorner=[left, top],
        BoundingBoxBottomRightHandCorner=[left + 0.49, bottom],
        BoundingBoxTextHorizontalJustification="LEFT" if right_breast else "RIGHT",
    )


def _graphic(points: list[float]) -> Dataset:
    return dataset(
        GraphicAnnotationUnits="PIXEL",
        GraphicDimensions=2,
        NumberOfGraphicPoints=len(points) // 2,
        GraphicData=points,
        GraphicType="POLYLINE",
        GraphicFilled="N",
    )


def _mark_label(mark: Mark) -> Dataset:
    return dataset(
        UnformattedTextValue=label(mark),
        AnchorPointAnnotationUnits="PIXEL",
        AnchorPoint=drawn_shape(mark)[:2],
        AnchorPointVisibility="N",
    )


def _grey_values(header: Dataset) -> Dataset:
    """The image's own display pipeline. A viewer ignores the image's once a state is applied."""
    inverted = (
        value(header, "PhotometricInterpretation") == "MONOCHROME1"
        or value(header, "PresentationLUTShape") == "INVERSE"
    )
    pipeline = dataset(PresentationLUTShape="INVERSE" if inverted else "IDENTITY")
    slope, intercept = _number(header, "RescaleSlope"), _number(header, "RescaleIntercept")
    if table := _first_table(header, "ModalityLUTSequence"):
        table.ModalityLUTType = "US"
        pipeline.ModalityLUTSequence = [table]
    elif slope and intercept is not None:
        pipeline.update(dataset(RescaleSlope=slope, RescaleIntercept=intercept, RescaleType="US"))
    centre, width = _number(header, "WindowCenter"), _number(header, "WindowWidth")
    if table := _first_table(header, "VOILUTSequence"):
        pipeline.SoftcopyVOILUTSequence = [dataset(VOILUTSequence=[table])]
    elif centre is not None and width is not None and width > 0:
        window = dataset(WindowCenter=centre, WindowWidth=width)
        if (function := value(header, "VOILUTFunction")) in ("SIGMOID", "LINEAR_EXACT"):
            window.VOILUTFunction = function
        pipeline.SoftcopyVOILUTSequence = [window]
    return pipeline


def _number(header: Dataset, keyword: str) -> float | None:
    """The first value, short enough for a decimal string."""
    try:
        number = float(f"{float(values(header, keyword)[0].replace(',', '.')):.9g}")
    except (IndexError, ValueError):
        return None
    return number if math.isfinite(number) else None


def _first_table(header: Dataset, keyword: str) -> Dataset | None:
    """With entries of 16 bits: a state may not have the 12 that mammograms often do."""
    for item in header.get(keyword) or ():
        descriptor, data = values(item, "LUTDescriptor"), item.get("LUTData")
        if len(descriptor) != 3 or not data:
            continue
        count, first = int(descriptor[0]) % 2**16, int(descriptor[1])
        order = ">" if item.original_encoding[1] is False else "<"
        raw = data if isinstance(data, bytes) else np.asarray(data, f"{order}u2").tobytes()
        if (entries := lut_entries(raw, count, order)) is None:
            continue
        if keyword == "VOILUTSequence":
            entries = np.rint(unit_range(entries) * (2**16 - 1))
        table = Dataset()
        table.add_new("LUTDescriptor", "SS" if first < 0 else "US", [count, first, 16])
        table.add_new("LUTData", "OW", entries.astype("<u2").tobytes())
        return table
    return None
