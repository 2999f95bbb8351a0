"""A ledger with a long history, written in a few SQL statements."""

from datetime import UTC, datetime

from sqlalchemy import text

from fisherline.domain.cases import Kind
from fisherline.ledger.screening import models
from tests.support.dashboard import LAB, open_route, with_models

CASES_A_DAY = 1000

# Case n is the nth latest, so that a long history ends just as a short one does.
_CASES = """
INSERT INTO cases (id, kind, key, state, revision, patient_id, patient_name, accession, device,
                   received_at, collecting_since, verdict_id, outcome, score, decided_at)
WITH RECURSIVE ids(id) AS (
  SELECT CAST(1 AS BIGINT) UNION ALL SELECT id + 1 FROM ids WHERE id < :count),
drawn AS (
  SELECT id, :count - id AS n, ((:count - id) * 7919 % 10007) / 10007.0 AS luck,
         :now - (:count - id) * :apart AS at FROM ids)
SELECT id, CASE WHEN n % 4 = 0 THEN 'cytology' ELSE 'mammography' END, 'K' || (10000000 + n),
       'decided', 1, 'P' || (10000000 + n), 'Family' || (10000000 + n) || '^Given',
       'A' || (10000000 + n), 'Unit ' || (n % 5), at, at, id,
       CASE WHEN n IN (7, 77) THEN 'failed' WHEN luck < 0.01 THEN 'unsuitable'
            WHEN luck > 0.9 THEN 'flagged' ELSE 'not_flagged' END,
       CASE WHEN n NOT IN (7, 77) AND luck >= 0.01 THEN luck END, at
FROM drawn
"""
_TERMS = """
INSERT INTO search_terms (case_id, term)
SELECT id, replace(form, '#', substr(key, 2)) FROM cases CROSS JOIN (
  SELECT 'a#' AS form UNION ALL SELECT 'family#given' UNION ALL SELECT 'givenfamily#'
  UNION ALL SELECT 'k#' UNION ALL SELECT 'p#') AS forms
"""
_RUNS = """
INSERT INTO runs (id, case_id, kind, revision, state, attempts, queued_at)
SELECT id, id, kind, 1, 'done', 1, received_at FROM cases
"""
_VERDICTS = """
INSERT INTO verdicts (id, run_id, case_id, revision, model, outcome, score, reasons, detail,
                      decided_at)
SELECT id, id, id, 1, CASE kind WHEN 'cytology' THEN :cytology ELSE :mammography END, outcome,
       score, '[]', '{}', decided_at FROM cases
"""
_DELIVERIES = """
INSERT INTO deliveries (destination, form, case_id, verdict_id, occasion, state, report_id,
                        created_at, due_at, delivered_at)
SELECT :lab, 'json', id, id, 'verdict', 'delivered', key, decided_at, decided_at, decided_at
FROM cases WHERE kind = 'cytology'
"""
_BATCH = """
INSERT INTO batch_studies (batch_id, study_uid, accession, retrieval)
SELECT 1 + (:count - id) / :a_day, key, accession, 'whole' FROM cases WHERE kind = 'mammography'
"""
_DAY = """
INSERT INTO batches (id, day, stage, requested_at, settled) VALUES (:id, :day, 'pulled', :at, TRUE)
"""
_TOTALS = "SELECT kind, outcome, count(*) FROM cases GROUP BY kind, outcome"


def fill(site, count):
    """`count` decided cases, a thousand a day up to now, with their batches and deliveries.

    They have no inputs and their verdicts no detail, which no list reads more of as it grows.
    """
    with_models(site)
    open_route(site)
    with site.ledger.write() as tx:
        # Only for speed: no checks of foreign keys, or more memory.
        quick = "SET LOCAL session_replication_role = replica; SET LOCAL enable_seqscan = on"
        tx.connection.exec_driver_sql(quick if tx.is_postgresql else "PRAGMA cache_size = -500000")
        days = [tx.now - 86400 * n for n in range(count // CASES_A_DAY + 1)]
        rows = [
            {"id": n, "day": datetime.fromtimestamp(at, UTC).date().isoformat(), "at": at}
            for n, at in enumerate(days, 1)
        ]
        tx.execute_many(text(_DAY), rows)
        values = {"count": count, "now": tx.now, "apart": 86400 / CASES_A_DAY, "lab": LAB}
        values |= {"a_day": CASES_A_DAY} | {kind.value: models.live(tx)[kind] for kind in Kind}
        for statement in (_CASES, _TERMS, _RUNS, _VERDICTS, _DELIVERIES, _BATCH):
            tx.connection.execute(text(statement), values)
        for kind, outcome, cases in tx.execute(text(_TOTALS)).all():
            tx.tally("cases", cases, kind=kind, outcome=outcome)
            tx.tally("verdicts", cases, kind=kind, outcome=outcome)
        if tx.is_postgresql:
            tx.connection.exec_driver_sql("ANALYZE")  # as its own daemon would have
    site.ledger.close()  # what was set for speed goes with the connection
