"""The folder where files lie while they arrive, or while they are read from an object store."""

import shutil
from contextlib import suppress
from pathlib import Path

ABANDONED_AFTER_SECONDS = 86_400


def clear_abandoned(spool: Path, now: float) -> None:
    """Remove what killed processes left behind."""
    for entry in spool.glob("*"):
        with suppress(FileNotFoundError):  # its owner is alive, and has just removed it
            # The change time, because a link or a copy may keep an old modification time.
            changed_at = max(path.lstat().st_ctime for path in (entry, *entry.rglob("*")))
            if now - changed_at < ABANDONED_AFTER_SECONDS:
                continue
            if entry.is_dir():
                shutil.rmtree(entry)
            else:
                entry.unlink()
