import numpy as np
import pytest
from scipy import ndimage

from thervis import ThervisError, blur, blur_kernel
from thervis.data.blur import camera_path


@pytest.mark.parametrize(
    ("length", "shake", "distance"),
    [(30, 0.005, 0.16), (30, 0.01, 0.12), (60, 0.005, 0.12), (60, 0.01, 0.09)],
)
def test_paths_have_the_statistics_of_the_authors_generator(length, shake, distance):
    paths, jolts = zip(*(camera_path(seed, length, shake) for seed in range(400)), strict=True)
    assert np.mean([abs(path[-1]) for path in paths]) / length == pytest.approx(distance, abs=0.02)
    assert np.mean(jolts) == pytest.approx(200 * shake, rel=0.2)
    assert np.abs(np.diff(paths[0])) == pytest.approx(np.full(1999, length / 1999))


def centroid(kernel):
    return np.array(ndimage.center_of_mass(kernel)) - len(kernel) // 2


def test_natural_kernels_keep_the_image_in_place_and_published_ones_shift_it():
    natural = [blur_kernel(seed) for seed in range(20)]
    published = [blur_kernel(seed, "published") for seed in range(300)]
    assert [kernel.sum() for kernel in natural + published] == pytest.approx([1] * 320, abs=1e-5)
    assert np.abs([centroid(kernel) for kernel in natural]).max() < 1e-4
    assert np.mean([centroid(k) for k in published], axis=0) == pytest.approx([1.75, 1.75], abs=0.3)


def test_natural_blur_is_a_convolution_with_mirrored_borders(photo):
    expected = ndimage.convolve(photo.astype(float), blur_kernel(3)[..., None], mode="mirror")
    assert np.abs(blur(photo, 3) - expected).max() < 0.51


def test_published_blur_has_black_borders_and_stretched_contrast(photo):
    dull = photo // 2 + 60
    stretched = (dull - dull.min()) / np.ptp(dull)
    expected = ndimage.convolve(stretched, blur_kernel(3, "published")[..., None], mode="constant")
    expected = 255 * (expected - expected.min()) / np.ptp(expected)
    assert np.abs(blur(dull, 3, "published") - expected).max() < 0.51


def test_the_seed_decides_the_blur(photo):
    assert np.array_equal(blur(photo, 1), blur(photo, 1))
    assert not np.array_equal(blur(photo, 1), blur(photo, 2))


def test_a_single_pixel_survives():
    assert blur(np.full((1, 1, 3), 77, "u1")).tolist() == [[[77] * 3]]


@pytest.mark.parametrize("wrong", [{"style": "fancy"}, {"length": 0}, {"shake": float("nan")}])
def test_impossible_settings_are_refused(photo, wrong):
    with pytest.raises(ThervisError, match="must be"):
        blur(photo, **wrong)
