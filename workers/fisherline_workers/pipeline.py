"""What both pipelines implement, and the one way to screen a case with a model."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Protocol

from fisherline.blobs.hashes import sha256_of
from fisherline.domain.cases import Input, Kind
from fisherline.domain.kinds import KINDS
from fisherline.domain.protocols import FOUR_VIEW
from fisherline.domain.reasons import Code, Reason
from fisherline.domain.verdicts import RULES, Detail, Outcome, Screening
from fisherline.importing import importing
from fisherline.model_file import SHIPPED, Model

SHIPPED_MODELS = {
    kind: Path(__file__).parent / kind / "default.model" for kind in Kind if KINDS[kind].ships_model
}
SHIPPED_MAMMOGRAPHY_MODEL = SHIPPED_MODELS[Kind.MAMMOGRAPHY]


def model_path(name: str | Path) -> Path:
    """The file that a user means. `shipped` is the model that ships, unless it names a file."""
    path = Path(name)
    return SHIPPED_MAMMOGRAPHY_MODEL if str(name) == SHIPPED and not path.is_file() else path


@cache
def shipped_hashes() -> dict[Kind, str]:
    """The files are large, so a process reads them at most once."""
    return {kind: sha256_of(path) for kind, path in SHIPPED_MODELS.items()}


def screener_module(kind: Kind) -> str:
    """Imported by kind, so that a cytology worker never pays for loading the mass detector."""
    return f"{__package__}.{kind}.screener"


class Screener(Protocol):
    """A loaded model. Each pipeline's `screener` module has `load(model) -> Screener`."""

    def screen(self, inputs: Sequence[Input], protocol: str = FOUR_VIEW) -> Screening:
        """Measure and decide one case. Pure: the same arguments give the same result.

        Only mammography has a `protocol`.
        A bad input becomes a reason, never an exception, and reasons hold no file paths.
        """


class Pipeline:
    """A model ready to screen. Loading runs the model's self-test."""

    def __init__(self, model: Model) -> None:
        # Not the model itself, which holds its weights twice over.
        self._simulated = model.simulated
        self._stamp = Detail(
            rules=RULES[model.kind], looks_for=list(model.looks_for), limits=model.limits
        )
        with importing(for_good=False):
            self._screener: Screener = import_module(screener_module(model.kind)).load(model)

    def screen(self, inputs: Sequence[Input], protocol: str = FOUR_VIEW) -> Screening:
        screening = self._screen(inputs, protocol)
        return replace(screening, detail={**screening.detail, **self._stamp})

    def _screen(self, inputs: Sequence[Input], protocol: str) -> Screening:
        if self._simulated and not all(each.simulated for each in inputs):
            reason = Reason(
                Code.MODEL_SIMULATED,
                "The model was trained on simulated data and screens only simulated inputs.",
                "Train one on real cases.",
            )
            return Screening(Outcome.UNSUITABLE, None, (reason,))
        return self._screener.screen(sorted(inputs, key=lambda each: each.id), protocol)


def picture_name(jpeg: bytes) -> str:
    """How a verdict refers to a picture: by its SHA-256, which is also its name as a blob."""
    return hashlib.sha256(jpeg).hexdigest()
