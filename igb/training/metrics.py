"""Scores over a whole pass, kept as three counts for each class."""

import torch
from torch import Tensor


class Tally:
    """Add batches, then read the scores. Unlabelled papers (-1) are left out."""

    def __init__(self, num_classes: int, device: torch.device | str = "cpu") -> None:
        # One tensor, so that processes can pool their tallies with one sum.
        self.counts = torch.zeros((3, num_classes), dtype=torch.int64, device=device)
        self.actual, self.predicted, self.correct = self.counts

    def add(self, predictions: Tensor, labels: Tensor) -> None:
        """Count a batch's predicted classes against the true ones."""
        labelled, classes = (labels >= 0).long(), labels.clamp(min=0)
        self.actual.index_add_(0, classes, labelled)
        self.predicted.index_add_(0, predictions, labelled)
        self.correct.index_add_(0, classes, (predictions == labels).long())

    @property
    def total(self) -> int:
        return int(self.actual.sum())

    @property
    def accuracy(self) -> float:
        return int(self.correct.sum()) / max(self.total, 1)

    @property
    def macro_f1(self) -> float:
        """The mean F1 over the classes that occur or are predicted, as in scikit-learn."""
        actual, predicted, correct = self.counts.cpu().double()
        present = actual + predicted > 0
        return float((2 * correct / (actual + predicted))[present].mean().nan_to_num())

    @property
    def commonest_class(self) -> int:
        return int(self.actual.argmax())

    def share(self, label: int) -> float:
        """Return the accuracy of always answering `label`."""
        return int(self.actual[label]) / max(self.total, 1)
