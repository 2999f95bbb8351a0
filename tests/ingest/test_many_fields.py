"""A new field is compared with few of its specimen's inputs, and fares as if with them all."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from fisherline.domain.cases import Format, Input, Kind, Patient, Submission
from fisherline.ledger.screening import arrivals, like_fields
from fisherline.ledger.screening import inputs as case_inputs
from tests.support.micrographs import dicom_field
from tests.support.pushing import input_rows
from tests.support.sites import correct, new_site, receive
from tests.support.uploading import png

PATIENTS = [Patient(), *5 * [Patient("P1")], Patient("P1", birth_date="19500101"), Patient("P2")]


def field(folder, name, content, patient=Patient(), study=None):
    """DICOM if it has a study. Its bytes then follow its name too, and its pixels do not."""
    path = folder / f"{content}/{study}/{name}"
    path.parent.mkdir(parents=True, exist_ok=True)
    if study:
        dicom_field(path, np.full((4, 4), content, np.uint8))
    else:
        path.write_bytes(png(content))
    given = Input(name, Format.DICOM if study else Format.IMAGE, path, study=study)
    return Submission(Kind.CYTOLOGY, "S1", given, name, patient)


def history(site, folder, seed):
    """Fields come again under other names, patients and contents, and operators step in."""
    choose, receipts = random.Random(seed), []
    for _ in range(60):
        name, content = f"f{choose.randrange(60)}", choose.randrange(60)
        study = choose.choice([None, "1.2", "1.2", "1.3"])
        (receipt,) = receive(site, field(folder, name, content, choose.choice(PATIENTS), study))
        receipts.append(receipt)
        if receipt.disposition == "held":
            correct(site, receipt.case_id, "resolve", choose.choice(["first", "latest"]))
        if choose.random() < 0.03:
            site.ledger.clock.advance(86_400 * (site.settings.ingest.close_after_days + 1))
    rows = input_rows(site)
    number = sorted({row.case_id for row in rows}).index  # PostgreSQL leaves gaps between ids
    return (
        [replace(each, case_id=number(each.case_id)) for each in receipts],
        [(number(row.case_id), row.name, row.standing) for row in rows],
    )


@pytest.mark.parametrize("seed", range(3))
def test_each_field_fares_as_if_it_were_compared_with_all(any_site, tmp_path, monkeypatch, seed):
    receipts, rows = history(any_site, tmp_path, seed)
    monkeypatch.setattr(like_fields, "suffice_for", lambda _: False)
    assert history(new_site(tmp_path / "plain"), tmp_path, seed) == (receipts, rows)
    assert Counter(each.disposition for each in receipts).keys() >= {"added", "duplicate", "held"}


def test_a_late_field_reads_one_other_and_still_meets_the_limit(any_site, tmp_path, monkeypatch):
    receive(any_site, *(field(tmp_path, f"f{n}", n) for n in range(30)))
    read, entry_of = [], case_inputs._entry
    monkeypatch.setattr(case_inputs, "_entry", lambda row: read.append(row) or entry_of(row))
    monkeypatch.setattr(arrivals, "MAX_INPUTS_A_CASE", 31)

    fates = [receive(any_site, field(tmp_path, f"f{n}", n))[0].disposition for n in (30, 31)]

    assert fates == ["added", "refused"] and len(read) == 2
