"""Models, drift and outcomes on the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fisherline.domain.accuracy.report import ENRICHED_ABOVE
from fisherline.domain.drift import FIRST_REFERENCE_CASES
from fisherline.domain.drift_report import Alarm, DeviceDrift
from fisherline.domain.rates import Rate
from fisherline.domain.verdicts import Outcome
from fisherline.ledger.monitoring.comparison import Comparison
from fisherline.ledger.screening.models import Registered
from fisherline.model_file import FLAG, FLAG_SYNTHETIC_2D, Model
from fisherline.pages.accuracy import accuracy_table, false_recall_rate, table_text
from fisherline_services.app.terminal_user import printable
from fisherline_services.cli.output.terminal import moment, print_table
from fisherline_services.results.newer_models import NewerModel

if TYPE_CHECKING:
    from fisherline_workers.calibration import Calibration


def print_models(registered: Sequence[Registered], newer: Sequence[NewerModel]) -> None:
    if not registered:
        print("No model is registered yet. Add one with `fisherline model activate FILE`.")
        return
    rows = (
        (
            each.sha256[:12],
            each.kind,
            each.use or "",
            each.method + (" (simulated)" if each.simulated else ""),
            moment(each.registered_at),
            printable(each.purpose),
        )
        for each in registered
    )
    print_table(("Model", "Kind", "Use", "Method", "Registered", "For"), rows)
    for each in newer:
        print(each.news, each.advice)


def print_comparison(compared: Comparison) -> None:
    name = compared.model[:12]
    if not compared.agreement.of:
        print(f"Model {name} has not yet screened in shadow any case that another model decided.")
        return
    print(f"Model {name} agrees with the verdict given in {_counted(compared.agreement)}.")
    print(
        f"Flagged only live: {compared.flagged_only_live:,}."
        f" Flagged only in shadow: {compared.flagged_only_in_shadow:,}.\n"
    )
    sides = {"Live": compared.live, "Shadow": compared.shadow}
    rows = (
        (_words(outcome), *(_counted(side.outcomes[outcome]) for side in sides.values()))
        for outcome in Outcome
    )
    print_table(("", *sides), rows)
    if compared.live.accuracy.cases:
        figures = {title: side.accuracy for title, side in sides.items()}
        print("\n" + table_text(accuracy_table("On those with a final diagnosis:", "", figures)))
        if compared.auc_gain is not None and compared.auc_gain_interval:
            gain = "{:+.3f} ({:+.3f} to {:+.3f})".format(
                compared.auc_gain, *compared.auc_gain_interval
            )
            print(f"AUC in shadow minus AUC live: {gain}.")
        print(f"For the full report: fisherline outcomes show --model {name}")
    if compared.differences:
        print("\nThe last differences:")
        latest = ((d.case_id, _words(d.live), _words(d.shadow)) for d in compared.differences)
        print_table(("Case", *sides), latest)


def print_drift(devices: Sequence[DeviceDrift], alarms: Sequence[Alarm]) -> None:
    if not devices:
        print("Nothing has been screened by the live models yet.")
    for each in devices:
        print(
            f"{printable(each.device) or 'No device named'} ({each.kind}), model {each.model[:12]}"
        )
        whose = "The site's reference" if each.borrowed else "Reference"
        periods = {"Recent": each.recent, whose: each.reference}
        rows = ((t, f"{p.cases:,}", p.flagged, p.unsuitable) for t, p in periods.items() if p)
        print_table(("", "Cases", "Flagged", "Unsuitable"), rows)
        if each.reference is None:
            print(
                f"Drift is not monitored until there is a reference of {FIRST_REFERENCE_CASES}"
                " cases."
            )
        elif each.scores:
            print(f"Chance that a recent score is above one of the reference: {each.scores}")
        print()
    for alarm in alarms:
        device = printable(alarm.device) or "no device named"
        print(f"Alarm {alarm.id}, {moment(alarm.raised_at)}, {device}: {alarm.meaning}")
    if not alarms:
        print("No alarm is open.")


def print_calibration(old: Model, result: "Calibration", period: str) -> None:
    subjects = {FLAG: "screened cases", FLAG_SYNTHETIC_2D: "studies with synthetic 2D images"}
    header = ("", f"Before: {old.sha256[:12]}", f"After: {result.model.sha256[:12]}")
    for name, change in result.changes.items():
        print(f"Of {change.after.of:,} {subjects[name]} {period}:")
        thresholds = ("Threshold", f"{change.old:.6g}", f"{change.new:.6g}")
        flagged = ("Recall rate", _counted(change.before), _counted(change.after))
        print_table(header, (thresholds, flagged))
        print()
    for name, cases in result.too_few.items():
        print(f"Not calibrated on {cases:,} {subjects[name]}, which keep their threshold.")
    before, after = result.diagnosed or (None, None)
    if before and after:
        print(f"Of {after.cases:,} cases with a diagnosis, {after.positives:,} with cancer:")
        rates = {
            "Sensitivity": (before.sensitivity, after.sensitivity),
            "Recall rate": (before.recall_rate, after.recall_rate),
            "False recall rate": (false_recall_rate(before), false_recall_rate(after)),
            "PPV": (before.positive_predictive_value, after.positive_predictive_value),
        }
        print_table(header, ((name, *map(_counted, pair)) for name, pair in rates.items()))
        print()
        if (lost := before.sensitivity.count - after.sensitivity.count) > 0:
            print(f"Sensitivity falls. Cancers that are no longer flagged: {lost:,}.")
        if after.unscored.count:
            print(f"Cases with no score, which count against the model: {after.unscored.count:,}.")
        if after.positives > ENRICHED_ABOVE * after.cases:
            print(
                "Where cancer is rarer than here, the recall rate is close to the false recall"
                " rate."
            )
        print(
            "The threshold was chosen on these cases, so the figures are optimistic. Check them"
            " on other cases."
        )
    if not (after and after.positives):
        print(
            "None of these cases is known to have cancer, so the sensitivity is not known: fewer"
            " flags can mean more cancers missed. Add diagnoses with `fisherline outcomes import`."
        )
    if result.model.simulated:
        print("The new model screens only simulated inputs.")


def _share(share: Rate) -> str:
    return f"{share.count:,} of {share.of:,}"


def _counted(share: Rate) -> str:
    return f"{_share(share)}, {share}" if share.of else str(share)


def _words(name: str) -> str:
    return name.replace("_", " ").capitalize()
