"""The `--out` of `screen`: one run uses it at a time, and it remembers the earlier ones."""

import fcntl
import os
import secrets
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import orjson

from fisherline.errors import NoLedger, disk_errors
from fisherline.ledger.screening import one_off
from fisherline.settings import Settings
from fisherline.site import Site
from fisherline_services.results.screen_outputs import replacing
from fisherline_services.results.screen_problems import Fate, Problem

OWN_LEDGER = "ledger"
USUAL_OUT = Path("fisherline-results")
_NAME_FILE = "screen.id"


@dataclass(frozen=True, slots=True)
class ScreenFolder:
    name: str  # of its cases in a site's ledger; it stays when the folder is moved
    _memory: Path

    def with_earlier(self, problems: Sequence[Problem], read: Collection[str]) -> list[Problem]:
        """This run's problems with files, and those of earlier runs with files not `read` now.

        `read` has real paths.
        """
        with disk_errors(self._memory):
            found = [(real_path(each.source), each) for each in problems]
            found += (
                (path, Problem(each["source"], each["cause"], Fate(each["fate"]), is_earlier=True))
                for path, each in self._stored()
                if path not in read
            )
            with replacing(self._memory) as partial:
                partial.write_bytes(orjson.dumps(found))
        return [problem for _, problem in found]

    def forget(self, is_theirs: Callable[[str], bool]) -> None:
        """Drop the problems whose path or cause names an erased patient."""
        with disk_errors(self._memory), replacing(self._memory) as partial:
            kept = [
                (path, e) for path, e in self._stored() if not is_theirs(f"{path} {e['cause']}")
            ]
            partial.write_bytes(orjson.dumps(kept))

    def _stored(self) -> list[tuple[str, dict[str, str]]]:
        return orjson.loads(self._memory.read_bytes()) if self._memory.exists() else []


def real_path(source: str) -> str:
    """One name for a file, whichever folder a run starts in. A link is a file of its own."""
    folder, name = os.path.split(source)
    return ascii(f"{os.path.realpath(folder)}/{name}")


@contextmanager
def claimed(out: Path, say: Callable[[str], None]) -> Iterator[ScreenFolder]:
    """Waits for any other run. A run that is killed lets go at once."""
    folder = out / OWN_LEDGER
    with disk_errors(out):
        out.mkdir(parents=True, exist_ok=True, mode=0o700)
        folder.mkdir(exist_ok=True, mode=0o700)
        lock = (folder / _NAME_FILE).open("a+")
    with lock:
        with disk_errors(out):
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                say(f"Another `screen` is using {out}. Waiting for it to end.")
                fcntl.flock(lock, fcntl.LOCK_EX)
            lock.seek(0)
            if not (name := lock.read()):
                print(name := secrets.token_hex(8), end="", file=lock, flush=True)
        yield ScreenFolder(name, folder / "problems.json")


def out_of(site: Site, named: Path | None) -> Path | None:
    """The `--out` that the site's ledger lies in, or else the one that was named."""
    home = site.settings.data_dir
    places = [home.parent] if home.name == OWN_LEDGER else []
    places += (named, named.parent) if named else ()
    return next((each for each in places if (each / OWN_LEDGER / _NAME_FILE).is_file()), None)


def names_a_site(settings: Settings) -> bool:
    places = (settings.database_url, settings.broker_url, settings.storage.url)
    return "data_dir" in settings.model_fields_set or any(places)


def find_ledger(
    settings: Settings, out: Path | None, say: Callable[[str], None], *, may_be_absent: bool
) -> tuple[Site, str]:
    """The site's ledger, or the one that has the cases of a `screen`, and their name there.

    The name is empty when all the ledger's cases are meant.
    """
    home = Site.open(settings, create=False)
    if out is None:
        if home.ledger.exists():
            return home, ""
        if names_a_site(settings) or not (USUAL_OUT / OWN_LEDGER / _NAME_FILE).is_file():
            if may_be_absent:
                return home, ""
            raise NoLedger(
                f"{home.ledger.absence} For the results of a `screen`, give its --out as --results."
            )
        say(f"There is no site here, so this is about the results in {(out := USUAL_OUT)}.")
    places = (out / OWN_LEDGER, out, out.parent / OWN_LEDGER if out.is_file() else out)
    with disk_errors(out):
        if not (folder := next((each for each in places if (each / _NAME_FILE).is_file()), None)):
            raise NoLedger(
                f"{out} holds no results of `screen`. Give the folder that was its --out."
            )
        name = (folder / _NAME_FILE).read_text()
    is_shared = names_a_site(settings) and home.ledger.exists()
    if is_shared:
        with home.ledger.read() as tx:
            if one_off.every_case(tx, name):
                return home, name
    if (own := Site.in_folder(folder)).ledger.exists():
        return own, ""
    raise NoLedger(
        f"The cases of {out} are in a site's ledger. Set FISHERLINE_DATA_DIR or --config as that"
        " `screen` had them. If it had --deliver, they are the site's own: leave out --results."
    )
