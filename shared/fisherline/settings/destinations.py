"""Where reports go."""

from fisherline.settings.section import Section


class Destination(Section):
    name: str


def distinctly_named(destinations: tuple[Destination, ...]) -> tuple[Destination, ...]:
    if len({each.name for each in destinations}) < len(destinations):
        raise ValueError("two destinations have the same name")
    return destinations
