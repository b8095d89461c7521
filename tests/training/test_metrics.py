import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score

from igb.training.metrics import Tally


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(-1, 5)), max_size=60), st.integers(1, 9))
def test_scores_over_uneven_batches_equal_scikit_learn(pairs, batch_size):
    predictions, labels = torch.tensor([(0, 1), *pairs]).T
    tally = Tally(10)
    for batch in zip(predictions.split(batch_size), labels.split(batch_size), strict=True):
        tally.add(*batch)
    known = labels[labels >= 0], predictions[labels >= 0]
    assert tally.accuracy == pytest.approx(accuracy_score(*known))
    assert tally.macro_f1 == pytest.approx(f1_score(*known, average="macro"))
    assert tally.share(tally.commonest_class) == known[0].bincount().max().item() / len(known[0])


def test_nothing_labelled_scores_zero():
    tally = Tally(3)
    tally.add(torch.tensor([1]), torch.tensor([-1]))
    assert (tally.total, tally.accuracy, tally.macro_f1) == (0, 0, 0)
