"""The main job on real records, through the command line."""

from sentence_transformers import SentenceTransformer


def test_build_embed_and_train_in_both_frameworks(cli, real_data, tmp_path):
    # The real model, reading only the start of each paper: whole abstracts would take minutes.
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    model.max_seq_length = 48
    model.save(str(tmp_path / "minilm"))
    sources, ds = real_data / "mag-s2-3000", tmp_path / "ds"
    cli("build", "--mag", sources / "mag", "--s2", sources / "s2", "--out", ds)
    cli("build-embeddings", ds, "--model", tmp_path / "minilm")
    assert cli("verify", ds, "--json")["ok"]
    assert cli("info", ds, "--json")["num_edges"]["cites"] == 14_390
    for options in (["--model=sage", "--framework=pyg"], ["--model=rsage", "--framework=dgl"]):
        result = cli("train", ds, *options, "--epochs=25", "--json")
        assert result["test_accuracy"] >= 0.82 > 0.65 > result["majority_baseline"]
