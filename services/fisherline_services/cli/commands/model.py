"""`fisherline model`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fisherline.domain.cases import Kind
from fisherline_services.cli.groups import group
from fisherline_services.cli.options import (
    DAY_FORMATS,
    Config,
    FirstStudyDate,
    LastStudyDate,
    Results,
    open_results,
    open_site,
    study_dates,
)

DAYS_CALIBRATED_ON = 90

if TYPE_CHECKING:
    from fisherline.site import Site

model = group("model", "Try, choose and calibrate the models that screen.")

_NAME = typer.Argument(
    metavar="MODEL", help="A model's file, a registered one's hash, or `shipped`."
)
Name = Annotated[str, _NAME]
OptionalName = Annotated[str | None, _NAME]
WhichKind = Annotated[Kind | None, typer.Option(help="Needed when both kinds have such a model.")]


@model.command("list")
def list_models(config: Config = None) -> None:
    """List the registered models, and which are in use."""
    from fisherline_services.app import queries
    from fisherline_services.cli.output import model_tables

    model_tables.print_models(*queries.models_and_newer(open_site(config)))


@model.command()
def register(name: Name, config: Config = None) -> None:
    """Test a model and keep it, without using it yet."""
    from fisherline_services.app import rollout

    site = open_site(config, create=True)
    rollout.register(site, chosen := rollout.named(site, name))
    print(f"Model {chosen.sha256[:12]} is registered for {chosen.kind}.")


@model.command()
def activate(name: Name, config: Config = None) -> None:
    """Make a model live, in place of the one with the same use. Cases that need it go ahead.

    A cytology model's use is its input type and its preparation.
    """
    from fisherline_services.app import rollout

    site = open_site(config, create=True)
    replaced = rollout.activate(site, chosen := rollout.named(site, name))
    use = f"{chosen.kind} ({chosen.purpose})" if str(chosen.purpose) else chosen.kind
    print(f"Model {chosen.sha256[:12]} is live for {use} in {site.settings.data_dir}.")
    print(f"It replaces {replaced[:12]}." if replaced else "It replaces no model.")
    if chosen.simulated:
        print("It comes from simulated data, so it will find every real case unsuitable.")
    _follow_change(site, chosen.kind, chosen.sha256)


@model.command()
def rollback(name: OptionalName = None, kind: WhichKind = None, config: Config = None) -> None:
    """Make live again the model that a live one replaced. Verdicts already given stand.

    Name the live MODEL if its kind has several.
    """
    from fisherline_services.app import rollout

    site = open_site(config)
    kind, replaced = rollout.in_use(site, kind, name)
    restored = rollout.roll_back(site, kind, replaced)
    print(f"Model {restored[:12]} is live for {kind} again, in place of {replaced[:12]}.")
    print("Verdicts already given stand. `fisherline model rescreen` replaces them.")
    _follow_change(site, kind, restored)


@model.command()
def retire(name: Name, config: Config = None) -> None:
    """Take a live cytology model out of use, with none in its place. Its verdicts stand."""
    from fisherline_services.app import rollout

    site = open_site(config)
    kind, sha256 = rollout.in_use(site, None, name)
    rollout.retire(site, kind, sha256)
    print(f"Model {sha256[:12]} is no longer live. `fisherline model activate` brings it back.")
    if not rollout.live_models(site, kind):
        print(f"No {kind} model is live now, so its cases wait.")
    _follow_change(site, kind, sha256)


def _follow_change(site: "Site", kind: Kind, changed: str) -> None:
    from fisherline_services.app import rollout

    for sha256, purpose in rollout.live_models(site, kind).items():
        if sha256 != changed:
            print(f"Model {sha256[:12]} stays live for {purpose}.")
    if queued := rollout.queue_fitted(site):
        print(f"Cases that no model fitted, and that are screened now: {queued:,}.")


@model.command()
def shadow(
    name: OptionalName = None,
    stop: Annotated[bool, typer.Option("--stop", help="End the shadow run.")] = False,
    kind: WhichKind = None,
    config: Config = None,
) -> None:
    """Have a model screen each new case too, when workers are free. Nobody is sent its verdicts."""
    if not (stop or name):
        raise typer.BadParameter("give a MODEL or --stop")
    from fisherline_services.app import rollout

    site = open_site(config)
    if name and not stop:
        live = rollout.shadow(site, chosen := rollout.named(site, name))
        print(
            f"Model {chosen.sha256[:12]} runs in shadow of {live[:12]}."
            " `fisherline model compare` follows it."
        )
    else:
        _, sha256 = rollout.in_use(site, kind, name, shadow=True)
        rollout.stop_shadow(site, sha256)
        print(f"Model {sha256[:12]} no longer runs in shadow.")


@model.command()
def compare(name: OptionalName = None, kind: WhichKind = None, config: Config = None) -> None:
    """Compare each model in shadow, or one that was, with the verdicts that were given."""
    from fisherline_services.app import queries, rollout
    from fisherline_services.cli.output import model_tables

    site = open_site(config)
    if name:
        chosen = [rollout.named(site, name).sha256]
    else:
        chosen = [sha256 for _, sha256 in rollout.all_in_use(site, kind, shadow=True)]
    for sha256 in chosen:
        model_tables.print_comparison(queries.shadow_comparison(site, sha256))


@model.command()
def rescreen(
    first: Annotated[
        datetime, typer.Option("--from", formats=DAY_FORMATS, metavar="DAY", help="As 2026-03-01.")
    ],
    until: Annotated[
        datetime, typer.Option(formats=DAY_FORMATS, metavar="DAY", help="The last day.")
    ],
    name: OptionalName = None,
    kind: WhichKind = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="With the model in shadow, changing no verdict.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    config: Config = None,
) -> None:
    """Screen again the cases received on a range of days, behind all other work.

    Each gets the live model that fits it, or with MODEL only that one's cases are screened.
    The new verdicts supersede the old ones, and destinations get amended reports.
    """
    if not 1970 <= first.year <= until.year < 9999 or until < first:
        raise typer.BadParameter("must be --from or a later day", param_hint="--until")
    from fisherline_services.app import rollout

    site = open_site(config)
    selected = {}
    for its_kind, sha256 in rollout.all_in_use(site, kind, name, shadow=shadow):
        found = rollout.select(site, its_kind, sha256, first.date(), until.date(), shadow)
        selected[its_kind, sha256] = found.case_ids
        print(
            f"Cases for model {sha256[:12]}: {len(found.case_ids):,}. Already screened by it:"
            f" {found.already_done:,}. Past their retention period: {found.expired:,}."
        )
    if any(selected.values()) and not (yes or shadow):
        typer.confirm("Supersede their verdicts, and send amended reports?", abort=True)
    queued = sum(rollout.queue(site, *each, its, shadow) for each, its in selected.items())
    print(f"Queued: {queued:,}.")


def _share(text: str) -> float:
    share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    if not 0 < share <= 1:
        raise typer.BadParameter("must lie between 0 and 1, as in 0.05 or 5%")
    return share


@model.command()
def calibrate(
    name: OptionalName = None,
    recall_rate: Annotated[
        float | None,
        typer.Option(
            "--recall-rate",
            "--flag-rate",
            parser=_share,
            metavar="RATE",
            help="The share of cases to flag, as 0.05 or 5%.",
        ),
    ] = None,
    sensitivity: Annotated[
        float | None,
        typer.Option(parser=_share, metavar="RATE", help="The share of cancers to flag, at least."),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(parser=_share, metavar="SCORE", help="The score from which to flag."),
    ] = None,
    kind: WhichKind = None,
    first: FirstStudyDate = None,
    last: LastStudyDate = None,
    days: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=3660,
            help="Only cases received in so many days.",
            show_default=f"{DAYS_CALIBRATED_ON}, unless study dates or --results are given",
        ),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="FILE", dir_okay=False, help="The model file to write.")
    ] = Path("calibrated.model"),
    results: Results = None,
    config: Config = None,
) -> None:
    """Write a copy of the live model, or of MODEL, with another threshold for flagging.

    Give one of --recall-rate, --sensitivity and --threshold. It shows both rates, old and new.

    Synthetic 2D images get a threshold of their own, without which they give no not_flagged.
    """
    wanted = {"flag_rate": recall_rate, "sensitivity": sensitivity, "threshold": threshold}
    given = [(what, value) for what, value in wanted.items() if value is not None]
    if len(given) != 1:
        raise typer.BadParameter("give exactly one of --recall-rate, --sensitivity and --threshold")
    if recall_rate == 1:
        raise typer.BadParameter("must be below 100%", param_hint="--recall-rate")
    from fisherline.ledger.monitoring.performance import Selection
    from fisherline_services.app import rollout
    from fisherline_services.cli.output import model_tables
    from fisherline_workers.calibration import Target

    dates = study_dates(first, last)
    needs_no_cases = bool(name and threshold and not results)
    site, one_off = open_results(config, results, may_be_absent=needs_no_cases)
    if name:
        old = rollout.named(site, name)
    else:
        old = rollout.screening_with(site, kind, one_off, of_results=bool(results))
    days = days or (None if any(dates) or results else DAYS_CALIBRATED_ON)
    selection = Selection(*dates, one_off, site.ledger.clock() - days * 86_400 if days else None)
    cases = rollout.scored_by(site, old, selection) if site.ledger.exists() else []
    result = rollout.calibrated(old, cases, Target(*given[0]), out)
    period = ["with those study dates"] * any(dates) + [f"of the last {days} days"] * bool(days)
    model_tables.print_calibration(old, result, " and ".join(period) or "in these results")
    print(f"Wrote {out}. Try it with `fisherline model shadow`, or activate it.")
