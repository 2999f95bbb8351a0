"""Charts as inline SVG, styled by class alone so that a strict content policy allows them.

Each function returns a captioned figure to put straight into a template. Series and groups differ
in dash or shape as well as in colour. Lists and NumPy arrays both do as values.
"""

import math
import textwrap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

from markupsafe import Markup, escape

from fisherline.pages.axes import Axis, Scale, fit

__all__ = [
    "Axis",
    "Interval",
    "Reference",
    "Series",
    "Strip",
    "histogram",
    "interval_plot",
    "line_chart",
    "strips",
]

WIDTH = 460
TOP, RIGHT, BELOW, LEFT = 22, WIDTH - 22, 42, 64
LETTER_WIDTH, LINE_HEIGHT = 8.5, 14  # of the largest text, which a phone has
LETTERS_BESIDE, LETTERS_ABOVE = 22, 50  # of a row's name, in one line
STYLES = 6  # the stylesheet has the classes series-0 to series-5
SHAPES = ("m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0", "m0-5l5 5l-5 5l-5-5z", "m-4-4h8v8h-8z")


@dataclass(frozen=True)
class Series:
    name: str
    x: Collection[float]
    y: Collection[float]  # a value that is not finite leaves a gap
    band: tuple[Collection[float], Collection[float]] | None = None  # low and high at each x
    points: bool = False  # whether to mark each value


@dataclass(frozen=True)
class Reference:
    """A labelled line across a chart, such as a threshold."""

    value: float
    label: str


@dataclass(frozen=True)
class Strip:
    name: str
    values: Collection[float]
    group: str = ""


@dataclass(frozen=True)
class Interval:
    name: str
    value: float
    low: float
    high: float
    group: str = ""


def line_chart(
    title: str,
    series: Sequence[Series],
    x: Axis,
    y: Axis,
    *,
    x_references: Sequence[Reference] = (),
    y_references: Sequence[Reference] = (),
    height: int = 300,
) -> Markup:
    across = _fit(x, (v for each in series for v in each.x), x_references, LEFT, RIGHT)
    heights = (v for each in series for values in (each.y, *(each.band or ())) for v in values)
    up = _fit(y, heights, y_references, height - BELOW, TOP)
    marks = [_x_axis(across, height), _y_axis(up)]
    marks += [_styled(index, _line(each, index, across, up)) for index, each in enumerate(series)]
    marks += [_x_reference(each, across, height) for each in x_references]
    marks += [_y_reference(each, up) for each in y_references]
    return _figure(title, height, marks, [each.name for each in series], dashes=True)


def histogram(
    title: str,
    counts: Mapping[str, Collection[float]],
    low: float,
    high: float,
    x_label: str,
    y_label: str = "Count",
    *,
    references: Sequence[Reference] = (),
    height: int = 200,
) -> Markup:
    """Overlaid histograms by name, each with equal bins from `low` to `high`."""
    across = fit(Axis(x_label, low, high), (), LEFT, RIGHT)
    up = fit(Axis(y_label, 0), (n for each in counts.values() for n in each), height - BELOW, TOP)
    marks = [_x_axis(across, height), _y_axis(up)]
    for index, bins in enumerate(counts.values()):
        steps = "".join(
            f"V{up(n)}H{across(low + (high - low) * edge / len(bins))}"
            for edge, n in enumerate(bins, 1)
        )
        marks.append(_styled(index, _path("area", f"M{LEFT} {up(0)}{steps}V{up(0)}")))
    marks += [_x_reference(each, across, height) for each in references]
    return _figure(title, height, marks, list(counts), dashes=True)


def strips(
    title: str,
    rows: Sequence[Strip],
    x: Axis,
    *,
    references: Sequence[Reference] = (),
    groups: Sequence[str] = (),
) -> Markup:
    """One row for each distribution: a tick for each value and a shape at the median."""
    across = _fit(x, (v for row in rows for v in row.values), references, _margin(rows), RIGHT)
    drawn = []
    for row in rows:
        places = sorted(across(value) for value in row.values if math.isfinite(value))
        ticks = "".join(f"M{place}-5v10" for place in dict.fromkeys(map(round, places)))
        median = (places[len(places) // 2] + places[~(len(places) // 2)]) / 2 if places else None
        drawn.append((_path("rug", ticks), median))
    return _row_chart(title, rows, drawn, across, references, groups)


def interval_plot(
    title: str,
    rows: Sequence[Interval],
    x: Axis,
    *,
    references: Sequence[Reference] = (),
    groups: Sequence[str] = (),
) -> Markup:
    """One row for each estimate, with a whisker from `low` to `high`."""
    ends = (v for row in rows for v in (row.low, row.value, row.high))
    across = _fit(x, ends, references, _margin(rows), RIGHT)
    drawn = []
    for row in rows:
        whisker = ""
        if not (math.isnan(row.low) or math.isnan(row.high)):
            whisker = f"M{across(row.low)}-4v8m0-4H{across(row.high)}m0-4v8"
        place = None if math.isnan(row.value) else across(row.value)
        drawn.append((_path("whisker", whisker), place))
    return _row_chart(title, rows, drawn, across, references, groups)


def _fit(
    axis: Axis, values: Iterable[float], references: Sequence[Reference], start: float, end: float
) -> Scale:
    return fit(axis, [*values, *(each.value for each in references)], start, end)


def _line(series: Series, index: int, across: Scale, up: Scale) -> Markup:
    def trace(points: Iterable[Sequence[float]]) -> str:
        places = (f"{across(x)} {up(y)}" for x, y in points)
        return "M" + "L".join(place for place, _ in groupby(places))

    band = ""
    for run in _finite_runs(series.x, *series.band) if series.band else ():
        outline = [(x, low) for x, low, _ in run] + [(x, high) for x, _, high in reversed(run)]
        band += trace(outline) + "z"
    runs = list(_finite_runs(series.x, series.y))
    # A value with no neighbour makes no line, so it gets a shape.
    dotted = (point for run in runs if series.points or len(run) == 1 for point in run)
    points = "".join(_shape(index, across(x), up(y)) for x, y in dotted)
    return _path("band", band) + _path("line", "".join(map(trace, runs))) + _path("point", points)


def _finite_runs(*columns: Collection[float]) -> Iterator[list[tuple[float, ...]]]:
    rows = zip(*columns, strict=True)
    for finite, run in groupby(rows, lambda row: all(map(math.isfinite, row))):
        if finite:
            yield list(run)


def _row_chart(
    title: str,
    rows: Sequence[Strip | Interval],
    drawn: Sequence[tuple[Markup, float | None]],
    across: Scale,
    references: Sequence[Reference],
    groups: Sequence[str],
) -> Markup:
    """`drawn` holds each row's marks, centred on y = 0, and the place of its shape.

    Charts that are given the same `groups` draw each group alike.
    """
    # A name is never cut short, since ids often differ only at their ends.
    above = [textwrap.wrap(row.name, LETTERS_ABOVE) for row in rows] if _are_long(rows) else []
    pitch = 26 if len(rows) <= 12 else 18
    heights = [pitch + LINE_HEIGHT * len(each) for each in above] or [pitch] * len(rows)
    edges = list(accumulate(heights, initial=TOP))
    height = edges[-1] + BELOW
    groups = list(dict.fromkeys([*groups, *(row.group for row in rows)]))
    marks = [_x_axis(across, height)]
    for line, (row, (spread, place)) in enumerate(zip(rows, drawn, strict=True)):
        index = groups.index(row.group)
        point = _path("point", "" if place is None else _shape(index, place, 0))
        if above:
            parts = enumerate(above[line], -len(above[line]))
            name = Markup().join(_text(4, 6 + LINE_HEIGHT * n, part, "start") for n, part in parts)
        else:
            name = _text(across.start - 10, 4, row.name, "end")
        marks.append(
            Markup('<g class="name" transform="translate(0 {})"><title>{}</title>{}</g>').format(
                edges[line + 1] - pitch / 2, row.name, name + _styled(index, spread + point)
            )
        )
    marks += [_x_reference(each, across, height) for each in references]
    return _figure(title, height, marks, groups, dashes=False)


def _margin(rows: Sequence[Strip | Interval]) -> int:
    longest = 0 if _are_long(rows) else max((len(row.name) for row in rows), default=0)
    return 18 + round(LETTER_WIDTH * longest)


def _are_long(rows: Sequence[Strip | Interval]) -> bool:
    return any(len(row.name) > LETTERS_BESIDE for row in rows)


def _x_axis(across: Scale, height: int) -> Markup:
    floor, ticks = height - BELOW, across.ticks()
    return Markup().join(
        [
            _path("gridline", "".join(f"M{x} {TOP}V{floor}" for x, _ in ticks)),
            _path("baseline", f"M{across.start} {floor}H{across.end}"),
            *(_text(x, floor + 16, text) for x, text in ticks),
            _text((across.start + across.end) / 2, height - 6, across.axis.label),
        ]
    )


def _y_axis(up: Scale) -> Markup:
    ticks = up.ticks()
    label = _text(-(up.start + up.end) / 2, 14, up.axis.label)
    return Markup().join(
        [
            _path("gridline", "".join(f"M{LEFT} {y}H{RIGHT}" for y, _ in ticks)),
            *(_text(LEFT - 7, y + 4, text, "end") for y, text in ticks),
            Markup('<g transform="rotate(-90)">{}</g>').format(label),
        ]
    )


def _x_reference(reference: Reference, across: Scale, height: int) -> Markup:
    x, half = across(reference.value), len(reference.label) * LETTER_WIDTH / 2
    label = _text(min(max(x, half), WIDTH - half), TOP - 8, reference.label)
    return _path("reference", f"M{x} {TOP - 4}V{height - BELOW}") + label


def _y_reference(reference: Reference, up: Scale) -> Markup:
    y = up(reference.value)
    return _path("reference", f"M{LEFT} {y}H{RIGHT}") + _text(RIGHT, y - 5, reference.label, "end")


def _figure(
    title: str, height: int, marks: Iterable[Markup], names: Sequence[str], *, dashes: bool
) -> Markup:
    keys = []
    for index, name in enumerate(names):
        sample = _path("line", "M0 6h28") if dashes else _path("point", _shape(index, 20, 6))
        keys.append(
            Markup('<li><svg width="28" height="12" aria-hidden="true">{}</svg>{}</li>').format(
                _styled(index, sample), name
            )
        )
    legend = Markup('<ul class="legend">{}</ul>').format(Markup().join(keys))
    return Markup(
        '<figure class="chart"><figcaption>{0}</figcaption>'
        '<svg viewBox="0 0 {1} {2}" role="img" aria-label="{0}">{3}</svg>{4}</figure>'
    ).format(title, WIDTH, height, Markup().join(marks), legend if len(names) > 1 else "")


def _styled(index: int, marks: Markup) -> Markup:
    return Markup('<g class="series-{}">{}</g>').format(index % STYLES, marks)


def _shape(index: int, x: float, y: float) -> str:
    return f"M{x:g} {y:g}{SHAPES[index % len(SHAPES)]}"


def _path(role: str, steps: str) -> Markup:
    """`steps` is made of numbers and path letters only, so it needs no escaping."""
    return Markup(f'<path class="{role}" d="{steps}"/>' if steps else "")


def _text(x: float, y: float, text: str, anchor: str = "middle") -> Markup:
    return Markup(f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(text)}</text>')
