import pytest

import igb


def test_json_has_both_sets_of_figures(cli, academic, tmp_path):
    printed = cli("subset", academic.path, "--papers", 100, "--out", tmp_path / "ds", "--json")
    assert printed["num_nodes"]["paper"] == 100
    for side, path in (("subset", printed["path"]), ("parent", academic.path)):
        info = cli("info", path, "--json")
        assert printed[side]["num_edges"] == info["num_edges"]
        assert printed[side]["tasks"]["coarse"]["homophily"] == pytest.approx(info["homophily"])
        assert printed[side]["isolated"] == info["degrees"]["cites"]["isolated"]


def test_people_are_told_what_was_missed(cli, papers):
    assert "Every target was met" in cli("subset", papers.path, "--papers", 140)
    assert igb.open("ds-140").num_nodes == {"paper": 140}
    assert "Target not met: The mean degree" in cli("subset", papers.path, "--papers", 500)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "either --size"),
        (["--size", "tiny", "--papers", 5], "either --size"),
        (["--size", "Tiny"], "has 500 papers, so it has no subset of 100,000"),
    ],
)
def test_mistakes_get_one_message(cli, papers, options, message):
    assert message in cli("subset", papers.path, *options, exit_code=1)
