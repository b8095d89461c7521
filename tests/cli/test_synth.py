import igb
from igb.cli.synth import size_option
from igb.store.sizes import SIZES


def test_a_graph_goes_under_igb_home_with_a_name_that_says_synthetic(cli):
    made = cli("synth", "graph", "--papers", 200, "--type", "Heterogeneous", "--width", 8, "--json")
    ds = igb.open("synthetic-igbh-200")
    assert (made["synthetic"], made["num_nodes"]) == (True, ds.num_nodes)
    assert ds.features("journal").shape[1] == 8
    assert "either --size" in cli("synth", "graph", exit_code=1)


def test_dumps_say_how_to_build_from_them(cli, tmp_path):
    output = cli("synth", "dumps", "--papers", 50, "--out", tmp_path / "my dumps")
    assert f"igb build --mag '{tmp_path}/my dumps/mag'" in output


def test_the_sizes_on_offer_are_the_official_ones():
    (option,) = size_option(lambda: None).__click_params__
    assert list(option.type.choices) == list(SIZES)
