"""What erasure does about each table and each column of text. A test fails until all are here."""

from enum import Enum, auto

from fisherline.ledger.schema import metadata


class Treatment(Enum):
    DELETED = auto()  # with its row, in `removal`
    SCRUBBED = auto()  # the row may stay, and `mentions` or `shared_cases` takes the patient out
    BLANKED = auto()  # wherever it quotes one of the patient's numbers; being listed here does it
    KEPT = auto()  # it never holds a patient's data, or only a hash


DELETED, SCRUBBED, BLANKED, KEPT = Treatment

# The rows of a table that has a column `case_id` go with their case, without further code.
TREATMENTS: dict[str, dict[Treatment, str]] = {
    "audit": {SCRUBBED: "detail", KEPT: "actor address action case_ids"},
    "awaited_names": {DELETED: "name"},
    "batch_schedule": {},
    "batch_studies": {DELETED: "study_uid accession retrieval cause"},
    "batches": {BLANKED: "fetching trouble doubt", KEPT: "stage"},
    "case_names": {DELETED: "name"},
    "cases": {
        DELETED: "kind key state one_off patient_id patient_issuer patient_name patient_birth_date"
        " patient_sex study_date device density age site protocol outcome",
        SCRUBBED: "accession hold_reason",
    },
    "choices": {KEPT: "destination choice"},
    "column_sets": {KEPT: "name columns"},
    "corrected_cases": {DELETED: "change"},
    "corrections": {DELETED: "request version_before facts_after summary"},
    "current_readings": {DELETED: "reader"},
    "deliveries": {
        DELETED: "destination form occasion state report_id supersedes",
        SCRUBBED: "last_error",
    },
    "delivery_parts": {DELETED: "content"},
    "deployments": {KEPT: "kind live previous shadow"},
    "destinations": {BLANKED: "last_error", KEPT: "name courier"},
    "device_watches": {KEPT: "device model kind watch"},
    "diagnoses": {DELETED: "label study_date device density site"},
    "discards": {DELETED: "blob"},
    "drift_alarms": {KEPT: "kind device model signal"},
    "drift_mark": {},
    "duties": {KEPT: "name token"},
    "erased_hashes": {KEPT: "sha256"},
    "erasing": {},
    "events": {SCRUBBED: "what"},
    "hl7_messages": {KEPT: "sha256"},
    "ignored_objects": {KEPT: "uid"},
    "image_headers": {DELETED: "sha256 content"},
    "incoming_results": {DELETED: "source stated fate remark"},
    "inputs": {
        SCRUBBED: "name stated sha256 blob file_uri xxh3 patient source",
        DELETED: "format standing feed",
    },
    "listed_images": {DELETED: "study_uid uid series_uid", SCRUBBED: "patient_id"},
    "merges": {DELETED: "old_id old_issuer patient_id patient"},
    "models": {KEPT: "sha256 kind method purpose"},
    "order_names": {DELETED: "name"},
    "order_ties": {DELETED: "tie"},
    "orders": {DELETED: "state placer_number filler_number patient_id stated"},
    "patient_details": {DELETED: "patient_id former corrected"},
    "pictures": {DELETED: "blob"},
    "readings": {DELETED: "reader reader_name category"},
    "refusals": {SCRUBBED: "source cause", KEPT: "feed reason_code"},
    "refusals_seen": {},
    "rejected_images": {DELETED: "uid study_uid title patient_id patient"},
    "routes": {KEPT: "destination kind form"},
    "runs": {DELETED: "kind model state token worker"},
    "search_terms": {DELETED: "term"},
    "sessions": {KEPT: "sha256 name person roles"},
    "silence": {},
    "silent_cases": {DELETED: ""},
    "site_watches": {KEPT: "model watch"},
    "tallies": {KEPT: "name labels"},
    "task_signs": {KEPT: "process task service", BLANKED: "trouble"},
    "tokens": {KEPT: "name role sha256"},
    "unfinished_erasures": {KEPT: "table_blobs"},
    "unretrieved_diagnoses": {DELETED: "study_uid label study_date device density site"},
    "upkeep": {KEPT: "identity"},
    "verdicts": {SCRUBBED: "reasons detail", DELETED: "model outcome scores"},
    "watched_files": {SCRUBBED: "name read_with", KEPT: "folder name_sha256 version"},
    "workers": {BLANKED: "trouble", KEPT: "name kinds"},
}

FREE_TEXT = [
    metadata.tables[table].c[name]
    for table, treatments in TREATMENTS.items()
    for name in treatments.get(BLANKED, "").split()
]
TABLES_WITH_PATIENT_DATA = [
    metadata.tables[table] for table, each in TREATMENTS.items() if each.keys() - {KEPT}
]
