"""Running the audit, and telling the user what it found."""

from collections import Counter
from itertools import chain
from pathlib import Path

from fisherline.errors import Refused
from fisherline.ledger import audit as trail
from fisherline.site import LEDGER_FILE, Site
from fisherline.upkeep.verification import Verification, require_ledger
from fisherline_services.cli.terminal import command_line_actor, printable

FAULTS_SHOWN = 200


def site_in(folder: Path) -> Site:
    """A backup, a data folder, or the output folder of `screen`."""
    for each in (folder, folder / "ledger"):
        if (each / LEDGER_FILE).is_file():
            return Site.in_folder(each)
    raise Refused(folder, "holds no ledger. Name a backup, a data folder or an --out of `screen`.")


def put_on_record(site: Site, action: str, detail: object = "") -> None:
    """Add what the user is doing to the audit trail of a site, which must exist."""
    require_ledger(site)
    with site.ledger.write() as tx:
        trail.record(tx, command_line_actor(), action, printable(str(detail)))


def audit(site: Site, replayed: int | None = 0) -> bool:
    """True if the site is whole. `replayed` is a number of verdicts, or None for all."""
    verification = Verification(site)
    faults, counts = verification.faults(), [verification.checked]
    if replayed != 0:
        from fisherline_workers.replay import Replay

        replay = Replay(site)
        faults = chain(faults, replay.faults(replayed))
        counts.append(replay.checked)
    found = 0
    for found, fault in enumerate(faults, 1):
        if found <= FAULTS_SHOWN:
            print(f"{printable(fault.what)}\n  {fault.remedy}", flush=True)
    if found > FAULTS_SHOWN:
        print(f"… and {found - FAULTS_SHOWN:,} more.")
    for what, count in sum(counts, Counter[str]()).items():
        print(f"{what.capitalize()}: {count:,}")
    if found:
        print(f"Not whole. Faults: {found:,}.")
    else:
        print("Whole." if verification.checked["cases"] else "Whole. The ledger has no cases.")
    return not found
