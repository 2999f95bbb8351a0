"""Patients whose every detail can be searched for, and a search of all that a site stores."""

from dataclasses import dataclass, replace

import pydicom
from sqlalchemy import select

from fisherline.domain.cases import Patient
from fisherline.domain.verdicts import Outcome, Screening
from fisherline.formats.dicom import read_submission
from fisherline.ledger.access.audit import Actor
from fisherline.ledger.erasure.people import Wanted
from fisherline.ledger.schema import metadata
from fisherline.ledger.screening import runs
from fisherline.ledger.screening.verdicts import Result
from fisherline.upkeep import erasure
from tests.support.pushing import small_study
from tests.support.sites import claim, waiting_runs

ZELDA = Patient("ZQ7741903", "HOSP", "Quixotry^Zeldamaria", "19430721", "F")
OLGA = Patient("OK5520188", "HOSP", "Okonkwright^Olgalina", "19510203", "F")


@dataclass
class Exam:
    """A tiny DICOM study."""

    patient: Patient
    paths: list

    @classmethod
    def of(cls, patient, folder, seed=1):
        return cls(patient, small_study(folder / f"study-{seed}", seed, patient=patient).paths)

    @property
    def views(self):
        return [replace(read_submission(path), source=path.name) for path in self.paths]

    @property
    def key(self):
        return self.views[0].key

    @property
    def words(self):
        """All that names the patient or the exam."""
        headers = [pydicom.dcmread(path) for path in self.paths]
        tags = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "AccessionNumber")
        uids = {str(each[tag].value) for each in headers for tag in tags}
        return uids | {path.name for path in self.paths} | words_of(self.patient)


def words_of(patient):
    return {patient.id, patient.birth_date, *patient.name.split("^")}


def decide_with_pictures(site):
    """Play the worker, with a picture of each image that has the image's id in its bytes."""
    for lease in [claim(site, ids) for ids in waiting_runs(site)]:
        results = {}
        for run in lease.runs:
            images = [
                {"id": name, "screened": True, "reason": None, "findings": []}
                | {"width": 48, "height": 64, "mm_x": 1, "mm_y": 1}
                | {"picture": site.blobs.put(f"A picture of {name}".encode())}
                for name in (each.input.id for each in run.entries if each.input.format != "cells")
            ]
            detail = {"images": images, "looks_for": [], "limits": ""}
            results[run.id] = Result(Screening(Outcome.NOT_FLAGGED, 0.1, (), detail))
        with site.ledger.write() as tx:
            runs.commit(tx, lease, results)


def erase(site, patient_id, **details):
    account = erasure.erase(site, Wanted(patient_id, **details), Actor("test"))
    assert erasure.finish(site)
    return account


def rows(site):
    with site.ledger.read() as tx:
        return {name: tx.execute(select(table)).all() for name, table in metadata.tables.items()}


def found_in(folder, words):
    """(word, file) for the words that are in the bytes or the name of a file, in any capitals."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {
        (word, str(path.relative_to(folder)))
        for path in files
        for content in [(bytes(path.relative_to(folder)) + path.read_bytes()).lower()]
        for word in words
        if (word.encode() if isinstance(word, str) else word).lower() in content
    }


def traces(site, words):
    """(word, table or file) wherever the site has one of the words."""
    in_tables = {
        (word, name)
        for name, text in ((name, repr(its).lower()) for name, its in rows(site).items())
        for word in words
        if isinstance(word, str) and word.lower() in text
    }
    site.ledger.close()  # reading a file that SQLite has open would drop its locks
    return in_tables | found_in(site.settings.data_dir, words)
