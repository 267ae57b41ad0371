import math

import pytest
import torch
from torchmetrics.functional.classification import multiclass_f1_score, multiclass_recall

from vitlab.reports.accuracy import accuracy_report
from vitlab.training.evaluation import Accuracy
from vitlab.training.statistics import statistics_of


def accuracy_of(predictions, labels):
    predictions, labels = torch.as_tensor(predictions), torch.as_tensor(labels)
    return Accuracy(
        len(labels), 100 * int((predictions == labels).sum()) / len(labels), None, predictions, labels
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_figures_equal_torchmetrics_and_wilsons_formula(seed):
    predictions, labels = torch.randint(4, (2, 90), generator=torch.Generator().manual_seed(seed))
    found, share, z = (
        statistics_of(accuracy_of(predictions, labels)),
        (predictions == labels).double().mean(),
        1.959964,
    )
    margin = z * math.sqrt(share * (1 - share) / 90 + z**2 / 4 / 90**2)
    interval = [(share + z**2 / 180 + side * margin) / (1 + z**2 / 90) for side in (-1, 1)]
    means = [metric(predictions, labels, 4) for metric in (multiclass_recall, multiclass_f1_score)]
    expected = [100 * float(value) for value in (*interval, *means, labels.bincount().max() / 90)]
    assert list(found) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("found", "verdict"),
    [(0, "does no better than the majority"), (2, "not clearly better"), (10, "95% interval")],
)
def test_a_model_is_read_against_the_majority_class(found, verdict):
    accuracy = accuracy_of([0] * (100 - found) + [1] * found, [0] * 90 + [1] * 10)
    report = accuracy_report(accuracy, ["well", "ill"], "100 test images")
    assert verdict in report.conclusions[-1] and "always answering well" in report.conclusions[-1]
    cells = {(label, answer): n for label, answer, n in report.csv_files["confusion"].rows}
    assert (cells["well", "well"], cells.get(("ill", "well"), 0)) == (90, 10 - found)
