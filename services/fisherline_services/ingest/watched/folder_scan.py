"""How long each file of a folder has not changed, by our own clock and never the sender's."""

import fcntl
import os
import signal
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fisherline.errors import Refused, RetryLater
from fisherline.formats.folders import name_in, walk
from fisherline.formats.unfinished import TEMPORARY_SUFFIXES

MAX_FILES_A_FOLDER = 1_000_000

_LOCAL_WITHOUT_DEVICE = ("btrfs", "overlay", "tmpfs", "zfs")


class FolderScan:
    """Files are named by their paths under the folder."""

    def __init__(self, folder: Path) -> None:
        self.versions: dict[str, str] = {}
        self.refused_folders: dict[str, Refused] = {}  # these have versions too
        self._folder = folder
        self._changed_at: dict[str, float] = {}
        self._last_change_at = self._now = 0.0

    def look(self, now: float) -> bool:
        """List the folder again, and say whether any file is new or has changed."""
        versions = self._list()
        if now < self._now:  # the clock was put back, so every wait begins again
            self._changed_at, self._last_change_at = {}, now
        changed = [name for name, version in versions.items() if self.versions.get(name) != version]
        self._changed_at = {name: self._changed_at.get(name, now) for name in versions}
        self._changed_at.update(dict.fromkeys(changed, now))
        self.versions, self._now = versions, now
        if changed:
            self._last_change_at = now
        return bool(changed)

    @property
    def folder_seconds(self) -> float:
        return self._now - self._last_change_at

    def seconds(self, names: Iterable[str]) -> float:
        """Since the last change to any of these files that exists."""
        return self._now - max(self._changed_at.get(name, 0) for name in names)

    def mount_point(self) -> Path:
        folder = self._folder.resolve()
        return next(each for each in (folder, *folder.parents) if each.is_mount())

    def is_being_written(self, name: str) -> bool:
        path = self._folder / name
        return name.lower().endswith(TEMPORARY_SUFFIXES) or _is_open_for_writing(path)

    def _list(self) -> dict[str, str]:
        names, refused = [], {}
        for found in walk(self._folder, set(), confine_to=self._folder):
            if not isinstance(found, Refused):
                names.append(name_in(self._folder, found))
            elif found.source == str(self._folder):
                raise RetryLater(f"The watched folder {self._folder}: {found.reason}")
            else:
                refused[name_in(self._folder, found.source)] = found
            if len(names) > MAX_FILES_A_FOLDER:
                raise RetryLater(f"{self._folder} has over {MAX_FILES_A_FOLDER:,} files. Clear it.")
        self.refused_folders = refused
        versions = dict.fromkeys(refused, "refused")
        for name in names:
            with suppress(OSError):  # it has gone since, or is a link to nothing
                status = os.stat(f"{self._folder}/{name}")  # noqa: PTH116 - a Path costs as much again
                versions[name] = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        return versions


def _is_open_for_writing(path: Path) -> bool:
    """Linux refuses a read lease on such a file. Where it cannot tell, the answer is no."""
    if not hasattr(fcntl, "F_SETLEASE"):
        return False
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        # A writer coming while we hold the lease would otherwise end this process with SIGIO.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return not _is_remote(descriptor)
    except OSError:
        return False
    finally:
        os.close(descriptor)
    return False


def _is_remote(descriptor: int) -> bool:
    """NFS and SMB refuse leases whoever has the file open. They have no device number."""
    device = os.fstat(descriptor).st_dev
    if os.major(device):
        return False
    with suppress(OSError):
        for mount in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
            if mount.split()[2] == f"0:{os.minor(device)}":
                return mount.partition(" - ")[2].split()[0] not in _LOCAL_WITHOUT_DEVICE
    return True
