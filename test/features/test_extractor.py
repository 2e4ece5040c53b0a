"""What all extractors share, shown with ORB."""

import logging
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from support.quality import assert_identical, noise

from trt_frontend import FrontendError, OrbExtractor
from trt_frontend.errors import DeviceError, ImageError, ParameterError


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (None, "imread"),
        ("frame.png", "not str"),
        (np.zeros((50, 50), np.float32), "uint8, not float32"),
        (np.zeros((50, 50, 2), np.uint8), r"\(50, 50, 2\)"),
        (np.zeros((0, 50), np.uint8), "not empty"),
        (np.zeros(50, np.uint8), "HxW"),
        (np.zeros((1, 40000), np.uint8), "limits"),
    ],
)
def test_a_bad_image_is_refused_and_the_next_one_works(device, room, image, message):
    orb = OrbExtractor(device=device)
    with pytest.raises(ImageError, match=message):
        orb.extract(image)
    assert len(orb.extract(room)) == 1000


def test_a_mask_of_another_size_is_refused(room):
    with pytest.raises(ImageError, match=r"752x480 like the image.*480x752"):
        OrbExtractor(device="cpu").extract(room, np.ones((752, 480), np.uint8))


@pytest.mark.parametrize("value", [True, np.int32(256), np.float32(0.25)])
def test_any_non_zero_mask_value_keeps_a_pixel(device, room, value):
    orb = OrbExtractor(device=device)
    assert_identical(orb.extract(room, np.full(room.shape, value)), orb.extract(room))


def test_colour_is_bgr(device):
    orb, image = OrbExtractor(device=device), noise(200, 150, (3,))
    assert_identical(orb.extract(image), orb.extract(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)))


def test_strides_and_a_single_channel_axis_change_nothing(device, room):
    orb = OrbExtractor(device=device)
    for view in np.asfortranarray(room), np.repeat(room, 2, axis=1)[:, ::2], room[:, :, None]:
        assert_identical(orb.extract(view), orb.extract(room))


def test_clahe_finds_corners_in_the_dark(device, room):
    dark = room // 24
    plain = OrbExtractor(device=device).extract(dark)
    equalised = OrbExtractor(device=device, clahe=True, clahe_clip_limit=20).extract(dark)
    assert len(plain) < 100
    assert len(equalised) > 900


def test_results_outlive_later_calls_and_the_extractor(device, room):
    with OrbExtractor(device=device) as orb:
        first = orb.extract(room)
        orb.extract(noise(752, 480))
    assert_identical(first, OrbExtractor(device="cpu").extract(room))
    with pytest.raises(FrontendError, match="closed"):
        orb.extract(room)


def test_threads_may_share_an_extractor_made_on_another(device):
    orb, images = OrbExtractor(device=device), [noise(200, 150, seed=seed) for seed in range(12)]
    with ThreadPoolExecutor(4) as pool:
        for found, image in zip(list(pool.map(orb.extract, images)), images, strict=True):
            assert_identical(found, orb.extract(image))


def test_only_live_parameters_can_be_updated():
    orb = OrbExtractor(device="cpu")
    with pytest.raises(ParameterError, match="levels cannot change"):
        orb.update(levels=3, fast_threshold=30)
    assert orb.parameters.fast_threshold == 20


def test_auto_says_once_what_it_chose_and_cuda_never_falls_back(caplog, room):
    with caplog.at_level(logging.INFO, "trt_frontend.backend.devices"):
        orb = OrbExtractor()
        orb.extract(room)
    (message,) = caplog.messages
    if orb.device == "cuda":
        assert "runs on the GPU" in message
    else:
        with pytest.raises(DeviceError) as refusal:
            OrbExtractor(device="cuda")
        assert message.removeprefix("ORB runs on the CPU: ") in str(refusal.value)


def test_a_batch_gives_what_single_calls_give_and_keeps_it(device):
    orb = OrbExtractor(device=device, max_keypoints=200)
    images = [noise(120 + seed % 3, 90, (3,) * (seed % 2), seed) for seed in range(11)]
    masks = [image.reshape(*image.shape[:2], -1)[..., 0] > 20 for image in images]
    masks[::3] = [None] * 4
    batches = [orb.extract_batch(iter(images[first:]), masks[first:]) for first in range(5)]
    expected = list(map(orb.extract, images, masks))
    for first, batch in enumerate(batches):
        for pair in zip(batch, expected[first:], strict=True):
            assert_identical(*pair)
    assert orb.extract_batch([]) == []


def test_a_bad_batch_is_refused_and_the_next_one_works(device, room):
    orb = OrbExtractor(device=device)
    with pytest.raises(ImageError, match="2 images but 1 masks"):
        orb.extract_batch([room, room], [None])
    with pytest.raises(ImageError, match="imread"):
        orb.extract_batch([room, None])
    with pytest.raises(ImageError, match=r"one image: pass \[image\]"):
        orb.extract_batch(noise(60, 50, (3,)))
    assert_identical(orb.extract_batch(np.stack([room, room]))[1], orb.extract(room))
