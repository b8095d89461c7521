def test_a_set_is_added_once_and_the_default_stays(cli):
    cli("synth", "graph", "--papers", 50, "--width", 8)
    assert "use --features random" in cli("build-embeddings", "--model", "random")
    assert "already" in cli("build-embeddings", "--model", "random")
    made = cli("build-embeddings", "--model", "random", "--name", "control", "--json")
    assert (made["name"], made["width"], made["is_new"]) == ("control", 1024, True)
    assert "no text" in cli("build-embeddings", exit_code=1)
