"""The compiled parsers, beside Python's own."""

import json
import math
import random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from igb.pipelines.build.formats import jsonlines
from igb.pipelines.build.formats.cells import MALFORMED, MISSING, Cells
from igb.pipelines.build.formats.inverted import abstracts
from igb.pipelines.build.formats.scan import PADDING
from igb.pipelines.build.keys import ABSENT, AMBIGUOUS, KeyMap

COLUMNS = ("text", "items[].id", "items[].tags[]")
texts = st.text('"\\{[]},:/ nu\n\r\t\b\f\x01\x7fé\u07ff数\uffff😀')
anything = st.recursive(
    st.none() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
items = st.fixed_dictionaries(
    {},
    optional={
        "other": anything,
        "id": st.integers(0, 2**63 - 1),
        "tags": st.none() | st.lists(texts, max_size=3),
    },
)
records = st.fixed_dictionaries(
    {}, optional={"tex": anything, "text": st.none() | texts, "items": st.lists(items, max_size=3)}
)


def scanned(lines):
    return jsonlines._Block("\n".join(lines).encode() + PADDING, COLUMNS)


def cells(*values):
    return Cells.of(pa.array(values, pa.string()))


@given(st.lists(records, max_size=4), st.booleans(), st.sampled_from([(",", ":"), (" , ", " : ")]))
def test_json_columns(rows, as_ascii, separators):
    block = scanned(json.dumps(row, ensure_ascii=as_ascii, separators=separators) for row in rows)
    held = [(n, item) for n, row in enumerate(rows) for item in row.get("items", ())]
    tags = [(n, tag or None) for n, (_, item) in enumerate(held) for tag in item.get("tags") or ()]
    assert not block.rejected
    assert block["text"].text().to_pylist() == [row.get("text") or None for row in rows]
    assert block.parents("items[]").tolist() == [n for n, _ in held]
    assert block["items[].id"].integers().tolist() == [item.get("id", MISSING) for _, item in held]
    found = block.parents("items[].tags[]").tolist(), block["items[].tags[]"].text().to_pylist()
    assert list(zip(*found, strict=True)) == tags


def test_every_cut_line_is_rejected_and_spares_the_next():
    line = json.dumps({"a": [{"b": '\\"}'}], "items": [{"id": 12, "tags": ["é"]}], "text": "x"})
    bad = [*(line[:cut] for cut in range(1, len(line))), line + line, "[1]", "{" * 100_000]
    block = scanned(text for cut in bad for text in (cut, line))
    assert sorted(block.rejected) == list(range(0, 2 * len(bad), 2))
    rest = block.select(np.arange(len(block)) % 2 == 1)
    assert rest["items[].id"].integers().tolist() == [12] * len(bad)


def test_dense_lists_and_half_surrogates():
    block = scanned([json.dumps({"text": "a\ud83d\0b", "items": [{"tags": [1] * 5000}]})])
    assert block["text"].text().to_pylist() == ["a\ufffdb"]
    assert len(block["items[].tags[]"]) == 5000


def test_integers():
    given = cells("0", "", str(2**63 - 1), str(2**63), str(2**64 + 5), "-1", "1.0", "1e3", "W1")
    assert given.integers().tolist() == [0, MISSING, 2**63 - 1, *[MALFORMED] * 6]
    assert cells("https://x/W12", "w3", "4", "A5", "W").integers("W").tolist() == [12, 3, 4, -2, -2]


@given(st.floats(-1e9, 1e9, allow_subnormal=False).filter(lambda x: not 0 < abs(x) < 1e-200))
def test_floats(value):
    found = cells(repr(value), f"{value:E}", "", "1.2.3", "NaN", "1e").floats()
    assert found[:2] == pytest.approx([value, float(f"{value:E}")], rel=1e-12, abs=0)
    assert all(map(math.isnan, found[2:]))


@given(st.lists(st.lists(st.none() | texts.filter(bool), max_size=12), max_size=3), st.booleans())
def test_abstracts(papers, wrapped):
    def index(words):
        places = {word: [n for n, w in enumerate(words) if w == word] for word in words if word}
        return {"InvertedIndex": places, "IndexLength": len(words)} if wrapped else places

    found, broken = abstracts(cells(*(json.dumps(index(words)) for words in papers)))
    assert found.to_pylist() == [" ".join(filter(None, words)) or None for words in papers]
    assert not broken.any()


def test_broken_abstracts_spare_the_next():
    good = '{"IndexLength":3,"InvertedIndex":{"a":[0,2],"b\\"":[1]}}'
    huge = json.dumps({"x" * 1000: list(range(1000))})
    bad = [*(good[:cut] for cut in range(1, len(good))), '{"a":[-1]}', '{"a":[99999999999]}', huge]
    found, broken = abstracts(cells(*(text for cut in bad for text in (cut, good))))
    assert found.to_pylist() == [None, 'a b" a'] * len(bad)
    assert broken.tolist() == [True, False] * len(bad)


@pytest.mark.parametrize("size", [0, 1, 5, 3000])
def test_key_map(size):
    draw, expected = random.Random(size), {}
    keys = [draw.randrange(-1, size) << draw.choice([0, 32, 50]) for _ in range(size)]
    values = [draw.randrange(2) for _ in keys]
    for key, value in zip(keys, values, strict=True):
        expected[key] = value if expected.get(key, value) == value else AMBIGUOUS
    asked = [*keys, -2, -1, *range(size, 2 * size)]
    found = KeyMap.of(np.array(keys), np.array(values))[np.array(asked)]
    assert found.tolist() == [expected.get(key, ABSENT) if key >= 0 else ABSENT for key in asked]
