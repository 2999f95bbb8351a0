"""Orders, cancellations and changes to patients, from the message to the report."""

import random
import threading
from dataclasses import replace

import pytest

from fisherline.domain.cases import Patient
from fisherline.domain.corrections import Keep
from fisherline.domain.lifecycle import Priority
from fisherline.ledger.orders import orders
from fisherline.ledger.screening import cases
from tests.support.destinations import drain, keep_trying, start_couriers, states, webhook
from tests.support.hl7 import answers_to, merge, message, order, pid, tell, update, with_hl7
from tests.support.mllp import codes
from tests.support.peers import DROP
from tests.support.sites import (
    case_row,
    correct,
    current_verdicts,
    decide_waiting,
    new_site,
    receive,
    specimen,
    view,
)

on_both_databases = pytest.mark.parametrize("site", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture
def site(request, tmp_path):
    wanted = getattr(request, "param", None) == "postgresql"
    url = request.getfixturevalue("postgres").new_ledger() if wanted else None
    site = new_site(tmp_path / "site", database_url=url, ingest={"quiet_seconds": 0})
    yield site
    site.ledger.close()


@pytest.fixture
def settle(site, web):
    """Screen and deliver whatever can be, and give the reports so far."""
    couriers = start_couriers(site, webhook(web))

    def settle():
        with site.ledger.write() as tx:
            cases.freeze_due(tx, 100)
        decide_waiting(site)
        keep_trying(site, couriers, 1, 30)
        return web.reports

    return settle


def placers(report):
    return [each["placer"][0] for each in report["orders"]]


def overdue(site):
    with site.ledger.read() as tx:
        numbers = [each.number for each in orders.overdue(tx)]
        assert orders.count_overdue(tx) == len(numbers)
        return numbers


def resolve(site, keep, key="S1"):
    correct(site, case_row(site, key).id, "resolve", keep=keep)


@pytest.mark.parametrize("first", ["order", "table"])
def test_an_order_gives_its_case_a_patient_and_its_priority(site, settle, first):
    steps = [lambda: tell(site, order(priority="S")), lambda: receive(site, specimen("S1"))]
    for step in steps if first == "order" else reversed(steps):
        step()
    assert case_row(site, "S1").priority == Priority.URGENT
    (report,) = settle()
    assert placers(report) == ["PL1"]
    assert Patient(**report["patient"]) == Patient("P1", "HOSP", "Doe^Jane", "19700102", "F")


@on_both_databases
def test_an_order_after_the_verdict_amends_the_report_once(site, settle):
    receive(site, specimen("S1"))
    (unordered,) = settle()
    tell(site, order(), order(control="SC"), order())
    _, amended = settle()
    assert placers(amended) == ["PL1"] and amended["supersedes"] == unordered["report_id"]
    assert amended["verdict"]["id"] == unordered["verdict"]["id"]


def test_an_order_replaces_a_report_that_the_lab_would_not_take(site, web, settle):
    web.answers = [422]
    receive(site, specimen("S1"))
    settle()
    tell(site, order())
    _, ordered = settle()
    assert placers(ordered) == ["PL1"] and ordered["supersedes"] is None


def test_a_filler_number_given_later_reaches_the_report(site, settle):
    tell(site, order())
    receive(site, specimen("S1"))
    settle()
    tell(site, order("", "NA", filler="F9"))
    assert [each["orders"][0]["filler"] for each in settle()] == [[], ["F9"]]


def test_a_study_is_joined_by_its_accession_number(site, settle, tmp_path):
    receive(site, *(replace(view(tmp_path, "1.2", n), accession="A7") for n in range(4)))
    tell(site, message("ORM^O01", pid(), "ORC|NW|PL1", "OBR|1|PL1||MG" + "|" * 14 + "A7"))
    assert list(map(placers, settle())) == [["PL1"]]


def test_a_specimen_goes_by_its_accession_only_if_the_order_gives_no_other_id(site, settle):
    tell(site, order("", filler="A1"), order("S2", placer="PL2", filler="A2"))
    receive(site, specimen("A1"), specimen("A2"))
    assert list(map(placers, settle())) == [["PL1"], []]


def test_specimens_of_one_accession_keep_their_own_orders(site, settle):
    tell(site, order("S1", filler="A1"), order("S2", placer="PL2", filler="A1"))
    receive(site, specimen("S1", accession="A1"))
    assert list(map(placers, settle())) == [["PL1"]]
    site.ledger.clock.advance(86_400)
    assert overdue(site) == ["PL2"]


def test_the_field_of_the_specimen_id_is_a_setting(site, settle):
    ordered = message("ORM^O01", pid(), "ORC|NW|PL1", "OBR|1|PL1||FNA", "ZSP|1|x^007")
    tell(with_hl7(site, specimen_id="zsp-2.2"), ordered)
    receive(site, specimen("007"), specimen("7"))
    assert {each["key"]: placers(each) for each in settle()} == {"007": ["PL1"], "7": []}


@on_both_databases
def test_an_order_whose_images_never_come_is_overdue(site, settle):
    tell(site, order("S1"), order("S2", placer="PL2"), order("S3", placer="PL3"))
    tell(with_hl7(site, services=["PAP"]), order("S4", placer="not for us"))
    assert overdue(site) == []
    site.ledger.clock.advance(86_400)
    assert sorted(overdue(site)) == ["PL1", "PL2", "PL3"]
    receive(site, specimen("S1"))
    tell(site, order("", "CA", placer="PL2"))
    assert overdue(site) == ["PL3"]


@pytest.mark.parametrize(
    ("keep", "patient", "named"), [(Keep.FIRST, "P2", []), (Keep.LATEST, "P1", ["PL1"])]
)
def test_an_order_for_another_patient_holds_the_case(site, settle, keep, patient, named):
    tell(site, order())
    receive(site, specimen("S1", name="field1.csv", patient=Patient("P2")))
    assert settle() == [] and "another patient" in case_row(site, "S1").hold_reason
    resolve(site, keep)
    receive(site, specimen("S1", b"late", "field2.csv", patient=Patient(patient)))
    (report,) = settle()
    assert (report["patient"]["id"], placers(report)) == (patient, named)


@pytest.mark.parametrize("mending", [order("", "CA"), merge("P2", into="P1")])
def test_a_hold_ends_when_the_sender_mends_the_contradiction(site, settle, mending):
    receive(site, specimen("S1", patient=Patient("P2")))
    tell(site, order())
    assert settle() == []
    tell(site, mending)
    assert [each["outcome"] for each in settle()] == ["not_flagged"]


@on_both_databases
def test_a_cancellation_withdraws_a_report_that_was_delivered(site, settle):
    tell(site, order())
    receive(site, specimen("S1"))
    (report,) = settle()
    tell(site, order("", "CA"), order("", "CA"), order("", "SC"))
    _, withdrawal = settle()
    assert (withdrawal["outcome"], withdrawal["verdict"]) == ("withdrawn", None)
    assert withdrawal["supersedes"] == report["report_id"] and placers(withdrawal) == ["PL1"]
    assert current_verdicts(site) == []


@pytest.mark.parametrize(("answer", "told"), [(503, False), (422, False), (DROP, True)])
def test_a_cancellation_stops_an_unsent_report(site, web, settle, answer, told):
    web.answers = [answer]
    tell(site, order())
    receive(site, specimen("S1"))
    settle()
    tell(site, order("", "CA"))
    assert [each["outcome"] for each in settle()[1:]] == ["withdrawn"] * told
    assert states(site, "S1")[0] == "cancelled"


@on_both_databases
def test_images_of_a_cancelled_order_wait_until_it_is_placed_again(site, settle):
    tell(site, order(), order("", "CA"))
    receive(site, specimen("S1"))
    assert settle() == [] and case_row(site, "S1").state == "withdrawn"
    tell(site, order(placer="PL2"))
    assert list(map(placers, settle())) == [["PL2"]]


def test_a_case_stands_while_one_of_its_orders_does(site, settle):
    tell(site, order(), order(placer="PL2"), order("", "CA"))
    receive(site, specimen("S1"))
    assert list(map(placers, settle())) == [["PL2"]]


def test_an_order_changed_to_another_specimen_withdraws_the_first(site, settle):
    tell(site, order("S1"))
    receive(site, specimen("S1"))
    settle()
    tell(site, order("S2", "XO"))
    receive(site, specimen("S2"))
    later = {each["key"]: each["outcome"] for each in settle()[1:]}
    assert later == {"S1": "withdrawn", "S2": "not_flagged"}


def test_reinstating_does_not_screen_inputs_that_contradict_each_other(site, settle):
    tell(site, order())
    receive(site, specimen("S1"), specimen("S1", b"other"))
    tell(site, order("", "CA"), order())
    assert settle() == [] and case_row(site, "S1").state == "held"


def test_another_patients_cancellation_is_refused(site, settle):
    tell(site, order())
    receive(site, specimen("S1"))
    assert codes(answers_to(site, order(control="CA", patient="P2"))) == ["AE"]
    assert [each["outcome"] for each in settle()] == ["not_flagged"]


def test_a_duplicate_has_the_same_id_and_the_same_content(site, settle):
    placed = order(control_id="1")
    tell(site, placed, order("", "CA", control_id="1"), placed)
    tell(site, order("S2", placer="PL2", control_id="1"))
    receive(site, specimen("S1"), specimen("S2"))
    assert list(map(placers, settle())) == [["PL2"]]


@on_both_databases
def test_an_update_amends_only_what_it_changes(site, settle):
    tell(site, order(), order("S2", placer="PL2"))
    receive(site, specimen("S1"), specimen("S3", patient=Patient("P1", "ELSEWHERE")))
    first = {each["key"]: each["report_id"] for each in settle()}
    tell(site, update(name="DOE^JANE"), update("P9"), message("ADT^A08", "PID|1||P1^^^HOSP"))
    assert len(settle()) == 2
    tell(site, message("ADT^A08", 'PID|1||P1^^^HOSP||Roe^Jane||""'))
    receive(site, specimen("S2"))
    amended, waiting = settle()[2:]
    assert amended["supersedes"] == first["S1"]
    expected = Patient("P1", "HOSP", "Roe^Jane", "", "F")
    assert Patient(**amended["patient"]) == Patient(**waiting["patient"]) == expected


def test_a_merge_replaces_an_unsent_report(site, web):
    couriers = start_couriers(site, webhook(web))
    web.answers = [503]
    receive(site, specimen("S1", patient=Patient("OLD")))
    decide_waiting(site)
    drain(couriers)
    tell(site, merge("OLD", into="P1"))
    keep_trying(site, couriers, 2)
    assert [each["patient"]["id"] for each in web.reports] == ["OLD", "P1"]
    assert states(site, "S1") == ["cancelled", "delivered"]


@on_both_databases
def test_a_late_image_with_a_merged_id_is_no_conflict(site, settle, tmp_path):
    receive(site, *(view(tmp_path, "1.2", n, patient="A") for n in range(3)))
    tell(site, merge("A", into="B"), merge("B", into="C"), update("C"))
    receive(site, view(tmp_path, "1.2", 3, patient="A"), specimen("S1", patient=Patient("B")))
    whose = [(each["patient"]["id"], each["patient"]["name"]) for each in settle()]
    assert whose == [("C", "Roe^Jane")] * 2


@on_both_databases
def test_a_merge_can_be_reversed(site, settle):
    tell(site, merge("A", into="B"), merge("B", into="A"))
    receive(site, specimen("S1", patient=Patient("A")), specimen("S2", patient=Patient("B")))
    assert [each["patient"]["id"] for each in settle()] == ["A", "A"]


@on_both_databases
def test_orders_and_tables_that_arrive_together_always_meet(site):
    keys = [f"S{number}" for number in range(15)]
    together = threading.Barrier(2, timeout=60)

    def send_orders():
        for key in keys:
            together.wait()
            tell(site, order(key, placer=key))

    thread = threading.Thread(target=send_orders)
    thread.start()
    for key in keys:
        together.wait()
        receive(site, specimen(key))
    thread.join()
    assert [case_row(site, key).patient_id for key in keys] == ["P1"] * len(keys)


def _happen(site, settle, chance, key):
    patients = [f"{key}-mostly", f"{key}-sometimes"]
    patient, placer = chance.choices(patients, [3, 1])[0], f"{key}-{chance.randint(1, 2)}"
    table = specimen(key, chance.randbytes(4), f"{chance.randint(0, 5)}.csv")
    match chance.choice("ooocciiisssumr"):
        case "o":
            tell(site, order(key, chance.choice(["NW", "XO", "SC"]), placer, patient=patient))
        case "c":
            answers_to(site, order("", "CA", placer, patient=patient))
        case "i":
            receive(site, replace(table, patient=Patient(chance.choice(["", patient]))))
        case "s":
            settle()
        case "u":
            tell(site, update(patient, chance.choice(["Roe", "Poe"])))
        case "m":
            tell(site, merge(*chance.sample(patients, 2)))
        case "r" if case_row(site, key).state == "held":
            resolve(site, chance.choice([Keep.FIRST, Keep.LATEST]), key)


def test_whatever_happens_a_destination_ends_up_with_what_the_ledger_says(site, settle):
    endings = set()
    for seed in range(20):
        chance, key = random.Random(seed), f"S{seed}"
        receive(site, specimen(key))
        for _ in range(10):
            _happen(site, settle, chance, key)
        reports, case = settle(), case_row(site, key)
        reports = [each for each in reports if each["case"] == case.id]
        chain = [None, *(each["report_id"] for each in reports)]
        assert [each["supersedes"] for each in reports] == chain[:-1]
        endings.add(case.state)
        if case.state == "withdrawn":
            assert [each["outcome"] for each in reports[-1:]] in ([], ["withdrawn"])
        elif case.state == "decided":
            assert reports[-1]["verdict"]["id"] == case.verdict_id
            assert Patient(**reports[-1]["patient"]) == cases.patient_of(case)
    assert endings == {"decided", "held", "withdrawn"}


@on_both_databases
@pytest.mark.parametrize("accession", ["A2", ""])
def test_a_second_patients_case_does_not_get_the_first_ones_accession(site, settle, accession):
    tell(site, order("", filler="A1", patient="P1"))
    receive(site, specimen("S1", patient=Patient("P1"), accession="A1"))
    assert placers(settle()[0]) == ["PL1"]
    receive(site, specimen("S1", b"other cells", patient=Patient("P2"), accession=accession))
    resolve(site, Keep.LATEST)
    *_, second = settle()
    assert (second["patient"]["id"], second["accession"]) == ("P2", accession)
    assert (second["outcome"], second["orders"]) == ("not_flagged", [])
