"""One settings object, from a TOML file and the environment, checked at start-up."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, SecretStr, ValidationError, field_validator
from pydantic.fields import FieldInfo
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from fisherline.domain.deliveries import Choice, Route
from fisherline.domain.reasons import Code, Reason, unreadable
from fisherline.errors import FisherlineError, Refused
from fisherline.settings.batch import BatchSettings
from fisherline.settings.destinations import Destination, distinctly_named
from fisherline.settings.ingest import IngestSettings
from fisherline.settings.mammography import MammographySettings
from fisherline.settings.monitoring import MonitoringSettings
from fisherline.settings.results import ResultsSettings
from fisherline.settings.section import Section
from fisherline.settings.spelling import with_known_names, with_plain_spaces
from fisherline.settings.storage import StorageSettings
from fisherline.settings.worker import WorkerSettings

# pydantic speaks of tuples and instances, which a TOML file does not have.
_PLAIN_WORDS = {
    "extra_forbidden": "is no setting. Check its spelling, and the [heading] above it",
    "tuple_type": 'must be a list, as in ["a"], or have a [[double]] heading',
    "model_type": "must be a table, as in { key = value }",
    "missing": "is required",
}


def _default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "fisherline"


class _Environment(EnvSettingsSource):
    def decode_complex_value(self, field_name: str, field: FieldInfo, value: Any) -> Any:
        """A list of words needs no JSON."""
        is_json = value.lstrip().startswith(("[", "{", '"')) or value == "null"
        return super().decode_complex_value(field_name, field, value) if is_json else value


class Settings(BaseSettings, Section):
    model_config = SettingsConfigDict(
        env_prefix="FISHERLINE_", env_nested_delimiter="__", env_ignore_empty=True, frozen=True
    )

    data_dir: Path = Field(default_factory=_default_data_dir)
    """Holds stored files, and the database if it is SQLite. By default it is `fisherline` in
    `$XDG_DATA_HOME` or `~/.local/share`."""
    database_url: SecretStr | None = None
    """`postgresql://USER:PASSWORD@HOST/DATABASE`, needed for more than one machine. Write `@` in a
    password as `%40`. Without it, SQLite is used."""
    broker_url: SecretStr | None = None
    """`redis://` or `rediss://`. With it, Celery workers screen. Without it, local processes do."""
    min_free_mb: int = Field(default=200, ge=0)
    """With less free space in `data_dir`, senders are told to try again later."""
    silent: bool = False
    """A service that starts with it puts the site in silent mode, in which no report is sent, until
    `fisherline delivery go-live`."""
    ingest: IngestSettings = IngestSettings()
    mammography: MammographySettings = MammographySettings()
    worker: WorkerSettings = WorkerSettings()
    results: ResultsSettings = ResultsSettings()
    batch: BatchSettings = BatchSettings()
    destinations: Annotated[tuple[Destination, ...], AfterValidator(distinctly_named)] = ()
    monitoring: MonitoringSettings = MonitoringSettings()
    storage: StorageSettings = StorageSettings()

    @property
    def routes(self) -> list[Route]:
        return [route for destination in self.destinations for route in destination.routes]

    @property
    def choices(self) -> dict[str, Choice]:
        return {destination.name: destination.choice for destination in self.destinations}

    def with_processes(self, processes: int | None) -> "Settings":
        """These settings, with the number of workers from the command line if it gave one."""
        worker = self.worker.model_copy(update={"processes": processes or self.worker.processes})
        return self.model_copy(update={"worker": worker})

    def with_protocol(self, protocol: str | None) -> "Settings":
        """These settings, with the protocol from the command line if it gave one."""
        stated = MammographySettings(protocol=protocol) if protocol else self.mammography
        return self.model_copy(update={"mammography": stated})

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, folder: Path) -> Path:
        return folder.expanduser().absolute()

    @field_validator("broker_url")
    @classmethod
    def _redis(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("redis://", "rediss://")):
            raise ValueError("must start with redis:// or rediss://")
        return url

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return _Environment(settings_cls), init_settings  # the environment wins over the file


def load_settings(config: Path | None = None) -> Settings:
    try:
        values = tomllib.loads(with_plain_spaces(config.read_text("utf-8-sig")) if config else "")
    except OSError as error:
        raise Refused(config, unreadable(error)) from error
    except (ValueError, RecursionError) as error:
        raise Refused(
            config, Reason(Code.BAD_SETTINGS, f"It is not TOML in UTF-8: {error}.")
        ) from error
    try:
        return Settings(**with_known_names(Settings, values))
    except SettingsError as error:
        raise FisherlineError(f"A list in the environment is not valid JSON: {error}.") from error
    except ValidationError as error:
        # Values are left out, since they may hold passwords.
        problems = (
            f"{'.'.join(map(str, each['loc']))}: "
            + _PLAIN_WORDS.get(each["type"], each["msg"].removeprefix("Value error, "))
            for each in error.errors()
        )
        where = f"{config} or the environment" if config else "the environment"
        raise FisherlineError(f"Wrong settings in {where}. {'; '.join(problems)}.") from None
