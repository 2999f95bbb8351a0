"""The specimens of a table are slices of one blob, which is packed again when some must go."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from sqlalchemy import bindparam, select, update

from fisherline.ledger.schema.screening import cases, inputs, runs
from fisherline.ledger.screening import cases as case_moves
from fisherline.ledger.screening import runs as run_moves
from fisherline.ledger.transaction import Transaction

Slice = tuple[int, int]  # offset and length


def slices(tx: Transaction, blobs: Collection[str]) -> dict[str, set[Slice]]:
    """Those that are in use, of each blob that has any."""
    used = select(*inputs.c["blob", "offset", "length"]).where(
        tx.among(inputs.c.blob, blobs), inputs.c.blob.is_not(None), inputs.c.offset.is_not(None)
    )
    found = defaultdict(set)
    for blob, offset, length in tx.execute(used):
        found[blob].add((offset, length))
    return dict(found)


def move(tx: Transaction, old: str, new: str, offsets: Mapping[Slice, int]) -> None:
    """A worker that has one of their runs would look in the old blob, so the run starts again."""
    in_old = (inputs.c.blob == old) & inputs.c.blob.is_not(None)
    theirs = cases.c.id.in_(select(inputs.c.case_id).where(in_old))
    case_ids = [row.id for row in case_moves.lock(tx, theirs)]
    run_moves.start_again(tx, tx.among(runs.c.case_id, case_ids))
    rows = tx.execute(select(*inputs.c["id", "offset", "length"]).where(in_old))
    tx.execute_many(
        update(inputs).where(inputs.c.id == bindparam("row")),
        [
            {"row": row_id, "blob": new, "offset": offsets[offset, length]}
            for row_id, offset, length in rows
            if (offset, length) in offsets
        ],
    )
