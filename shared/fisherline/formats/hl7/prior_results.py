"""Telling the orders of a message from the earlier results that it quotes.

An earlier result follows an order's own segments, as [PID] [PV1] [AL1] [ORC] OBR OBX. Only later
versions of the standard mark it, by ORC-1 `PR` or between SGH and SGT.
"""

from collections.abc import Iterable, Iterator, Sequence

from fisherline.formats.hl7.messages import Segment

LANDMARKS = ("SGH", "SGT", "PV1", "AL1", "OBX")  # only where they stand matters
_PATIENT = ("PID", "PV1", "AL1")
_SPECIMEN = ("SPM", "SAC")
_RESULTED = ("F", "C")  # OBR-25


def without_prior_results(segments: Iterable[Segment], event: str) -> Iterator[Segment]:
    """A later PID is kept only if a live order follows it at once."""
    may_quote = event in ("O19", "O21", "O33")
    order: set[str] = set()  # the names of the segments of the last live order
    patient: list[Segment] = []
    for block in _blocks(_outside_brackets(segments), event):
        head, names = block[0], {each.name for each in block}
        if head.name not in ("ORC", "OBR"):
            if order and head.name in _PATIENT:
                patient += block
                continue
            order = set()  # in O33, each specimen has orders of its own
            yield from block
        elif head.name == "ORC" and head.text(1).upper() == "PR":
            order |= {"ORC", "OBR"}
        elif not (may_quote and _is_prior(block, order, after_patient=bool(patient))):
            order = names | (order & {"ORC"})
            yield from (*patient, *block)
        elif head.name == "OBR" and order.isdisjoint(_SPECIMEN):
            # An earlier result has no specimen segments, so these are the order's, put late.
            yield from (each for each in block if each.name in _SPECIMEN)
            order |= names
        patient = []
    yield from (each for each in patient if each.name != "PID")


def _is_prior(block: Sequence[Segment], order: set[str], *, after_patient: bool) -> bool:
    head = block[0]
    if "OBR" not in order:
        return False
    if head.name == "OBR" and "ORC" in order:
        return True  # a live order has an ORC of its own
    if not any(each.name == "OBX" for each in block):
        return False
    is_resulted = any(each.name == "OBR" and each.text(25).upper() in _RESULTED for each in block)
    control = head.text(1).upper() if head.name == "ORC" else "RE"
    return after_patient or control in ("RE", "") or (is_resulted and control in ("NW", "SC", "OK"))


def _blocks(segments: Iterable[Segment], event: str) -> list[list[Segment]]:
    """Cut before each patient, each order, and each specimen that comes before its orders."""
    starts = (*_PATIENT, "ORC", *(("SPM",) if event == "O33" else ()))
    blocks: list[list[Segment]] = []
    awaits_request = False
    for segment in segments:
        if not blocks or segment.name in starts or (segment.name == "OBR" and not awaits_request):
            blocks.append([])
        blocks[-1].append(segment)
        if segment.name in (*starts, "OBR"):
            awaits_request = segment.name == "ORC"
    return blocks


def _outside_brackets(segments: Iterable[Segment]) -> Iterator[Segment]:
    depth = 0
    for segment in segments:
        if segment.name in ("SGH", "SGT"):
            depth = max(depth + (1 if segment.name == "SGH" else -1), 0)
        elif not depth:
            yield segment
