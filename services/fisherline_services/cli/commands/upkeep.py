"""`fisherline backup`, `restore` and `retention`."""

from pathlib import Path
from typing import Annotated

import typer

from fisherline.errors import FisherlineError
from fisherline_services.cli.groups import app
from fisherline_services.cli.options import Config, open_site


@app.command()
def backup(
    folder: Annotated[Path, typer.Argument(help="A new folder, or an earlier backup to update.")],
    config: Config = None,
) -> None:
    """Copy the ledger and its blobs into a folder. The services may keep running."""
    from fisherline.upkeep.backup import back_up
    from fisherline_services.app.operating import record_in_audit

    site = open_site(config)
    record_in_audit(site, "back up", folder.absolute())
    blobs = back_up(site, folder)
    print(
        f"Backed up the ledger to {folder}. Blobs: {blobs.new:,} copied,"
        f" {blobs.present:,} already there, {blobs.removed:,} no longer needed."
    )
    if blobs.lost:
        raise FisherlineError(
            f"Blobs missing or damaged at the site, and so not in the backup: {blobs.lost:,}."
            " Run `fisherline verify` to see which."
        )


@app.command()
def restore(
    folder: Annotated[Path, typer.Argument(help="A folder that `backup` has filled.")],
    config: Config = None,
) -> None:
    """Fill a new, empty site from a backup, and verify it."""
    from fisherline.upkeep import backup
    from fisherline_services.app.operating import record_in_audit
    from fisherline_services.app.verify import Check
    from fisherline_services.cli.output.faults import print_faults

    site = open_site(config, create=True)
    restored = backup.restore(folder, site)
    record_in_audit(site, "restore", folder.absolute())
    print(
        f"Restored the ledger, up to verdict {restored.last_verdict_id}."
        f" Blobs: {restored.blobs.new:,} copied, {restored.blobs.present:,} already there.\n"
        "Send again what came after the backup, and revoke again any token revoked since."
    )
    if restored.paused:
        print(
            f"These destinations are paused: {', '.join(restored.paused)}. They may have later"
            " reports than this ledger knows of. When ready: `fisherline delivery resume NAME`."
        )
    if not print_faults(Check(site)):
        raise typer.Exit(1)


@app.command()
def retention(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    adopt: Annotated[
        bool, typer.Option("--adopt", help="Take the blob store over from a ledger that is gone.")
    ] = False,
    config: Config = None,
) -> None:
    """Delete expired cases or their images, and orphan blobs. The services also do this."""
    if dry_run and adopt:
        raise typer.BadParameter("a dry run changes nothing.", param_hint="--adopt")

    from fisherline.upkeep.ownership import disown
    from fisherline.upkeep.retention import Pass
    from fisherline_services.app.operating import record_in_audit

    site = open_site(config)
    if adopt:
        record_in_audit(site, "adopt blob store")
        disown(site)
    if not dry_run:
        record_in_audit(site, "run retention")
    done = Pass(site, dry_run=dry_run, sweep_now=True).run()
    if dry_run:
        print("This is a dry run. Nothing was deleted.")
    storage = site.settings.storage
    if days := storage.case_retention_days:
        verb = "due to be deleted" if dry_run else "deleted"
        print(f"Whole cases past the {days}-day period, {verb}: {done.whole_cases:,}")
    if days := storage.retention_days:
        print(f"Cases past the {days}-day period, whose blobs go a day later: {done.cases:,}")
    elif not storage.case_retention_days:
        print("Every case keeps its images, since storage.retention_days is not set.")
    print(f"Orphan blobs, which go a day later: {done.orphans:,}")
    print(f"Blobs {'due to be ' if dry_run else ''}deleted: {done.deleted:,}")
