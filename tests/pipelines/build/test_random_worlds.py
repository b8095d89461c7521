"""Random messy sources, beside a plain Python statement of the rules."""

import random
from collections import Counter, defaultdict

import pytest

from igb.pipelines.build.job import Sizes

FIELDS = ["Art", "Biology", "Physics"]


def world(seed):
    draw = random.Random(seed)

    def doi():
        return draw.choice([None, f"10.1/{draw.choice('aA')}{draw.randrange(40)}"])

    def pairs(ids):
        return [(draw.choice(ids), draw.choice(ids)) for _ in range(150)]

    ids = [draw.choice([0, 2**53, 2**62]) + n for n in range(1, 46)]
    names = {author: draw.choice("abcdefgh") for author in (*range(1, 25), *range(101, 125))}
    claims = draw.sample(ids[:40], 20) + [None] * 25
    return {
        "mag": [{"id": n, "doi": doi(), "year": draw.choice([None, 2000])} for n in ids[:40]],
        "references": pairs(ids),
        "scores": [
            (draw.choice(ids), draw.choice(FIELDS), draw.randrange(3) / 2) for _ in range(50)
        ],
        "authors": [(draw.choice(ids), a := draw.randrange(1, 25), names[a]) for _ in range(70)],
        "s2": [
            {
                "id": number,
                "mag": claim,
                "doi": doi(),
                "year": draw.choice([None, 1990]),
                "fields": [(draw.choice(FIELDS), "external")] * draw.randrange(2),
                "authors": [(a, names[a]) for a in draw.sample(range(101, 125), 2)],
            }
            for number, claim in enumerate(claims, 1)
        ],
        "citations": pairs(range(1, 50)),
    }


def merged(world):
    mag = {paper["id"]: paper for paper in world["mag"]}
    sides = [[(p["doi"] or "").lower() for p in world[side]] for side in ("mag", "s2")]
    single = {doi for doi in sides[0] if doi and all(side.count(doi) == 1 for side in sides)}
    by_doi = {doi: paper for doi, paper in zip(sides[0], mag, strict=True) if doi in single}
    key = {
        paper["id"]: paper["mag"] or by_doi.get(doi) or f"s{paper['id']}"
        for paper, doi in zip(world["s2"], sides[1], strict=True)
    }
    years, classes = {n: paper["year"] for n, paper in mag.items()}, dict.fromkeys(mag)
    for paper, field, _ in sorted(world["scores"], key=lambda row: (-row[2], row[1])):
        if paper in mag:
            classes[paper] = classes[paper] or field
    written, namesakes = {(p, a) for p, a, _ in world["authors"] if p in mag}, defaultdict(set)
    for paper in world["s2"]:
        own = key[paper["id"]]
        years[own] = years.get(own) or paper["year"]
        classes[own] = classes.get(own) or next((field for field, _ in paper["fields"]), None)
        for author, name in paper["authors"]:
            namesakes[author] |= {a for p, a, n in world["authors"] if (p, n) == (own, name)}
    has_authors = {paper for paper, _ in written}
    for paper in world["s2"]:  # A paper's record by MAG id comes before its record by DOI.
        if (own := key[paper["id"]]) not in has_authors:
            has_authors.add(own)
            for author, _ in paper["authors"]:
                same = namesakes[author]
                written.add((own, min(same) if len(same) == 1 else f"s{author}"))
    cites = {(a, b) for a, b in world["references"] if a in mag and b in mag}
    cites |= {(key[a], key[b]) for a, b in world["citations"] if a in key and b in key}
    return years, classes, {(a, b) for a, b in cites if a != b}, written


@pytest.mark.parametrize("seed", range(8))
def test_the_build_follows_the_rules(dumps, seed):
    made = world(seed)
    dumps.mag(*made["mag"], **{name: made[name] for name in ("references", "scores", "authors")})
    dumps.s2(*made["s2"], citations=made["citations"])
    built = dumps.build(sizes=Sizes(chunk_bytes=1500, bucket_nodes=32, held_bytes=200))
    found = built.values("year"), built.classes(), built.edges(), built.edges("written_by")
    assert found == merged(made)
    citations = Counter(built.report["citations"])
    assert citations.pop("rows") == 300 == citations.total()
