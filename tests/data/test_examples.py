import time

import numpy as np
import pytest

from thervis import ThervisError, stack_tiles
from thervis.data import pipeline
from thervis.data.degradation import Degradation
from thervis.data.examples import ClassificationExamples, Order, RestorationExamples
from thervis.data.transforms import enlarge, turn_and_flip
from thervis.metrics.quality import psnr


def test_tiles_run_left_to_right_then_down_with_their_channels_together():
    image = np.random.default_rng(0).integers(256, size=(600, 600, 3), dtype="u1")
    stack = stack_tiles(image)
    assert stack.shape == (200, 200, 75)
    assert np.array_equal(stack[..., 3:6], image[:200, 100:300])
    assert np.array_equal(stack[..., 15:18], image[100:300, :200])
    assert np.array_equal(stack_tiles(image[..., 0])[..., 24], image[400:, 400:, 0])
    with pytest.raises(ThervisError, match="600 x 600"):
        stack_tiles(image[:300])


def test_the_variants_are_the_eight_turns_and_flips():
    image = np.arange(9, dtype="u1").reshape(3, 3)
    expected = {np.rot90(one, k).tobytes() for one in (image, image[:, ::-1]) for k in range(4)}
    assert {turn_and_flip(image, variant).tobytes() for variant in range(8)} == expected


def test_super_resolution_protocols(photo):
    stripes = np.tile(np.array([0, 90, 0, 30, 30, 240], "u1"), (3, 1))
    assert Degradation().pair("upscale", stripes, 0)[0].tolist() == [[30, 100]]
    assert Degradation(filter="nearest").pair("upscale", stripes, 0)[0].tolist() == [[90, 30]]
    small, target = Degradation("published").pair("upscale", photo, 0)
    assert small.shape == (200, 200, 3)
    assert np.array_equal(target, enlarge(photo, 2))


def test_an_epoch_holds_every_variant_of_every_item_in_a_new_order():
    order = Order([1, 1, 1], seed=0)
    first, second = ([order.at(at)[:2] for at in range(start, start + 24)] for start in (0, 24))
    assert sorted(first) == sorted(second) == [(i, v) for i in range(3) for v in range(8)]
    assert first != second


@pytest.mark.parametrize("task", ["deblur", "upscale"])
@pytest.mark.parametrize("style", ["natural", "published"])
def test_a_patch_and_its_target_show_the_same_place(texture, task, style):
    image = texture(0, 320, 400)
    examples = RestorationExamples(task, Degradation(style), 48, variety=0.5)
    for seed in range(8):
        degraded, target = examples.make(image, seed, np.random.default_rng(seed))
        assert target.shape == (48, 48, 3)
        restored = enlarge(degraded) if task == "upscale" else degraded
        assert np.corrcoef(restored.ravel(), target.ravel())[0, 1] > 0.5
        assert style == "published" or psnr(restored, target) > 28


def test_both_images_of_a_pair_get_the_same_augmentation(texture):
    def views(item):
        return [texture(item)[..., 0].astype("f4"), texture(item)]

    examples = ClassificationExamples(
        views, [0, 1], 2, 64, Degradation(), least_area=0.5, mixed_share=0.5
    )
    for seed in range(16):
        frame, picture, target = examples.make(seed % 2, seed % 8, np.random.default_rng(seed))
        assert np.abs(frame - picture[..., 0]).max() < 2
        assert target.argmax() == seed % 2
        assert target.sum() == pytest.approx(1)


def test_the_pipeline_keeps_order_and_reads_only_a_little_ahead():
    asked = []

    def example(position):
        asked.append(position)
        return (np.array([position]),)

    stream = pipeline.batches(example, 10, 10**9, 4)
    assert [next(stream)[0].ravel().tolist() for _ in range(2)] == [
        [10, 11, 12, 13],
        [14, 15, 16, 17],
    ]
    stream.close()
    assert max(asked) < 500


def test_closing_the_pipeline_leaves_no_example_in_the_making():
    started, finished = [], []

    def example(position):
        started.append(position)
        time.sleep(0.01)
        finished.append(position)
        return (np.zeros(1),)

    stream = pipeline.batches(example, 0, 10**9, 4)
    next(stream)
    stream.close()
    assert sorted(started) == sorted(finished)


def test_the_pipeline_passes_on_a_files_error():
    def example(position):
        if position == 5:
            raise ThervisError("rose.jpg is damaged")
        return (np.zeros(1),)

    with pytest.raises(ThervisError, match=r"^rose\.jpg is damaged$"):
        list(pipeline.batches(example, 0, 8, 2))
