"""RVL, markers, units, sizes and viewpoints."""

import struct

import numpy as np
import pytest
from support.rvl import encode_rvl

from trt_frontend.errors import ImageError
from trt_frontend.geometry.camera import Camera
from trt_frontend.geometry.poses import exp_rotation, make_pose
from trt_frontend.imaging.depth import DepthUnits, decode_compressed_depth
from trt_frontend.imaging.depth.interpolation import inverse_depths_at
from trt_frontend.imaging.depth.registration import Registration
from trt_frontend.imaging.depth.resizing import resized
from trt_frontend.odometry.depth_image import check_unit

RVL = "16UC1; compressedDepth rvl"
CAMERA = Camera(120, 80, [100, 0, 59.5, 0, 100, 39.5, 0, 0, 1])


def slope(camera, first_from_camera=None):
    """The depth of a plane that is tilted, and 2 m ahead of the first camera."""
    pose = np.eye(4) if first_from_camera is None else first_from_camera
    pixels = np.indices((camera.height, camera.width))[::-1].reshape(2, -1).T
    normal = np.array([0.3, -0.2, 1])
    depths = (2 - normal @ pose[:3, 3]) / (camera.rays(pixels) @ pose[:3, :3].T @ normal)
    return depths.reshape(camera.height, -1).astype(np.float32)


def test_rvl_by_hand():
    # Two zeros; two samples, by steps of +9 (18, as nibbles a 2) and -1; one zero; no more.
    data = bytes(12) + struct.pack("<3I", 5, 1, 0x22A21100)
    assert decode_compressed_depth(data, RVL).tolist() == [[0, 0, 9, 8, 0]]
    inverse = struct.pack("<iff", 0, 8, 4) + data[12:]
    metres = decode_compressed_depth(inverse, "32FC1; compressedDepth rvl")
    np.testing.assert_allclose(metres, [[np.nan, np.nan, 1.6, 2, np.nan]])


def test_any_rvl_map_comes_back_and_any_damage_stays_in_bounds():
    random = np.random.default_rng(16)
    for _ in range(300):
        depth = random.integers(0, 1 << random.integers(1, 17), random.integers(1, 20, 2))
        depth = (depth * (random.random(depth.shape) < random.random())).astype(np.uint16)
        data = encode_rvl(depth)
        assert np.array_equal(decode_compressed_depth(data, RVL), depth)
        for wrong in data[: random.integers(len(data))], data + bytes(4):
            with pytest.raises(ImageError, match="damaged"):
                decode_compressed_depth(wrong, RVL)
        noise = data[:20] + random.bytes(len(data) - 20)
        try:
            shape = decode_compressed_depth(noise, RVL).shape
        except ImageError:
            continue
        assert shape == depth.shape


def test_an_oversized_rvl_map_is_refused_by_its_header():
    with pytest.raises(ImageError, match="over the limit"):
        decode_compressed_depth(bytes(12) + struct.pack("<3I", 30000, 30000, 0), RVL)


@pytest.mark.parametrize(
    "marker",
    [
        *map(np.uint16, (0, 9999, 32767, 65534, 65535)),
        *map(np.float32, (np.nan, np.inf, -np.inf, -1, 65.535, 100, 65504, 3e38)),
    ],
)
def test_a_marker_gives_no_depth(marker):
    metres = slope(CAMERA)
    depth = np.rint(metres * 1000).astype(np.uint16) if marker.dtype == np.uint16 else metres.copy()
    depth[:, 60:] = marker
    points = np.float32([(x, y) for x in range(2, 120, 5) for y in range(2, 80, 5)])
    x, y = points.astype(int).T
    expected = np.where(x < 60, 1 / metres[y, x], np.nan)
    np.testing.assert_allclose(inverse_depths_at(depth, points), expected, rtol=1e-3)


def test_float_millimetres_are_converted_with_one_warning_after_blank_maps():
    said, metres = [], slope(CAMERA)
    units = DepthUnits(None, said.append)
    assert not units(metres * 0).any()
    for scale in 1000, 50:  # a near scene does not change the unit again
        np.testing.assert_allclose(units(metres * scale), metres * scale / 1000, rtol=1e-6)
    assert len(said) == 1
    assert "millimetres" in said[0]
    with pytest.warns(UserWarning, match="millimetres"):
        check_unit(metres * 1000)


def test_a_stated_unit_is_believed_and_keeps_markers_unknown():
    depth = np.array([[0, 25000, 65535]], np.uint16)
    np.testing.assert_allclose(DepthUnits(1e-4, pytest.fail)(depth), [[0, 2.5, 0]])
    far = slope(CAMERA) * 1000
    assert DepthUnits(1.0, pytest.fail)(far) is far


def test_whole_metres_in_16_bits_are_doubted():
    said = []
    DepthUnits(None, said.append)((slope(CAMERA) * 5).astype(np.uint16))
    assert "another unit" in said[0]


@pytest.mark.parametrize("in_millimetres", [False, True])
def test_depth_that_is_clamped_to_a_range_limit_is_unknown(in_millimetres):
    metres = slope(CAMERA)
    depth = np.rint(metres * 1000).astype(np.uint16) if in_millimetres else metres
    limit = np.sort(depth, axis=None)[depth.size * 2 // 3]
    points = np.float32([(x, y) for x in range(2, 118, 3) for y in range(2, 78, 3)])
    turn = Registration(CAMERA, CAMERA, make_pose(exp_rotation([0.02, 0.03, 0]), (0.05, 0, 0)))
    for warp in np.asarray, turn, lambda each: resized(each, (240, 160)):
        clamped, blanked = warp(np.minimum(depth, limit)), warp(depth * (depth < limit))
        found = inverse_depths_at(clamped, points)
        np.testing.assert_array_equal(found, inverse_depths_at(blanked, points))
        assert np.isfinite(found).sum() > 100


@pytest.mark.parametrize("unit_m", [None, 0.001, 0.0002])
def test_depth_that_is_clamped_to_a_near_limit_is_unknown(unit_m):
    depth = np.rint(slope(CAMERA) / unit_m).astype(np.uint16) if unit_m else slope(CAMERA)
    limit, units = np.sort(depth, axis=None)[depth.size // 3], DepthUnits(unit_m, pytest.fail)
    assert units(depth).all()
    assert np.array_equal(units(np.maximum(depth, limit)), units(depth) * (depth > limit))
    points = np.float32([(x, y) for x in range(2, 118, 3) for y in range(2, 78, 3)])
    clamped, blanked = np.maximum(depth, limit), depth * (depth > limit)
    np.testing.assert_array_equal(*(inverse_depths_at(each, points) for each in (clamped, blanked)))


@pytest.mark.parametrize(
    ("units_per_m", "assumed_m", "doubt"),
    [
        (1000, 0.001, ""),
        (5000, 0.001, "1/5000 m gives 2"),
        (10000, 0.001, "0.1 mm 2"),
        (5000, 0.0002, ""),
        (1000, 0.0002, "millimetres give 2"),
    ],
)
def test_a_room_in_another_unit_is_doubted_unless_that_is_stated(units_per_m, assumed_m, doubt):
    said, depth = [], np.rint(slope(CAMERA) * units_per_m).astype(np.uint16)
    DepthUnits(None, said.append, assumed_m)(depth)
    assert [doubt in each for each in said] == [True] * bool(doubt)
    stated = DepthUnits(None, pytest.fail, assumed_m)
    stated.state_whole(1 / units_per_m)
    metres = stated(depth) / (1000 if units_per_m == 1000 else 1)
    np.testing.assert_allclose(metres, slope(CAMERA), atol=0.001)


def test_the_furthest_of_a_sensors_coarse_steps_is_no_range_limit():
    steps = np.repeat(np.arange(1000, 3000, 50, dtype=np.uint16), 3)[None].repeat(80, axis=0)
    points = np.float32([(x, y) for x in range(0, 120, 3) for y in range(2, 78, 3)])
    assert np.isfinite(inverse_depths_at(steps, points)).all()


def test_resizing_interpolates_a_surface_but_not_across_an_edge_or_a_hole():
    small = slope(Camera(60, 40, [50, 0, 29.5, 0, 50, 19.5, 0, 0, 1]))
    np.testing.assert_allclose(
        resized(small, (120, 80))[1:-1, 1:-1], slope(CAMERA)[1:-1, 1:-1], 1e-5
    )
    steps = np.repeat(np.uint16([[1000, 3000, 65535]]), 20, axis=1).repeat(40, axis=0)
    assert np.array_equal(resized(steps, (120, 80))[7], np.repeat([1000, 3000, 0], 40))
    assert resized(steps, (120, 90)) is steps


def test_registration_gives_what_the_camera_would_have_measured():
    sensor = Camera(90, 70, [60, 0, 44, 0, 61, 36, 0, 0, 1], (-0.05, 0.01))
    pose = make_pose(exp_rotation([0.02, -0.03, 0.01]), (0.06, 0.01, -0.02))
    registered = Registration(sensor, CAMERA, pose)(slope(sensor, pose))
    errors = registered / slope(CAMERA) - 1
    assert np.abs(errors).max() < 0.006
    assert abs(errors.mean()) < 2e-4


def test_in_registration_the_near_surface_hides_the_far_and_leaves_a_shadow():
    depth = np.full((80, 120), 5000, np.uint16)
    depth[:, 40:60] = 1000
    row = Registration(CAMERA, CAMERA, make_pose(np.eye(3), (0.1, 0, 0)))(depth)[40]
    assert np.array_equal(row, np.repeat([0, 5000, 0, 1000, 5000], [2, 40, 8, 20, 50]))
