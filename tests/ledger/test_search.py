"""Finding a case by a name or number, however it is typed."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fisherline.domain.cases import Patient
from fisherline.domain.patients import names
from fisherline.domain.roles import Role
from fisherline.ledger.browsing import search, worklist
from fisherline.ledger.browsing.worklist import Filters
from tests.ledger.test_migrations import rewritten_as_first_schema
from tests.support.dashboard import client, hold
from tests.support.hl7 import merge, order, tell, update
from tests.support.sites import correct, receive, specimen

TYPED = {
    "MÜLLER^Renée": ["MÜLLER, Renée", "muller renee", "Renée Müller", "Mueller", "renee"],
    "O'Neil^Mary^Jo": ["O\u2019Neil", "O\u02bcneil, m", "ONeil", "o neil", "Mary O'Neil", "Jo"],
    "Smith, Ann": ["Smith, Ann", "smith ann", "Smith^Ann", "Ann Smith"],
    "van der Berg-Dijk^Els": ["vanderberg", "Els van der Berg", "berg dijk", "Dijk"],
    "Groß^Søren": ["GROSS", "soren", "Soeren Groß"],
    "KOEHLER^Ute": ["Köhler"],
    "Wałęsa^Łucja": ["walesa lucja", "WAŁĘSA"],
    "I\u015e\u0131k^İpek": ["isik ipek", "IŞIK İPEK", "\u0131\u015f\u0131k"],
    unicodedata.normalize("NFD", "Nguyễn^Đức"): ["Nguyễn Đức", "duc nguyen"],
    "Yamada^Tarou=山田^太郎=やまだ^たろう": ["山田", "山田太郎", "太郎\u3000山田", "ﾔﾏﾀﾞ", "tarou"],
    "=王^小東": ["王", "王小東", "小東"],
    "Παπαδόπουλος^Ελένη": ["ΠΑΠΑΔΟΠΟΥΛΟΣ", "ελενη"],
    "शर्मा^प्रिया": ["प्रिया शर्मा"],
}


def keys_found(site, phrase):
    with site.ledger.read() as tx:
        return sorted(case.key for case in worklist.page(tx, Filters(phrase), 100).cases)


@pytest.mark.filterwarnings("ignore:Skipped unsupported reflection")
def test_names_and_numbers_are_found_as_people_type_them_also_after_an_upgrade(any_site):
    site = any_site
    receive(site, *(specimen(f"N{n}", patient=Patient(name=name)) for n, name in enumerate(TYPED)))
    tell(site, order("T26-001", placer="Pl-77", filler="CY26/0042", patient="H123"))
    receive(site, specimen("T26-001", accession="Acc9"), specimen("T26-002"))
    receive(site, specimen("100%_"), specimen("1.2.840.5"), specimen("***"))
    expected = {
        phrase: [f"N{n}"]
        for n, (name, phrases) in enumerate(TYPED.items())
        for phrase in (names.shown(name), *phrases)
    }
    numbers = ("t26 001", "ACC9", "h12", "pl-77", "CY26/0042", "cy260042", "Doe, Jane H123")
    expected |= {key: ["T26-001"] for key in numbers}
    expected |= {"t26": ["T26-001", "T26-002"], "100%": ["100%_"], "1.2.8": ["1.2.840.5"]}
    expected |= {key: [] for key in ("%", "_", ",", "' OR 1=1 --", "Mary Smith", "ller", "1284")}
    expected["***"] = ["***"]
    assert {phrase: keys_found(site, phrase) for phrase in expected} == expected
    rewritten_as_first_schema(site)
    assert {phrase: keys_found(site, phrase) for phrase in expected} == expected


def test_the_search_follows_every_change_of_patient_and_order(any_site, tmp_path):
    site = any_site
    receive(site, specimen("S1"))
    tell(site, order())
    assert keys_found(site, "doe") == keys_found(site, "PL1") == ["S1"]
    tell(site, order(control="XO", filler="F9"))
    tell(site, update(name="Roe^Jane"))
    assert [keys_found(site, each) for each in ("f9", "roe", "doe")] == [["S1"], ["S1"], []]
    tell(site, merge("P1", "Q2"))
    assert [keys_found(site, each) for each in ("P1", "Q2")] == [[], ["S1"]]
    receive(site, specimen("S2", patient=Patient("P5")))
    tell(site, order("other", placer="PL2", patient="P5"))
    for action, expected in (("link", ["S2"]), ("unlink", [])):
        correct(site, 2, action, order="PL2")
        assert keys_found(site, "PL2") == expected
    correct(site, hold(site, tmp_path, "M"), "resolve", "separate")
    assert keys_found(site, "first") == keys_found(site, "latest") == ["M"]
    site.ledger.clock.advance(400 * 86400)
    receive(site, specimen("S1", b"other", patient=Patient("Z9", name="Zed")))
    assert keys_found(site, "zed") == ["S1"]


def test_a_search_that_matches_too_many_says_so_and_is_not_exported(site, monkeypatch):
    monkeypatch.setattr(search, "MAX_MATCHES", 3)
    receive(site, *(specimen(f"T{n}") for n in range(5)))
    reader = client(site, Role.READER)
    assert reader.get("/api/v1/cases?q=T").json()["incomplete"]
    assert "some are left out" in reader.get("/worklist?q=T").text
    assert reader.get("/worklist.csv?q=T").status_code == 422
    assert not reader.get("/api/v1/cases?q=T1").json()["incomplete"]


@given(
    st.text(st.characters(categories=["L", "M", "P", "Zs"]) | st.sampled_from("^= "), max_size=39)
)
def test_any_name_is_found_as_it_is_shown(name):
    terms = names.terms("key", name, ())
    assert not names.fold(name) or any(
        all(any(term.startswith(word) for term in terms) for word in words)
        for words in names.readings(names.shown(name))
    )
