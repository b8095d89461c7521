import json
import pickle
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sentence_transformers import SentenceTransformer

from igb.errors import InputError
from igb.pipelines.embeddings.encoder import Encoder, token_batches
from igb.pipelines.embeddings.names import SHORT_NAMES, resolve
from igb.pipelines.synth.vocabulary import TERMS


@given(st.lists(st.integers(0, 600), max_size=200), st.integers(1, 2000))
def test_batches_hold_every_text_once_within_the_budget(lengths, budget):
    lengths = np.array(lengths, int)
    batches = list(token_batches(lengths, budget))
    assert sorted(row for batch in batches for row in batch) == list(range(len(lengths)))
    assert all(len(batch) == 1 or len(batch) * lengths[batch].max() <= budget for batch in batches)


def test_minilm_gives_the_rows_of_a_default_encode():
    texts = [" ".join(TERMS[n : n + size]) for n, size in enumerate([1, 9, 340, 3, 60, 12, 11] * 3)]
    texts += ["Über die spezielle Relativitätstheorie", "深層学習"]
    encoder = Encoder(SHORT_NAMES["minilm"])
    expected = SentenceTransformer(SHORT_NAMES["minilm"]).encode(texts)
    assert (encoder.encode(texts) * expected).sum(axis=1).min() >= 0.9999
    made = encoder.describe()
    assert (made["pooling"], made["max_tokens"], made["precision"]) == ("mean", 256, "float32")
    assert len(made["revision"]) == 40


def test_a_worker_gets_the_model_by_name_and_loads_it_once(toy_model):
    encoder = Encoder(str(toy_model))
    sent = pickle.dumps(encoder)
    assert len(sent) < 1000
    assert pickle.loads(sent) is pickle.loads(sent)
    assert np.array_equal(pickle.loads(sent).encode(["cell"]), encoder.encode(["cell"]))


def test_code_that_comes_with_a_model_is_not_run(toy_model, tmp_path):
    folder = shutil.copytree(toy_model, tmp_path / "model")
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Pool: ...")
    modules = json.loads((folder / "modules.json").read_text())
    modules[-1]["type"] = "custom.Pool"
    (folder / "modules.json").write_text(json.dumps(modules))
    with pytest.raises(InputError, match="code of its own"):
        Encoder(str(folder))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("typed", ["minilm", " MiniLM ", "all-MiniLM-L6-v2", SHORT_NAMES["minilm"]])
def test_each_spelling_of_a_model_names_one_feature_set(typed):
    assert resolve(typed) == ("sentence-transformers/all-MiniLM-L6-v2", "minilm")


def test_other_models_give_their_last_name_to_the_set(tmp_path):
    (tmp_path / "my model").mkdir()
    assert resolve("intfloat/e5-small-v2") == ("intfloat/e5-small-v2", "e5-small-v2")
    assert resolve(f"{tmp_path}/my model/") == (str(tmp_path / "my model"), "my-model")
