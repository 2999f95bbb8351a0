"""Run the networks of the mass detector, and know which of them never saw a given image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice
from typing import Any

import cv2
import numpy as np
import onnxruntime
from numpy.typing import NDArray

from fisherline.model_file import Model, pack_array
from fisherline_workers.mammography.breast import Breast, Floats
from fisherline_workers.mammography.detectors.second_look import cut, standardise
from fisherline_workers.threads import map_on_cores

STRIDE = 8  # fine pixels to a cell of the output
TRAITS = ("malignant", "spiculated", "circumscribed", "irregular", "assessment")
TYPICAL_RADIUS_MM = 8.0
"""A cell's outputs are the logit of a mass, log(radius / typical), and the logit of each trait."""

FLIPS = ((), (2,), (3,), (2, 3))  # the axes to reverse
PLAINLY_NO_MASS = -1.5  # below this logit from one second look, the other is not asked
SAME_IMAGE_BITS = 48  # of 256; fingerprints of different images are about 128 apart
SEEN_BY_ALL = 255  # in `left_out_by`: every member learnt from the image
_PREFIXES = ("network-", "second-look-")  # of the graphs' names in a model


@dataclass(frozen=True, eq=False)
class Networks:
    """Members that each left out some patients, with a fingerprint of each training image.

    A member is a heat-map network and a second look. Models of format 1 have no second looks.
    """

    heat_maps: Sequence[bytes]  # ONNX, as are the next
    second_looks: Sequence[bytes]
    fingerprints: NDArray[np.uint8]  # (images, 32)
    left_out_by: NDArray[np.uint8]  # (images,): the member that never saw the image's patient

    @classmethod
    def from_model(cls, model: Model) -> "Networks":
        heat_maps, second_looks = (
            [model.parts[name] for name in sorted(model.parts) if name.startswith(prefix)]
            for prefix in _PREFIXES
        )
        prints, strangers = model.array("fingerprints.npy"), model.array("left_out_by.npy")
        return cls(heat_maps, second_looks, prints, strangers)

    def parts(self) -> Mapping[str, bytes]:
        graphs = {
            f"{prefix}{index:02}.onnx": graph
            for prefix, each in zip(_PREFIXES, (self.heat_maps, self.second_looks), strict=True)
            for index, graph in enumerate(each)
        }
        return {
            **graphs,
            "fingerprints.npy": pack_array(self.fingerprints),
            "left_out_by.npy": pack_array(self.left_out_by),
        }

    def stranger_to(self, breast: Breast) -> int | None:
        """The one member that never saw this training image, or None if it is no such image."""
        bits = np.bitwise_count(self.fingerprints ^ fingerprint(breast)).sum(axis=1)
        near = bits.min(initial=SAME_IMAGE_BITS + 1) <= SAME_IMAGE_BITS
        return int(self.left_out_by[bits.argmin()]) if near else None

    def maps(self, breast: Breast, only: int | None = None) -> Floats:
        """(outputs, rows, columns): the mean of the members, or of `only` one, over all flips."""
        sessions = self._heat_maps if only is None else [self._heat_maps[only]]
        inputs = {"detail": breast.detail[None, None], "context": breast.context[None]}
        maps = []
        for session, axes in _turns(sessions, max(len(sessions), len(FLIPS))):
            flipped = {name: np.ascontiguousarray(np.flip(x, axes)) for name, x in inputs.items()}
            maps.append(np.flip(session.run(None, flipped)[0], axes)[0])
        return np.asarray(np.mean(maps, axis=0))

    def look(self, tissue: Floats, places: Floats, only: int | None = None) -> Floats:
        """(places, 1 + TRAITS): the logits of a mass and of its traits, as a mean like `maps`."""
        sessions = self._second_looks if only is None else [self._second_looks[only]]
        turns = _turns(sessions, len(self.second_looks))

        def look_at(centre: Floats) -> Any:
            square, answers = standardise(cut(tissue, centre))[None], []
            for session, axes in turns:
                flipped = np.ascontiguousarray(np.flip(square, axes))
                answers.append(session.run(None, {"squares": flipped})[0][0])
                if answers[0][0] < PLAINLY_NO_MASS:
                    break
            return np.mean(answers, axis=0)

        logits = map_on_cores(look_at, list(places[:, :2]))
        return np.array(logits, float).reshape(len(places), 1 + len(TRAITS))

    @cached_property
    def _heat_maps(self) -> list[Any]:
        return map_on_cores(_session, self.heat_maps)

    @cached_property
    def _second_looks(self) -> list[Any]:
        return map_on_cores(_session, self.second_looks)


def _turns(sessions: Sequence[Any], count: int) -> list[tuple[Any, tuple[int, ...]]]:
    """So many runs, each of the next session under the next flip."""
    return list(islice(zip(cycle(sessions), cycle(FLIPS)), count))


def _session(graph: bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # Each breast has another size, so memory planned or kept for one would only pile up.
    options.enable_mem_pattern = options.enable_cpu_mem_arena = False
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def fingerprint(breast: Breast) -> NDArray[np.uint8]:
    """256 signs of the tissue's cosine transform. They survive re-encoding and mirroring."""
    left, top, width, height = cv2.boundingRect((breast.detail != 0).astype(np.uint8))
    tissue = breast.detail[top : top + height, left : left + width]
    spectrum = cv2.dct(cv2.resize(tissue, (64, 64), interpolation=cv2.INTER_AREA))
    return np.packbits(spectrum[3:19, 3:19] > 0)
