"""Accounts for the files and cases of `screen` that its verdicts do not show."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from fisherline.batching import batched
from fisherline.domain.cases import Repeated
from fisherline.domain.lifecycle import State
from fisherline.ledger.screening import one_off
from fisherline.ledger.screening.one_off import Outdated, Status
from fisherline.pages.rendering import some_names
from fisherline.site import Site
from fisherline_services.app.screen_folder import ScreenFolder, real_path
from fisherline_services.ingest.named_paths import NamedPaths
from fisherline_services.results.presentation import OUTCOME_NAMES
from fisherline_services.results.screen_problems import Fate, Problem

CASES_A_READ = 2000

_TRAIN = (
    "No cytology model is active. Train one on your own diagnosed specimens with"
    " `fisherline train cytology TABLE_OR_MANIFEST --positive LABEL --out cytology.model`,"
    " then run this again with `--model cytology.model`."
)


def problems_of(
    site: Site,
    feed: NamedPaths,
    folder: ScreenFolder,
    case_ids: Sequence[int],
    verdicts_before: int,
) -> list[Problem]:
    """Of this run and of earlier ones. `verdicts_before` is the last verdict before this run."""
    statuses: list[Status] = []
    files: dict[int, dict[str, str]] = {}
    problems: list[Problem] = []
    for batch in batched(case_ids, CASES_A_READ):
        with site.ledger.read() as tx:
            statuses += one_off.statuses(tx, batch)
            files |= one_off.files_in_use(tx, batch)
            problems += (
                _replaced(each, files[each.case_id].values(), verdicts_before)
                for each in one_off.outdated(tx, batch)
            )
    in_cases = set(map(real_path, {each for its in files.values() for each in its.values()}))
    keys = {each.id: each.key for each in statuses}
    of_files = [*_refused(feed, keys), *_duplicates(feed, files, keys), *_skipped(feed)]
    read = set(map(real_path, {*feed.sources, *(each.source for each in of_files)}))
    problems += (
        each
        for each in folder.with_earlier(of_files, read)
        if each.fate is not Fate.SKIPPED or real_path(each.source) not in in_cases
    )
    return [*_undecided(site, statuses, files, feed), *_reused(statuses, feed), *problems]


def _refused(feed: NamedPaths, keys: dict[int, str]) -> Iterator[Problem]:
    for each in feed.refused:
        if each.case_id:
            cause = f"{each.cause} It counts against case {keys[each.case_id]}."
            yield Problem(each.source, cause, Fate.DAMAGED)
        else:
            yield Problem(each.source, each.cause or "", Fate.REFUSED)


def _skipped(feed: NamedPaths) -> Iterator[Problem]:
    for each in feed.skipped:
        fate = Fate.DUPLICATE if isinstance(each, Repeated) else Fate.SKIPPED
        yield Problem(each.source, each.cause, fate)


def _duplicates(
    feed: NamedPaths, files: dict[int, dict[str, str]], keys: dict[int, str]
) -> Iterator[Problem]:
    """The files whose content their case has from another file."""
    repeats: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for case_id, inputs in feed.cases.items():
        in_use = set(files[case_id].values())
        for input_id, source in inputs:
            kept = files[case_id].get(input_id)
            if kept and source not in in_use:
                repeats[source, kept].append(keys[case_id])
    for (source, kept), its_keys in repeats.items():
        if real_path(source) != real_path(kept):
            cause = f"It repeats {kept}, and counts once in case {some_names(its_keys)}."
            yield Problem(source, cause, Fate.DUPLICATE)


def _undecided(
    site: Site, statuses: Sequence[Status], files: dict[int, dict[str, str]], feed: NamedPaths
) -> Iterator[Problem]:
    waiting: defaultdict[bool, list[str]] = defaultdict(list)
    with site.ledger.read() as tx:
        held = one_off.descriptions(tx, [each.id for each in statuses if each.state == State.HELD])
    for each in statuses:
        is_earlier = each.id not in feed.cases
        if each.id in held:
            data_dir = shlex.quote(str(site.settings.data_dir))
            cause = (
                f"Held, and not screened. {each.hold_reason} Its files are"
                f" {some_names(files[each.id].values())}. Choose with"
                f" `FISHERLINE_DATA_DIR={data_dir}"
                f" fisherline case resolve {each.id} --keep first` (or `latest`, `both` or"
                " `separate`), and run this again."
            )
            yield Problem(f"Case {each.key}", cause, Fate.HELD, is_earlier, held[each.id])
        elif each.state == State.WITHDRAWN and not is_earlier:
            yield Problem(f"Case {each.key}", "Not screened: it was withdrawn.", Fate.WAITING)
        elif each.state in (State.COLLECTING, State.SCREENING):
            waiting[is_earlier].append(each.key)
    for is_earlier, keys in waiting.items():
        cause = "Name their files to have them screened." if is_earlier else _TRAIN
        what = f"Cases waiting ({len(keys):,}): {some_names(keys)}"
        yield Problem(what, cause, Fate.WAITING, is_earlier)


def _reused(statuses: Sequence[Status], feed: NamedPaths) -> Iterator[Problem]:
    in_use = [each for each in statuses if each.state != State.WITHDRAWN]
    named = {(each.kind, each.key) for each in in_use if each.id in feed.cases}
    for (kind, key), count in Counter((each.kind, each.key) for each in in_use).items():
        if count > 1:
            cause = f"{count} cases have this id. Each keeps its own verdict."
            yield Problem(f"Case {key}", cause, Fate.REUSED, (kind, key) not in named)


def _replaced(old: Outdated, now: Collection[str], verdicts_before: int) -> Problem:
    score = "" if old.score is None else f", score {old.score:.2f}"
    cause = (
        f"Its earlier verdict ({OUTCOME_NAMES[old.outcome]}{score}) from {some_names(old.sources)}"
    )
    if not old.replaced_sources:
        cause += " is left out while the case is held."
    elif set(map(real_path, old.replaced_sources)) <= set(map(real_path, now)):
        cause += " is replaced. The same file has changed, which counts as a correction."
    elif set(now) < set(old.sources):
        cause += f" is replaced by one without {some_names(old.replaced_sources)}."
    else:
        cause += (
            f" is replaced by one from {some_names(now)}, which has the same id. If that is another"
            " specimen or study, screen each into an --out of its own."
        )
    is_earlier = old.superseded_by is not None and old.superseded_by <= verdicts_before
    return Problem(f"Case {old.key}", cause, Fate.REPLACED, is_earlier)
