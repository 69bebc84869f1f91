import cv2
import numpy as np
import pytest
from sklearn import metrics

from thervis import blur
from thervis.metrics.classification import score
from thervis.metrics.quality import psnr, ssim


def test_psnr(photo):
    assert psnr(np.full((4, 4), 9, "u1"), np.full((4, 4), 10, "u1")) == pytest.approx(
        48.13, abs=0.01
    )
    assert psnr(photo, blur(photo)) == pytest.approx(cv2.PSNR(photo, blur(photo)))


def test_ssim_matches_its_papers_formula(photo):
    def mean(image):
        return cv2.GaussianBlur(image, (11, 11), 1.5)[5:-5, 5:-5]

    x, y = photo.astype(float), blur(photo).astype(float)
    mx, my, c1, c2 = mean(x), mean(y), 2.55**2, 7.65**2
    structure = (2 * (mean(x * y) - mx * my) + c2) / (mean(x * x + y * y) - mx**2 - my**2 + c2)
    expected = np.mean((2 * mx * my + c1) / (mx**2 + my**2 + c1) * structure)
    assert ssim(photo, blur(photo)) == pytest.approx(expected, abs=1e-6)


def test_classification_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    truth = rng.choice(14, 300, p=np.arange(1, 15) / 105)
    probabilities = rng.random((300, 14)) + 0.4 * np.eye(14)[truth]
    predicted = probabilities.argmax(axis=1)
    scores = score(truth, probabilities)

    for k in (1, 5, 10):
        expected = metrics.top_k_accuracy_score(truth, probabilities, k=k, labels=range(14))
        assert scores.overall[f"top{k}"] == pytest.approx(100 * expected)
    by_class = metrics.precision_recall_fscore_support(truth, predicted, zero_division=0)
    for name, expected in zip(("ppv", "tpr", "f1"), by_class, strict=False):
        assert scores.by_class[name] == pytest.approx(100 * expected)
        assert scores.overall[name] == pytest.approx(100 * expected.mean())
    one_vs_rest = [metrics.accuracy_score(truth == k, predicted == k) for k in range(14)]
    assert scores.overall["acc"] == pytest.approx(100 * np.mean(one_vs_rest))
    assert np.array_equal(scores.confusion, metrics.confusion_matrix(truth, predicted))


def test_a_class_without_test_images_costs_a_perfect_model_nothing():
    truth = np.array([0, 0, 2, 3])
    assert set(score(truth, np.eye(4)[truth]).overall.values()) == {100}
