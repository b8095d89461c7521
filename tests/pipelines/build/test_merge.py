"""The merge rules, one by one."""

import csv

import pytest

from igb.errors import InputError
from igb.pipelines.build import labels


def test_papers_match_by_mag_id_then_by_doi_without_case(dumps):
    dumps.mag({"id": 1, "doi": "10.1/A"}, {"id": 2, "doi": "10.1/B"}, {"id": 3, "doi": "10.1/C"}, 4)
    dumps.s2(
        {"id": 11, "mag": 1, "doi": "10.1/c"},
        {"id": 12, "mag": 99, "doi": "https://doi.org/10.1/b"},
        {"id": 13},
        {"id": 14, "mag": 98},
    )
    built = dumps.build()
    assert built.values("s2_id") == {1: 11, 2: 12, 3: None, 4: None, "s13": 13, 98: 14}
    assert built.values("doi")[2] == "10.1/b"
    counts = built.report["papers"]["s2"]
    assert (counts["matched_by_mag_id"], counts["matched_by_doi"], counts["new"]) == (1, 1, 2)


def test_a_doi_that_either_side_repeats_matches_nothing(dumps):
    dumps.mag({"id": 1, "doi": "10.1/A"}, {"id": 2, "doi": "10.1/a"}, {"id": 3, "doi": "10.1/B"})
    dumps.s2({"id": 11, "doi": "10.1/a"}, {"id": 12, "doi": "10.1/b"}, {"id": 13, "doi": "10.1/B"})
    assert dumps.build().keys() == [1, 2, 3, "s11", "s12", "s13"]


def test_mag_wins_where_both_have_a_value(dumps):
    dumps.mag({"id": 1, "title": "MAG", "year": 2001}, 2, 3, abstracts={1: "mag"})
    dumps.s2(
        *({"id": 10 + n, "mag": n, "title": "S2", "year": 1999} for n in (1, 2)),
        abstracts={11: "s2", 12: "s2"},
    )
    built = dumps.build()
    assert built.column("title") == ["MAG", "S2", None]
    assert built.column("abstract") == ["mag", "s2", None]
    assert built.column("year") == [2001, 1999, None]
    assert built.ds.years().tolist() == [2001, 1999, -1]


def test_records_that_claim_one_mag_id_are_one_paper(dumps):
    dumps.mag(1, 2)
    dumps.s2(
        *({"id": n, "mag": mag} for n, mag in ((12, 1), (11, 1), (13, 2), (14, 7), (15, 7))),
        citations=[(12, 13), (15, 11), (11, 12)],
        abstracts={12: "only the second has one"},
    )
    built = dumps.build()
    assert built.values("s2_id") == {1: 11, 2: 13, 7: 14}
    assert built.edges() == {(1, 2), (7, 1)}
    assert built.values("abstract")[1] == "only the second has one"


def test_a_record_that_lists_several_mag_ids_matches_by_one_that_exists(dumps):
    dumps.mag(1, 2, 3)
    dumps.s2({"id": 11, "mag": "2,1"}, {"id": 12, "mag": "9,3"}, {"id": 13, "mag": "8,7"})
    assert dumps.build().values("s2_id") == {1: None, 2: 11, 3: 12, 8: 13}


def test_families_collapse_into_their_main_version(dumps):
    dumps.mag(
        {"id": 1, "family": 2, "title": "Preprint", "year": 2000},
        {"id": 2, "family": 2, "title": "Article"},
        3,
        *({"id": n, "family": 9} for n in (5, 4)),
        references=[(1, 3), (2, 3), (2, 1), (3, 5)],
        scores=[(1, "Art", 0.9), (2, "Physics", 0.1)],
        authors=[(1, 7, "Early"), (2, 8, "Late")],
    )
    dumps.s2({"id": 11, "mag": 1}, {"id": 12, "mag": 2})
    built = dumps.build()
    assert built.values("title") == {2: "Article", 3: None, 4: None}
    assert (built.values("year")[2], built.values("s2_id")[2]) == (2000, 12)
    assert built.edges() == {(2, 3), (3, 4)}
    assert built.classes()[2] == "Physics"
    assert built.edges("written_by") == {(2, 8)}
    assert dumps.build(keep_families=True).keys() == [1, 2, 3, 4, 5]


def test_coarse_class(dumps):
    model, external = "s2-fos-model", "external"
    scores = [(1, "Art", 0.2), (1, "Physics", 0.7), (2, "Physics", 0.5), (2, "Biology", "5E-1")]
    dumps.mag(1, 2, 3, 4, 5, scores=scores)
    dumps.s2(
        {"id": 11, "mag": 1, "fields": [("Art", external)]},
        {
            "id": 13,
            "mag": 3,
            "fields": [
                ("Art", model),
                *((c, external) for c in ("Law", "Political Science", "Art")),
            ],
        },
        {"id": 14, "mag": 4, "fields": [("Law", external), ("GEOLOGY", model), ("Art", model)]},
        {"id": 15, "mag": 5, "fields": [("Law", external)]},
    )
    built = dumps.build()
    assert list(built.classes().values()) == [
        "Physics",
        "Biology",
        "Political science",
        "Geology",
        None,
    ]
    assert built.ds.class_names() == sorted(dumps.field)


def test_fine_class(dumps, monkeypatch):
    sets = [(30,)] * 5 + [(20, 100)] * 5 + [(100,)] * 6 + [(20,)] * 4 + [(20, 30)] * 5 + [()]
    scores = [(paper, field, 0.5) for paper, own in enumerate(sets, 1) for field in own]
    scores += [(1, 20, 0), (2, 7, 0.9), (3, 30, 0.1)]
    dumps.mag(*range(1, len(sets) + 1), scores=scores, levels={20: 1, 30: 1, 100: 1, 7: 2})
    built = dumps.build()
    assert built.ds.class_names("fine") == ["F100", "F20 + F30", "F20 + F100", "F30"]
    assert built.ds.labels("fine").tolist() == [3] * 5 + [2] * 5 + [0] * 6 + [-1] * 4 + [1] * 5 + [
        -1
    ]
    assert [len(built.ds.split(part, "fine")) for part in ("train", "val", "test")] == [12, 4, 5]
    monkeypatch.setattr(labels, "FINE_CLASSES", 2)
    assert dumps.build().ds.class_names("fine") == ["F100", "F20 + F30"]


def test_topics_leave_out_the_fields_that_are_labels(dumps):
    scores = [(1, "Art", 0.5), (1, 5, 0.5), (1, 6, 0.5), (1, 7, 0), (1, 8, 0.5)]
    dumps.mag(1, scores=scores, levels={5: 1, 6: 2, 7: 3})
    built = dumps.build()
    assert (built.edges("topic"), built.column("name", "fos")) == ({(1, 6)}, ["F6"])
    assert dumps.build(label_topics=True).edges("topic") == {
        (1, 5),
        (1, 6),
        (1, dumps.field["Art"]),
    }


def test_authors(dumps):
    mag = [(1, 1, "Ann Ö", 70), (1, 1, "Ann Ö", 71), (1, 2, "Bo"), (2, 3, "Bo"), (1, 4, "Cy")]
    dumps.mag(1, 2, 3, authors=[*mag, (1, 5, "Cy"), (2, 6, "D. Lee")])
    dumps.tsv(
        "Authors.txt", [(6, 0, "", "Di Lee", "", 0, 0, 0, ""), (9, 0, "", "Idle", "", 0, 0, 0, "")]
    )
    people = [(51, "ann  ö"), (52, "Bo"), (53, "Cy"), (54, "Di Lee"), (55, "Ann Ö")]
    dumps.s2(
        {"id": 11, "mag": 1, "authors": [*people[:3], (56, "Only here")]},
        {"id": 12, "mag": 2, "authors": [people[1], people[3]]},
        {"id": 13, "mag": 3, "authors": people},
    )
    built = dumps.build()
    assert built.edges("written_by") == {(p, a) for p, a, *_ in mag} | {(1, 5), (2, 6)} | {
        (3, author) for author in (1, "s52", "s53", 6, "s55")
    }
    assert built.edges("affiliated_to") == {(1, 70), (1, 71)}
    assert built.values("name", "author")[6] == "Di Lee"
    assert built.values("s2_id", "author")[1] == 51


def test_venues_and_languages(dumps):
    dumps.mag({"id": 1, "journal": 5}, {"id": 2, "conference": 5}, 3)
    dumps.tsv("ConferenceSeries.txt", [(5, 0, "kdd", "KDD", 0, 0, 0, "")])
    codes = [(1, "fr"), (1, "en"), (1, "fr"), (2, "zh_chs;en"), (2, "zh_cht"), (3, "")]
    dumps.tsv("PaperUrls.txt", [(paper, 1, "c:\\url", code) for paper, code in codes])
    built = dumps.build()
    assert (built.edges("published"), built.edges("venue")) == ({(1, 5)}, {(2, 5)})
    assert built.column("name", "conference") == ["KDD"]
    assert built.column("language") == ["fr", "zh_chs", None]


@pytest.fixture
def disputed(dumps):
    scores = [(paper, "Art", 1) for paper in (1, 2, 3)]
    dumps.mag({"id": 1, "title": '=1+1, "x"'}, 2, 3, scores=scores)
    fields = {1: "Physics", 2: "Art", 3: "History"}
    dumps.s2(*({"id": 10 + n, "mag": n, "fields": [(f, "external")]} for n, f in fields.items()))
    return dumps


def test_conflicts_are_listed_and_can_be_ruled_on(disputed):
    first = disputed.build()
    listed = first.ds.path / "tables" / "label_conflicts.csv"
    rows = list(csv.DictReader(listed.read_text().splitlines()))
    assert [list(row.values()) for row in rows] == [
        ["1", "11", "Art", "Physics", "", '\'=1+1, "x"'],
        ["3", "13", "Art", "History", "", ""],
    ]
    assert first.report["labels"]["coarse"]["conflicts"] == 2
    with pytest.raises(InputError, match="Move it out"):
        disputed.build(first.ds.path, rulings=listed, overwrite=True)

    text = listed.read_text().replace('"Physics",', '"Physics",physics')
    second = disputed.build(rulings=disputed.write("rulings.csv", text))
    assert second.classes() == {1: "Physics", 2: "Art", 3: "Art"}
    again = disputed.build(rulings=second.ds.path / "tables" / "label_conflicts.csv")
    assert again.classes() == second.classes()


def test_rulings_as_a_spreadsheet_saves_them(disputed):
    text = (
        "\ufeffMy rulings\r\n\r\nS2 ID; Ruling\r\n11; computer  SCIENCE\r\n;\r\n13;none\r\n99;Art"
    )
    built = disputed.build(rulings=disputed.write("rulings.csv", text))
    assert built.classes() == {1: "Computer science", 2: "Art", 3: None}
    assert built.report["rulings"] == {"rows": 3, "used": 2, "unknown_paper": 1}


def test_a_rounded_id_beside_a_whole_one(disputed):
    text = "mag_id;s2_id;ruling\n1;5.75104E+18;Physics\n2,28E+09;13;Biology"
    built = disputed.build(rulings=disputed.write("rulings.csv", text))
    assert built.classes() == {1: "Physics", 2: "Art", 3: "Biology"}


@pytest.mark.parametrize("without", [{}, {"mag": None}])
def test_rulings_by_a_mag_id_that_s2_gave(dumps, without):
    dumps.mag(1)
    dumps.s2({"id": 11, "mag": 1}, {"id": 12, "mag": 777})
    rulings = dumps.write("rulings.csv", "mag_id,ruling\n777,Art\n778,Art")
    built = dumps.build(rulings=rulings, **without)
    assert built.classes() == {1: None, 777: "Art"}
    assert built.report["rulings"] == {"rows": 2, "used": 1, "unknown_paper": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mag_id,ruling\n1,Law", "Line 2 .* rules 'Law'"),
        ("mag_id,ruling\n2.28E+09,Art", "Line 2 .* all its digits"),
        ("mag_id,s2_id,ruling\n1,x,Art", "Line 2 .* all its digits"),
        ("mag_id,ruling\n,Art", "no id"),
        ("id,class\n1,Art", "needs a header"),
        ("mag_id,s2_id,ruling\n1,,Art\n,11,Physics", "Lines 2 and 3"),
    ],
)
def test_bad_rulings(disputed, text, message):
    with pytest.raises(InputError, match=message):
        disputed.build(rulings=disputed.write("rulings.csv", text))
