"""Reading HL7 as it really comes, and answering it as it asks."""

from contextlib import suppress
from dataclasses import replace

import hl7
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fisherline.domain.cases import Patient
from fisherline.domain.orders import Control, Instruction, Order
from fisherline.formats.hl7 import messages, requests
from fisherline.formats.hl7.acks import acknowledgements, read_acknowledgement
from fisherline.formats.hl7.frames import Frame, Framer, framed
from fisherline.formats.hl7.messages import Condition, Unacceptable, read_header, read_segments
from fisherline.formats.hl7.requests import Conventions, read_request
from fisherline.settings.hl7 import Hl7Settings
from tests.support.hl7 import merge, message, order, pid, strictly_parsed
from tests.support.mllp import codes, fields

CLEAN = order(filler="F1", control_id="1").replace("Doe", "Müller")
EXPECTED = Order(
    ("PL1", "LIS"),
    ("F1",),
    ("FNA", "Thyroid aspirate", "L"),
    ("S1",),
    ("F1",),
    Patient("P1", "HOSP", "Müller^Jane", "19700102", "F"),
    laboratory=True,
)


def read(content, **settings):
    stated = Hl7Settings(**settings).model_dump(include=set(Conventions.__slots__))
    content = content.encode() if isinstance(content, str) else content
    return read_request(content, Conventions(**stated))


def orders_in(content, **settings):
    return [each.order for each in read(content, **settings).instructions]


def declaring(charset):
    return CLEAN.replace("\rPID", f"{charset}\rPID")


FORMS = {
    "clean": CLEAN,
    "LF": CLEAN.replace("\r", "\n"),
    "CRLF": CLEAN.replace("\r", "\r\n"),
    "mixed line ends": CLEAN.replace("\rOBR", "\nOBR"),
    "indented": CLEAN.replace("\r", "\n    "),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\r\n" + CLEAN.replace("\r", "\r\n\r\n"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Latin-1": declaring("8859/1").encode("latin-1"),
    "Latin-1 as people name it": declaring("ISO-8859-1").encode("latin-1"),
    "ISO IR6": declaring("ISO IR6").replace("ü", "\\XC3BC\\"),
    "UTF-8 declared": declaring("UNICODE UTF-8"),
    "escaped UTF-8": CLEAN.replace("ü", "\\XC3BC\\"),
    "escaped Latin-1": declaring("8859/1").replace("ü", "\\XFC\\"),
    "highlighting": CLEAN.replace("Jane", "\\H\\Jane\\N\\"),
    "other delimiters": CLEAN.translate(str.maketrans("|^~\\&", "#$*!@")),
    "truncation character": CLEAN.replace("^~\\&", "^~\\&#"),
    "Z segments": CLEAN.replace("\rORC", "\rZPI|1|x\rORC") + "ZDS\r",
    "a note with line feeds": CLEAN.replace("\rSPM", "\rNTE|1||one\ntwo\nSPM is next\rSPM"),
    "padding": CLEAN.replace("|S1", "| S1 "),
    "subcomponents": CLEAN.replace("|S1", "|S1&LAB").replace("HOSP", "HOSP&1.2&ISO"),
    "several identifiers": CLEAN.replace("P1^^^", "123^^^SSA^SS~P1^^^"),
    "time of birth": CLEAN.replace("19700102", "197001020304+0100"),
    "numbers only in ORC": CLEAN.replace("OBR|1|PL1^LIS|F1", 'OBR|1||""'),
    "no ORC": CLEAN.replace("ORC|NW|PL1^LIS|F1\r", ""),
    "no processing id": CLEAN.replace("|P|", "||"),
    "ORM": CLEAN.replace("OML^O21^OML_O21", "ORM^O01"),
    "prior results": CLEAN + "SGH|1\rORC|NW|OLD\rOBR|1|OLD\rSGT|1\rORC|PR|OLD\rOBR|1|OLD\r",
}


@pytest.mark.parametrize("form", FORMS)
def test_an_order_reads_the_same_however_it_is_written(form):
    assert read(FORMS[form]).instructions == [Instruction(Control.PLACE, EXPECTED)]


RESULT = "OBX|1|ST|DX||benign"
PRIOR_RESULTS = {
    "no ORC": ["OBR|2|OLD|F0|FNA", "TQ1|1||||||||S", RESULT],
    "no ORC and no result": ["OBR|2|OLD"],
    "several": ["OBR|2|OLD", RESULT, "OBR|3|OLDER", RESULT, "SPM|1|S0"],
    "marked": ["ORC|PR|OLD", "OBR|1|OLD", RESULT, "OBR|2|OLDER", RESULT],
    "an ORC of results": ["ORC|RE|OLD", "OBR|1|OLD", RESULT],
    "a final result": ["ORC|NW|OLD", "OBR|1|OLD" + "|" * 23 + "F", RESULT],
    "the mother's": [pid("P0"), "PV1|1|O", "ORC|NW|OLD", "OBR|1|OLD", RESULT],
    "an earlier visit": ["PV1|1|O", "ORC|SC|OLD", "OBR|1|OLD", RESULT],
    "in brackets": ["SGH|1", pid("P0"), "SGH|2", "SGT|2", "OBR|1|OLD", RESULT, "SGT|1"],
}


@pytest.mark.parametrize("form", PRIOR_RESULTS)
def test_a_prior_result_is_no_order_and_the_order_after_it_is_one(form):
    following = ["ORC|NW|PL2", "OBR|1|PL2", "OBX|1|ST|FASTING||no", "SPM|1|S2"]
    first, second = orders_in(CLEAN + "\r".join([*PRIOR_RESULTS[form], *following]))
    assert first == EXPECTED
    assert (second.placer, second.specimen_ids, second.patient) == (
        ("PL2",),
        ("S2",),
        first.patient,
    )


def test_a_prior_result_takes_no_specimen_from_its_order():
    live, prior = ["ORC|NW|A", "OBR|1"], ["OBR|2|OLD", RESULT]
    for content in (
        message("OML^O21", *live, *prior, "SPM|1|S1"),
        message("OML^O33", "SPM|1|S1", *live, *prior),
    ):
        assert [(each.number, each.specimen_ids) for each in orders_in(content)] == [("A", ("S1",))]


def test_an_orm_has_no_prior_results():
    content = message("ORM^O01", "ORC|NW", "OBR|1|A", "OBR|2|B", RESULT)
    assert [each.number for each in orders_in(content)] == ["A", "B"]


@pytest.mark.parametrize(
    "charset", ["~ISO IR87", "ISO IR6~ISO IR87~ISO IR159", "ISO IR14~ISO IR87", "JIS X 0202"]
)
@pytest.mark.parametrize("back_to", [b"\x1b(B", b"\x1b(J"])
def test_kanji_are_read_though_their_bytes_are_those_of_delimiters(charset, back_to):
    sent = declaring(charset).replace("Müller", "日本\\T\\").replace("|LAB|", "|日本|")
    content = sent.encode("iso2022_jp").replace(b"\x1b(B", back_to)
    assert b"F|K\\" in content
    name = "日本&^Jane"
    assert orders_in(content) == [replace(EXPECTED, patient=replace(EXPECTED.patient, name=name))]
    (answer,) = acknowledgements(read_header(content), None, 0)
    assert "|LIS|日本|" in answer.decode("iso2022_jp") and b"MSA|AA|1" in answer


@pytest.mark.parametrize(
    ("kind", "response"),
    [("OMG^O19^OMG_O19", "ORG^O20^ORG_O20"), ("OMI^O23^OMI_O23", "ORI^O24^ORI_O24")],
)
def test_an_imaging_order_is_read_and_gets_its_own_type_of_answer(kind, response):
    segments = [pid(), "ORC|NW|A", "OBR|1|A||SCR", "IPC|ACC1|RP1|2.25.7|SPS1|MG"]
    content = message(kind, *segments, acks="AL|AL").encode()
    (found,) = orders_in(content)
    assert (found.accessions, found.study_uids, found.section) == (("ACC1",), ("2.25.7",), "MG")
    assert not found.laboratory
    answers = acknowledgements(read_header(content), None, 0)
    assert codes(answers) == ["CA", "AA"]
    types = [strictly_parsed(each).msh.msh_9.value for each in answers]
    assert types == [f"ACK^{kind[4:7]}^ACK", response]


def test_an_omg_may_quote_earlier_results():
    content = message("OMG^O19", "ORC|NW|A", "OBR|1|A", "OBR|2|OLD", RESULT)
    assert [each.number for each in orders_in(content)] == ["A"]


def test_an_order_replaced_as_requested_gives_way_to_its_replacement():
    found = read(message("OMG^O19", "ORC|RQ|A", "OBR|1|A", "ORC|RO|B", "OBR|1|B")).instructions
    assert [(each.control, each.order.number) for each in found] == [
        (Control.CANCEL, "A"),
        (Control.PLACE, "B"),
    ]


@pytest.mark.parametrize(
    ("stated", "read_as"),
    [
        ("20260301083000.25+0100^20260302", "20260301083000+0100"),
        ("202603010830&M", "202603010830"),
        *((each, "20260228") for each in ("", "20260231", "2026", "00000000", "x" * 400)),
    ],
)
def test_a_specimen_was_collected_when_it_says_or_else_when_its_order_does(stated, read_as):
    segments = ["OBR|1|A|||||20260228", f"SPM|1|S1{'|' * 15}{stated}", "SPM|2|S2"]
    (found,) = orders_in(message("OML^O21", *segments))
    assert [found.collection_time_of(key) for key in ("S1", "S2")] == [read_as, "20260228"]


@pytest.mark.parametrize(
    ("said", "trouble"),
    [
        ("MSA|AR|R1\rERR|||207^Application internal error^HL70357|E", 207),
        ("MSA|CE|R1\rERR|||102|W\rERR|||207|E", 207),
        ("MSA|CR|R1\nERR|PID^1^3^102~^^^207&Application internal error&HL70357", 207),
        ("MSA|AR|R1|Später|||207^Internal error", 207),
        ("MSA|AR|R1\rERR|||206", 206),
        ("MSA|AE|R1\rERR|||207|E", None),
        ("MSA|AR|R1|207\rERR|OBX^207^5|OBX^207|204|E||||207", None),
    ],
)
def test_a_peers_passing_trouble_is_read_wherever_a_version_puts_it(said, trouble):
    answer = read_acknowledgement(message("ACK", said, charset="UNICODE UTF-8").encode("latin-1"))
    assert (answer.control_id, answer.passing_trouble) == ("R1", trouble)


def test_a_site_can_say_what_an_undeclared_character_set_is():
    assert orders_in(CLEAN.encode("cp1252"), encoding="windows-1252") == [EXPECTED]


def test_a_site_can_say_whose_patient_identifier_its_images_carry():
    both = order().replace("^MR|", "^MR~77^^^REGION^PI|")
    assert orders_in(both, issuer="REGION")[0].patient.id == "77"


def test_escapes_give_delimiters_and_a_stray_backslash_stays():
    (found,) = orders_in(order(r"A\F\B\S\C\T\D\R\E\E\F\.sp999999999\ "))
    assert found.specimen_ids == (r"A|B^C&D~E\F\.sp999999999" + "\\",)


def test_each_order_of_a_message_keeps_its_own_specimens():
    by_order = ["ORC|NW|A", "OBR|1", "SPM|1|S1", "SPM|2|S2^F2", "ORC|NW|B", "OBR|1", "SPM|1|S3"]
    by_specimen = ["SPM|1|S1", "ORC|NW|A", "OBR|1", "SPM|2|S2^F2", "ORC|NW|A", "SPM|3"]
    by_specimen += ["SAC|||S3", "ORC|NW|B", "OBR|1"]
    for content in (message("OML^O21", *by_order), message("OML^O33", *by_specimen)):
        found = {each.placer[0]: each.specimen_ids for each in orders_in(content)}
        assert found == {"A": ("S1", "S2", "F2"), "B": ("S3",)}


@pytest.mark.parametrize(
    "segment", ["TQ1|1||||||||S^Stat", "OBR|1||||S", "OBR|1" + "|" * 26 + "^^^^^S"]
)
def test_stat_is_read_wherever_a_version_puts_it(segment):
    assert orders_in(message("ORM^O01", "ORC|NW|A", segment))[0].urgent


@pytest.mark.parametrize("segment", ["ORC|CA|A", "ORC|OC|A", "ORC|DC|A", "ORC|SC|A|||CA"])
def test_a_cancellation_is_read_from_placer_or_filler(segment):
    assert read(message("ORM^O01", segment)).instructions[0].control is Control.CANCEL


def test_a_continued_note_does_not_keep_an_order_out():
    assert orders_in(CLEAN + "NTE|1||A long\rADD| note\r") == [EXPECTED]


UNREADABLE = {
    "empty": (b"", "AR", "MSH"),
    "not HL7": (b"hello", "AR", "MSH"),
    "UTF-16": (CLEAN.encode("utf-16"), "AR", "MSH"),
    "a batch": ("BHS|^~\\&|\r" + CLEAN, "AR", "one message a frame"),
    "repeated delimiters": (CLEAN.replace("^~\\&", "^^\\&"), "AR", "delimiters"),
    "another type": (message("SIU^S12"), "AR", "Fisherline takes"),
    "another event": (message("ADT^A01", pid()), "AR", "Fisherline takes"),
    "another version": (CLEAN.replace("|2.5.1", "|3.0"), "AR", "MSH-12"),
    "undeclared Latin-1": (CLEAN.encode("latin-1"), "AE", "MSH-18"),
    "unknown character set": (declaring("unicode_escape"), "AE", "MSH-18"),
    "a bad escape": (CLEAN.replace("ü", "\\XFC\\"), "AE", "PID-5"),
    "two messages": (CLEAN + CLEAN, "AE", "one message a frame"),
    "a continued segment": (CLEAN + "ADD|7\r", "AE", "continu"),
    "a continued message": (CLEAN + "DSC|part2\r", "AE", "continu"),
    "a broken line": (CLEAN.replace("Jane", "Ja\rne"), "AE", "Line 3"),
    "no order": (message("OML^O21", pid()), "AE", "no ORC"),
    "two patients": (CLEAN + pid("P2") + "\rORC|NW|B\rOBR|1|B", "AE", "one patient"),
    "no number": (message("OML^O21", "ORC|NW"), "AE", "no number"),
    "unknown control": (order(control="ZZ"), "AE", "ORC-1"),
    "no patient": (message("ADT^A08", "PID|1"), "AE", "PID-3"),
    "half a merge": (message("ADT^A40", pid()), "AE", "MRG"),
    "a long value": (order("S" * (messages.MAX_VALUE_CHARACTERS + 1)), "AE", "SPM-2"),
    "many segments": (CLEAN + "NTE\r" * messages.MAX_SEGMENTS, "AE", "segments"),
    "many fields": (CLEAN + "SPM" + "|" * messages.MAX_READ_CHARACTERS, "AE", "characters"),
    "many orders": (CLEAN + "ORC|NW|A\r" * requests.MAX_REQUESTS, "AE", "orders"),
    "many specimens": (CLEAN + "".join(f"SPM|1|{n}\r" for n in range(200)), "AE", "specimens"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_what_cannot_be_taken_gets_a_negative_answer_that_says_why(name):
    content, code, cause = UNREADABLE[name]
    content = content.encode() if isinstance(content, str) else content
    with pytest.raises(Unacceptable, match=cause) as raised:
        read(content)
    header = read_header(content)
    (answer,) = acknowledgements(header, raised.value, 0)
    assert fields(answer, "MSA")[1:3] == [code, header.raw(10)]
    assert cause in fields(answer, "ERR")[8] and b"Jane" not in answer


@pytest.mark.parametrize(
    ("asked", "taken", "wrong", "unsupported", "trouble"),
    [
        ("|", ["AA"], ["AE"], ["AR"], ["AR"]),
        ("AL|AL", ["CA", "AA"], ["CE"], ["CR"], ["CE"]),
        ("AL|NE", ["CA"], ["CE"], ["CR"], ["CE"]),
        ("AL|", ["CA"], ["CE"], ["CR"], ["CE"]),
        ("NE|AL", ["AA"], ["AE"], ["AR"], ["AR"]),
        ("NE|NE", [], [], [], []),
        ("ER|SU", ["AA"], ["CE"], ["CR"], ["CE"]),
        ("SU|ER", ["CA"], ["AE"], ["AR"], ["AR"]),
    ],
)
def test_a_message_gets_the_answers_it_asks_for(asked, taken, wrong, unsupported, trouble):
    header = read_header(order(acks=asked).encode())
    problems = [None, *(Unacceptable(Condition(number), "Why.") for number in (101, 200, 207))]
    answers = [acknowledgements(header, problem, 0) for problem in problems]
    assert list(map(codes, answers)) == [taken, wrong, unsupported, trouble]
    for answer in answers[0] + answers[1]:
        parsed = strictly_parsed(answer)
        assert (parsed.msh.msh_5.value, parsed.msa.msa_2.value) == ("LIS", header.raw(10))


def test_an_answer_is_in_the_senders_delimiters_and_character_set():
    sent = order(control_id="é\\F\\1", charset="8859/1").replace("|", "#").encode("latin-1")
    (answer,) = acknowledgements(read_header(sent), None, 0)
    assert answer.endswith(b"#8859/1\rMSA#AA#\xe9\\F\\1\r")


@given(st.text(max_size=30))
def test_any_text_stays_in_its_component(text):
    written = messages.segment("NTE", {1: ("a", text, "b"), 2: "c"})
    content = messages.message([messages.segment("MSH", {3: "X"}), written])
    assert Framer().feed(framed(content)) == [Frame(content)]
    (note,) = read_segments(content, ["NTE"], "utf-8")
    shown = "".join(" " if each < " " or each == "\x7f" else each for each in text).strip()
    assert (note.components(1), note.text(2)) == (("a", shown, "b"), "c")


_PIECES = [b"|", b"^", b"~", b"\\", b"&", b"\r", b"\n", b"\0", b"\xff", b'""', b"\\X", b"MSH|"]
_PIECES += [b"\rORC|", b"\rSPM", b"\rPID|", b"\rMRG|", b"\x1d", b"\xc2\x85"]
_edits = st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(_PIECES) | st.binary())


@given(st.sampled_from([CLEAN, merge("A", "B")]), st.lists(_edits, max_size=6))
def test_a_damaged_message_is_read_or_refused_and_can_be_answered(clean, edits):
    content, problem = bytearray(clean.encode()), None
    for share, length, piece in edits:
        start = int(share * len(content))
        content[start : start + length] = piece
    try:
        assert "\0" not in "".join(
            name for each in orders_in(bytes(content)) for name in each.specimen_ids
        )
    except Unacceptable as error:
        problem = error
    for answer in acknowledgements(read_header(bytes(content)), problem, 0):
        assert answer.count(b"\r") == (3 if problem else 2)
    with suppress(Unacceptable):
        read_acknowledgement(bytes(content))


_contents = st.binary(max_size=40).map(lambda each: each.translate(None, b"\x0b\x1c"))


@given(st.lists(st.tuples(_contents, _contents), max_size=5), st.integers(1, 50))
def test_frames_are_whole_however_the_stream_is_cut(pairs, step):
    stream = b"".join(noise + framed(content) for noise, content in pairs)
    framer = Framer(max_bytes=30)
    found = [f for at in range(0, len(stream), step) for f in framer.feed(stream[at : at + step])]
    assert found == [Frame(content[:30], len(content) > 30) for _, content in pairs]


def test_a_frame_that_never_ended_does_not_swallow_the_next():
    assert Framer().feed(b"\x0bhalf" + framed(b"whole")) == [Frame(b"whole")]


@given(st.text("ab|^~&", max_size=20))
def test_fields_are_taken_apart_as_the_hl7_library_does(written):
    def listed(part):
        return [part] if isinstance(part, str) else part

    text = f"MSH|^~\\&|A\rZZZ|{written}"
    (ours,), theirs = read_segments(text.encode(), ["ZZZ"], "ascii"), hl7.parse(text)[1]
    for number, field in enumerate(list(theirs)[1:], 1):
        nested = [list(map(listed, listed(each))) for each in field]
        assert ours.repetitions(number) == [tuple(part[0] for part in each) for each in nested]
        assert ours.subcomponents(number) == tuple(nested[0][0])
    assert ours.repetitions(len(theirs)) == []


def test_a_repetition_with_no_components_is_read_whole():
    (placed,) = orders_in(CLEAN.replace("P1^^^HOSP^MR", "P123~Q456"))
    assert placed.patient.id == "P123"
