"""An installation: its settings, and the ledger and blob store that they name."""

import atexit
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from weakref import WeakSet

from sqlalchemy import URL

from fisherline.blobs.disk import DiskBlobs
from fisherline.blobs.retention_safe import RetentionSafeBlobs
from fisherline.blobs.store import Blobs, MissingBlob
from fisherline.errors import FisherlineError, RetryLater, disk_errors
from fisherline.ledger.database import Ledger
from fisherline.ledger.screening import models
from fisherline.model_file import Model, parse_model
from fisherline.settings import Settings

LEDGER_FILE = "ledger.sqlite"
BLOBS_FOLDER = "blobs"
SPOOL_FOLDER = "spool"

_ledgers = WeakSet[Ledger]()


@atexit.register
def _close_ledgers() -> None:
    """Only a closed SQLite ledger lies wholly in its one file."""
    for ledger in list(_ledgers):
        ledger.close()


@dataclass(frozen=True)
class Site:
    settings: Settings
    ledger: Ledger
    blobs: RetentionSafeBlobs

    @classmethod
    def open(cls, settings: Settings, *, create: bool = True) -> "Site":
        """Touches neither the disk nor the network until something is asked of them."""
        folder = settings.data_dir
        url = (
            settings.database_url.get_secret_value()
            if settings.database_url
            else URL.create("sqlite", database=str(folder / LEDGER_FILE))
        )
        ledger = Ledger(url, settings.ingest.close_after_days, create=create)
        _ledgers.add(ledger)
        return cls(settings, ledger, RetentionSafeBlobs(_store(settings), ledger))

    @classmethod
    def in_folder(cls, folder: Path) -> "Site":
        """The site that lies wholly in a folder, such as a backup, whatever the settings say."""
        return cls.open(Settings.model_construct(data_dir=folder.absolute()))

    @cached_property
    def spool(self) -> Path:
        """Where inputs lie while they arrive. Nothing here has been acknowledged."""
        return self.settings.data_dir / SPOOL_FOLDER

    def require_space(self, coming_bytes: int = 0) -> None:
        """Refuse new work before the disk is full, so that what is under way can finish."""
        with disk_errors(self.spool):
            if not self.spool.is_dir():
                self.settings.data_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
                self.spool.mkdir(exist_ok=True, mode=0o700)
            free_mb = (shutil.disk_usage(self.spool).free - coming_bytes) / 2**20
        if free_mb < self.settings.min_free_mb:
            raise RetryLater(
                f"The disk of {self.settings.data_dir} has less than {self.settings.min_free_mb} MB"
                " to spare. Free some space, or lower the setting min_free_mb."
            )

    @contextmanager
    def spool_folder(self, coming_bytes: int = 0) -> Iterator[Path]:
        """A private folder to receive files into, removed afterwards."""
        self.require_space(coming_bytes)
        with disk_errors(self.spool):
            folder = TemporaryDirectory(dir=self.spool, ignore_cleanup_errors=True)
        with folder:
            yield Path(folder.name)

    def register_model(self, model: Model) -> None:
        """Doing so again writes nothing, unless the stored file is damaged."""
        self.describe_models()
        with self.ledger.read() as tx:
            is_known = any(each.sha256 == model.sha256 for each in models.listing(tx))
        with suppress(MissingBlob):
            if is_known and self.blobs.read(model.sha256) == model.content:
                return
        self.blobs.put(model.content, model.sha256)
        with self.ledger.write() as tx:
            models.register(tx, model)

    def describe_models(self) -> None:
        """Record what the models of an earlier release are for, which only their files say."""
        with self.ledger.read() as tx:
            undescribed = models.undescribed(tx)
        for sha256 in undescribed:
            with suppress(FisherlineError):  # `verify` and `doctor` report a damaged file
                model = self.stored_model(sha256)
                with self.ledger.write() as tx:
                    models.register(tx, model)

    def stored_model(self, sha256: str) -> Model:
        try:
            model = parse_model(self.blobs.read(sha256), f"model {sha256[:12]}")
        except MissingBlob:
            model = None
        if model is None or model.sha256 != sha256:
            raise FisherlineError(
                f"Model {sha256[:12]} is missing from the blob store or damaged. Every service must"
                " use the same store. Register the model's file again to replace it."
            )
        return model


def _store(settings: Settings) -> Blobs:
    spool = settings.data_dir / SPOOL_FOLDER
    if not settings.storage.url:
        return DiskBlobs(settings.data_dir / BLOBS_FOLDER, spool)
    try:
        from fisherline.blobs.s3 import S3Blobs
    except ModuleNotFoundError as error:
        raise FisherlineError(
            "The setting storage.url needs boto3. Install Fisherline with its extra `s3`."
        ) from error
    return S3Blobs(settings.storage, spool)
