"""How soon drift is reported, and how often falsely."""

import statistics
from collections.abc import Iterator

from tests.benchmarks.figure import Figure
from tests.support.simulated_site import false_alarms, studies_to_alarm

CHANGES = {
    "flag rate 10% to 20%, all scores shift": {"flag_rate": 0.2},
    "the same, after only 1,000 studies": {"flag_rate": 0.2, "history": 1000},
    "the same, under a new software version": {"flag_rate": 0.2, "upgraded": True},
    "flag rate 10% to 20%, no other score moves": {"flag_rate": 0.1, "extra_flags": 1 / 9},
    "flag rate 10% to 30%": {"flag_rate": 0.3},
    "unsuitable rate 1% to 5%": {"flag_rate": 0.1, "unsuitable_rate": 0.05},
}
SEEDS_A_CHANGE = 200
YEARS = {0.0: 100, 0.1: 40}  # by the nightly swing of the case mix, in standard deviations


def figures() -> Iterator[Figure]:
    for name, change in CHANGES.items():
        studies = [studies_to_alarm(seed, **change)[0] for seed in range(SEEDS_A_CHANGE)]
        in_time = 100 * statistics.fmean(each <= 300 for each in studies)
        yield Figure(f"Drift reported within 300 studies: {name}", in_time, "%")
        yield Figure(f"Drift, median delay: {name}", statistics.median(studies), "studies")
    for swing, years in YEARS.items():
        alarms = [len(false_alarms(seed, swing)) for seed in range(years)]
        site = f"case mix swings by {swing} SD a night"
        yield Figure(f"False drift alarms: {site}", statistics.fmean(alarms), "a year")
        quiet = 100 * statistics.fmean(each <= 1 for each in alarms)
        yield Figure(f"Years with at most one false alarm: {site}", quiet, "%")
