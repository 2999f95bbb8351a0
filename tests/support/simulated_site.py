"""Years of nights at a simulated site, as drift sees them."""

from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

from fisherline.domain.drift import Case, Watch

_quantile = NormalDist().inv_cdf
_CENTRE, _SPREAD = -1.0, 1.4  # of the log odds of a score


@dataclass(frozen=True)
class Device:
    studies_a_night: int
    flag_rate: float
    unsuitable_rate: float


SITE = (
    Device(90, 0.10, 0.01),
    Device(70, 0.08, 0.02),
    Device(60, 0.12, 0.005),
    Device(40, 0.10, 0.03),
    Device(15, 0.07, 0.0),
)
"""About 100,000 studies a year, on devices that differ from each other."""

_THRESHOLD = _quantile(0.9)


def results(random, count, flag_rate, unsuitable_rate=0.01, *, nightly=0.0, extra_flags=0.0):
    """(outcome, score) pairs. `flag_rate` shifts every score; `extra_flags` moves only some."""
    values = random.normal(_THRESHOLD + _quantile(flag_rate) + nightly, 1, count)
    for index in np.flatnonzero(random.random(count) < extra_flags):
        values[index] = _quantile(random.uniform(0.9, 0.9999))
    scores = (1 / (1 + np.exp(-_CENTRE - _SPREAD * values))).round(3).tolist()
    outcomes = np.where(values >= _THRESHOLD, "flagged", "not_flagged").tolist()
    unsuitable = (random.random(count) < unsuitable_rate).tolist()
    return [
        ("unsuitable", None) if bad else (outcome, score)
        for outcome, score, bad in zip(outcomes, scores, unsuitable, strict=True)
    ]


_case = cache(Case.of)


def false_alarms(seed, nightly_sd=0.0):
    """The alarms in a new site's first year, in which nothing changes. Each is acknowledged.

    The case mix moves each night's scores by about `nightly_sd` of their spread.
    """
    random = np.random.default_rng(seed)
    site, watches, alarms = Watch(), [Watch() for _ in SITE], []
    for _ in range(365):
        for index, device in enumerate(SITE):
            count, nightly = random.poisson(device.studies_a_night), random.normal(0, nightly_sd)
            night = results(
                random, count, device.flag_rate, device.unsuitable_rate, nightly=nightly
            )
            for each in night:
                alarms += watches[index].add(_case(*each), site)
            if watches[index].raised:
                watches[index] = watches[index].restarted(new_normal=False)
    return alarms


def studies_to_alarm(seed, *, history=5000, upgraded=False, **change):
    """How many studies after a change from 10% flagged the first alarm comes, and its signal.

    An `upgraded` device comes back under a new name, with no history of its own.
    """
    random = np.random.default_rng(seed)
    site, watch = Watch(), Watch()
    for each in results(random, history, 0.1):
        if watch.add(_case(*each), site):
            watch = watch.restarted(new_normal=False)
    if upgraded:
        watch = Watch(borrows=True)
    for number, each in enumerate(results(random, 3000, **change), 1):
        if raised := watch.add(_case(*each), site):
            return number, raised[0]
    return float("inf"), None
