import json
import random
import re
from dataclasses import astuple

import cv2
import numpy as np
import pytest
import yaml
from support import bags
from support import calibration_files as files
from support.calibration_files import FILES, SIZE, dotted, named, storage, write

from trt_frontend import Camera, Rig
from trt_frontend.errors import CalibrationError
from trt_frontend.recordings import open_recording, read_cameras
from trt_frontend.recordings.calibrated import Calibrated
from trt_frontend.recordings.calibration.reading import read_given_cameras, read_rig

TEXTS = {name: row[0] for name, row in FILES.items()} | {"viewer.json": files.realsense_viewer()}
OPEN3D = {"width": SIZE[0], "height": SIZE[1]}
OPEN3D["intrinsic_matrix"] = files.MATRICES[0].ravel(order="F").tolist()
TEXTS["open3d.json"] = json.dumps(OPEN3D | {"depth_scale": 4000.0, "fps": 30.0}, indent=1)
FISHEYE = 0.03, -0.01, 0.002, -0.0005
ORB_ONE = dotted("Camera.", files.lens(0)) | files.ORB_SIZE
STELLA_ONE = {"setup": "monocular", "cols": SIZE[0], "rows": SIZE[1]}
STELLA_ONE |= named("fx fy cx cy", files.INTRINSICS[0])


def load(folder, name, text=None):
    return Rig.load(write(folder, name, text), image_size=SIZE)


def numbers_of(rig):
    imu = [rig.imu.body_from_imu.tolist(), *astuple(rig.imu)[1:]] if rig.imu else None
    return rig.cameras, np.array(rig.body_from_cameras).tolist(), imu


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_rig(tmp_path, name, caplog):
    _, count, imu_parts = FILES[name]
    rig = read_rig(write(tmp_path, name), image_size=SIZE, stereo=True, warn=True)
    assert (len(rig), bool(rig.imu), caplog.text) == (count, imu_parts > 0, "")
    for camera, matrix, distortion in zip(rig.cameras, files.MATRICES, files.FIVE, strict=False):
        assert (camera.width, camera.height) == SIZE
        np.testing.assert_allclose(camera.matrix, matrix, atol=1e-9)
        np.testing.assert_allclose(np.trim_zeros(camera.distortion), distortion[:4], atol=1e-12)
    if count == 2:
        for pair in rig, Rig(read_cameras(tmp_path / name, image_size=SIZE)):
            found = pair.stereo_pair().first_from_second
            np.testing.assert_allclose(found, files.LEFT_FROM_RIGHT, atol=1e-7)
    if rig.imu:
        found = np.linalg.inv(rig.imu.body_from_imu) @ rig.body_from_cameras[0]
        np.testing.assert_allclose(found, files.IMU_FROM_LEFT, atol=1e-7)
        assert (astuple(rig.imu)[2:] == files.NOISE) == (imu_parts > 1)
        assert rig.imu.time_shift_s == files.TIME_SHIFT_S * (imu_parts > 2)


@pytest.mark.parametrize("name", TEXTS)
def test_a_file_from_windows_or_a_web_page_is_the_same(tmp_path, name):
    clean = numbers_of(load(tmp_path, name, TEXTS[name]))
    for text in "\ufeff" + TEXTS[name].replace("\n", " \r\n\r\n"), TEXTS[name].replace(" ", "\xa0"):
        assert numbers_of(load(tmp_path, name, text)) == clean


@pytest.mark.parametrize("name", TEXTS)
def test_a_damaged_file_gives_a_rig_or_our_own_error(tmp_path, name):
    junk = "", "0", "-1", "1e999", "1e300", "nan", "x", "[]", "{}", "[[1]]", "null", "9" * 400
    generator, refusals = random.Random(name), []
    for _ in range(40):
        parts = re.split(r"([\w.+-]+|\n)", TEXTS[name])
        at, other = (generator.randrange(1, len(parts), 2) for _ in range(2))
        if generator.random() < 0.2:
            del parts[at : at + generator.randrange(1, 60)]
        else:
            parts[at] = generator.choice([*junk, parts[other]])
        try:
            rig = load(tmp_path, name, "".join(parts))
        except CalibrationError as error:
            refusals.append(str(error))
        else:
            assert np.isfinite(rig.body_from_cameras).all()
    assert refusals
    assert all(name in each and len(each) < 1000 for each in refusals)


@pytest.mark.parametrize("name", TEXTS)
def test_a_file_over_the_limit_is_refused(tmp_path, name):
    with pytest.raises(CalibrationError, match="limit of 256 KiB"):
        load(tmp_path, name, TEXTS[name] + " " * 2**18)


def test_open3ds_matrix_is_in_columns_wherever_it_stands(tmp_path, caplog):
    posed = {"extrinsic": np.eye(4).ravel().tolist(), "intrinsic": OPEN3D}
    for text, units in (
        (json.dumps(OPEN3D), None),
        (json.dumps(posed), None),
        (TEXTS["open3d.json"], 4000),
    ):
        rig = read_rig(write(tmp_path, "camera.json", text), warn=True)
        assert list(rig.cameras) == [Camera(*SIZE, files.MATRICES[0])]
        assert (rig.depth_units_per_m, caplog.text) == (units, "")


def test_a_lens_beside_open3ds_matrix_does_not_vanish_in_silence(tmp_path, caplog):
    read_rig(write(tmp_path, "camera.json", json.dumps(OPEN3D | {"k1": -0.2})), warn=True)
    assert "taken to have no distortion" in caplog.text


# The pixels are pycolmap 4.2.1's, for the point (0.6, -0.4, 1).
@pytest.mark.parametrize(
    ("model", "numbers", "pixel"),
    [
        ("SIMPLE_PINHOLE", "400 322 238", (562, 78)),
        ("PINHOLE", "400 410 322 238", (562, 74)),
        ("SIMPLE_RADIAL", "400 322 238 -0.1", (549.52, 86.32)),
        ("RADIAL", "400 322 238 -0.1 0.03", (551.4669, 85.0221)),
        ("OPENCV", "400 410 322 238 -0.1 0.03 0.002 -0.001", (550.5869, 82.0832)),
        (
            "FULL_OPENCV",
            "400 410 322 238 -0.1 0.03 0.002 -0.001 0.004 0.01 -0.002 0.001",
            (549.6251, 82.7405),
        ),
        ("SIMPLE_FISHEYE", "400 322 238", (529.9307, 99.3796)),
        ("FISHEYE", "400 410 322 238", (529.9307, 95.9141)),
        ("SIMPLE_RADIAL_FISHEYE", "400 322 238 -0.1", (521.8148, 104.7902)),
        ("RADIAL_FISHEYE", "400 322 238 -0.1 0.03", (522.7651, 104.1566)),
        ("OPENCV_FISHEYE", "400 410 322 238 -0.1 0.03 0.004 0.01", (522.8628, 100.7437)),
        ("FOV", "400 410 322 238 0.9", (547.0193, 84.2368)),
        ("SIMPLE_DIVISION", "400 322 238 -0.1", (550.6705, 85.553)),
        ("DIVISION", "400 410 322 238 -0.1", (550.6705, 81.7419)),
        ("EUCM", "400 410 322 238 0.6 1.1", (530.2833, 95.6731)),
    ],
)
def test_colmaps_lenses_project_as_colmap_does(tmp_path, model, numbers, pixel):
    camera = read_cameras(write(tmp_path, "cameras.txt", f"1 {model} 640 480 {numbers}\n"))[0]
    found = camera.project(np.array([[0.6, -0.4, 1]]))[0]
    np.testing.assert_allclose(found + 0.5, pixel, atol=1e-4)


def stella(**entries):
    return yaml.safe_dump({"Camera": STELLA_ONE | entries})


def basalt(kind, **values):
    document = json.loads(TEXTS["basalt.json"])
    lens = {"camera_type": kind, "intrinsics": named("fx fy cx cy", files.INTRINSICS[0]) | values}
    document["value0"]["intrinsics"][0] = lens
    return json.dumps(document)


def opencv(distortion, key="distortion_coefficients", **more):
    lens = {"camera_matrix": files.MATRICES[0], key: np.array(distortion)}
    return storage(files.OPENCV_SIZE | lens | more)


def vins(kind, **sections):
    return storage({"model_type": kind} | files.OPENCV_SIZE | sections)


LONGEST = (*files.DISTORTIONS[0], 0.01, 0.02, 0.001, 0.002, 1e-3, 2e-4, -1e-3, 1e-4, 0.01, -0.02)
KB = named("k1 k2 k3 k4", FISHEYE)


@pytest.mark.parametrize(
    ("text", "model", "distortion"),
    [
        (opencv(FISHEYE, fisheye_model=1), "equidistant", FISHEYE),
        (opencv(FISHEYE, fisheye_model=0), "plumb_bob", FISHEYE),
        (opencv(FISHEYE, distortion_model="equidistant"), "equidistant", FISHEYE),
        (opencv(FISHEYE, model="fisheye"), "equidistant", FISHEYE),
        (opencv(LONGEST[:5], camera_model="D435"), "plumb_bob", LONGEST[:5]),
        (opencv(FISHEYE, xi=0.8), "omni", [0.8, *FISHEYE]),
        (opencv(FISHEYE, xi=np.array([[0.8]])), "omni", [0.8, *FISHEYE]),
        (opencv(LONGEST[:8], "dist_coeffs"), "rational_polynomial", LONGEST[:8]),
        (opencv(LONGEST[:12]), "rational_polynomial", LONGEST[:12]),
        (opencv(LONGEST), "rational_polynomial", LONGEST),
        (storage(ORB_ONE | dotted("Camera.", KB | {"type": "KannalaBrandt8"})), "fisheye", FISHEYE),
        (stella(model="fisheye", **KB), "equidistant", FISHEYE),
        (stella(model="radial_division", distortion=-0.2), "division", [-0.2]),
        (yaml.safe_dump(dotted("Camera.", STELLA_ONE | KB | {"model": "fisheye"})), "kb4", FISHEYE),
        (basalt("kb4", **KB), "equidistant", FISHEYE),
        (basalt("ds", xi=-0.2, alpha=0.55), "double_sphere", [-0.2, 0.55]),
        (basalt("ucm", alpha=0.6), "extended_unified", [0.6, 1]),
        (basalt("fov", w=0.9), "fov", [0.9]),
        (
            vins(
                "KANNALA_BRANDT",
                projection_parameters=named(
                    "mu mv u0 v0 k2 k3 k4 k5", files.INTRINSICS[0] + FISHEYE
                ),
            ),
            "equidistant",
            FISHEYE,
        ),
        (
            vins(
                "MEI",
                mirror_parameters={"xi": 0.8},
                distortion_parameters=named("k1 k2 p1 p2", files.DISTORTIONS[0]),
                projection_parameters=named("gamma1 gamma2 u0 v0", files.INTRINSICS[0]),
            ),
            "omni",
            [0.8, *files.DISTORTIONS[0]],
        ),
        (
            TEXTS["SN1000.conf"] + "[LEFT_DISTO]\n" + "".join(f"{k}={v}\n" for k, v in KB.items()),
            "equidistant",
            FISHEYE,
        ),
        (
            f"resolution: {list(SIZE)}\nintrinsics: {list(files.INTRINSICS[0])}\n"
            "distortion_model: fov\ndistortion_coeffs: [0.9]",
            "fov",
            [0.9],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_each_formats_other_lenses(tmp_path, text, model, distortion, caplog):
    camera, expected = (
        load(tmp_path, "f", text).cameras[0],
        Camera(*SIZE, files.MATRICES[0], distortion, model),
    )
    assert (camera.model, list(camera.distortion)) == (expected.model, list(expected.distortion))
    assert np.array_equal(camera.matrix, expected.matrix)
    assert not caplog.text


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        (opencv(FISHEYE), "four numbers.*equidistant"),
        (storage(files.OPENCV_SIZE | {"K": files.MATRICES[0]}), "no distortion_coefficients"),
        (storage(files.OPENCV_INTRINSICS), "no baseline"),
        (
            storage(files.OPENCV_INTRINSICS | {"R": np.zeros(3), "T": np.array([-120.0, 0, 0])}),
            "120 m",
        ),
        (storage(ORB_ONE | {"Camera.bf": 0.12}), "only 0.17 mm"),
        (storage(ORB_ONE | {"Camera.bf": -84.0}), "Tx.*sign"),
        (TEXTS["oak.json"], "the pair is taken"),
        (TEXTS["vins_mono.yaml"].replace("extrinsic: 0", "extrinsic: 2"), "without the IMU"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_what_has_to_be_assumed_is_said_once(tmp_path, text, doubt, caplog):
    assert load(tmp_path, "f", text).cameras[0]
    (message,) = caplog.messages
    assert re.search(doubt, message)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (storage(ORB_ONE) + "Camera.fx: 500\n", "Camera.fx is given twice"),
        (storage(ORB_ONE).replace("702.5", "702,5").replace("7.025", "7,025"), "fx must hold num"),
        (storage(ORB_ONE | dotted("Camera.", KB)), "KannalaBrandt8"),
        (TEXTS["orb_slam3.yaml"].replace("Stereo.T", "T"), "Stereo.T_c1_c2 is missing"),
        (stella(model="equirectangular"), "equirectangular"),
        (vins("scaramuzza", poly_parameters={"p0": 1}), "scaramuzza"),
        (TEXTS["vins_fusion.yaml"], "'left.yaml', which is no file"),
        (opencv(LONGEST[:5], "distorsion"), "distortion_coefficients is missing"),
        (opencv(LONGEST[:10]), "8, 12 or 14"),
        (storage({"K": files.MATRICES[0].T.copy()}), "transposed"),
        (storage({"K": np.eye(3)}), "calibration is missing"),
        (storage(files.OPENCV_EXTRINSICS), "only a pair's extrinsics"),
        (TEXTS["cameras.txt"] + "2 PINHOLE 64 48 50 50 32 24", "2 different cameras"),
        (TEXTS["oak.json"].replace('"toCameraSocket": 0', '"toCameraSocket": 1'), "loop"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "DOCTYPE"),
        ("<a>" * 30_000 + "</a>" * 30_000, "not valid XML"),
        ('{"a":' + "[" * 200_000, "not valid JSON"),
    ],
    ids=lambda value: value if len(value) < 35 else "",
)
def test_a_file_that_cannot_be_read_rightly_is_refused(tmp_path, text, cause):
    with pytest.raises(CalibrationError, match=cause):
        load(tmp_path, "f", text)


def test_opencvs_two_files_make_a_pair(tmp_path):
    parts = {"intrinsics.yml": files.OPENCV_INTRINSICS, "extrinsics.yml": files.OPENCV_EXTRINSICS}
    paths = [write(tmp_path, name, storage(entries)) for name, entries in parts.items()]
    whole = write(tmp_path, "opencv_pair.yml")
    assert read_cameras(*paths, SIZE) == read_cameras(whole)
    assert numbers_of(Rig.load(*paths, image_size=SIZE)) == numbers_of(Rig.load(whole))
    with pytest.raises(CalibrationError, match=r"no image size.*image_size"):
        read_cameras(*paths)


@pytest.mark.parametrize("name", ["opencv_pair.yml", "orb_slam2.yaml", "stella.yaml"])
def test_rectified_images_get_the_files_own_projections(tmp_path, name):
    pair = read_cameras(write(tmp_path, name), rectified=True)
    for camera, projection in zip(pair, (files.P1, files.P2), strict=True):
        assert camera.is_ideal
        np.testing.assert_allclose(camera.projection, projection, atol=1e-9)


def test_the_imu_is_placed_by_the_rectified_camera_for_rectified_images(tmp_path):
    rig = read_rig(write(tmp_path, "orb_slam2.yaml"), rectified=True)
    found = np.linalg.inv(rig.imu.body_from_imu) @ rig.body_from_cameras[0]
    np.testing.assert_allclose(found[:3, :3], files.IMU_FROM_LEFT[:3, :3] @ files.R1.T, atol=1e-9)


def test_a_rectified_pair_is_stated_by_its_baseline(tmp_path):
    one = dotted("Camera1.", files.RECTIFIED) | {"Camera.type": "Rectified", "Stereo.b": 0.25}
    for text, baseline_m in (storage(one), 0.25), (TEXTS["viewer.json"], 0.05025):
        pair = load(tmp_path, "f", text).stereo_pair()
        np.testing.assert_allclose(pair.first_from_second[:3, 3], [baseline_m, 0, 0], atol=1e-12)
    assert pair.first == Camera(*SIZE, [640, 0, 642, 0, 640, 362, 0, 0, 1])


@pytest.mark.parametrize("name", ["SN1000.conf", "realsense.txt", "viewer.json"])
def test_a_file_of_several_modes_needs_the_images_size(tmp_path, name):
    path = write(tmp_path, name, TEXTS[name])
    for size, cause in (None, "1280x720.*image_size"), ((800, 600), "are 800x600$"):
        with pytest.raises(CalibrationError, match=cause):
            Rig.load(path, image_size=size)


def test_an_oaks_smaller_mode_is_scaled(tmp_path):
    left, _ = read_cameras(write(tmp_path, "oak.json"), image_size=(640, 400))
    assert left.matrix[:2].tolist() == [[351.25, 0, 316.75], [0, 350.625, 205.875]]


@pytest.mark.parametrize("name", ["oak.json", "realsense.txt"])
def test_colour_images_get_the_colour_camera(tmp_path, name, caplog):
    cv2.imwrite(str(tmp_path / "0.png"), np.full((*SIZE[::-1], 3), (1, 2, 3), np.uint8))
    (shot,) = Calibrated(open_recording(tmp_path / "0.png"), write(tmp_path, name))
    np.testing.assert_allclose(shot.left.camera.matrix, files.MATRICES[1])
    assert not caplog.text


def test_a_zeds_file_is_not_for_its_rectified_images(tmp_path, caplog):
    read_given_cameras(write(tmp_path, "SN1000.conf"), None, SIZE, rectified=True)
    assert "raw images" in caplog.text


def test_rtabmap_may_leave_out_all_but_the_matrix(tmp_path, caplog):
    entries = {"camera_matrix": files.MATRICES[0], "local_transform": np.eye(4)[:3]}
    assert load(tmp_path, "f", storage(entries)).cameras == (Camera(*SIZE, files.MATRICES[0]),)
    assert not caplog.text


@pytest.mark.parametrize(
    "text",
    [
        storage(ORB_ONE | {"Camera.bf": 40.0, "DepthMapFactor": 5000.0}),
        storage(
            dotted("Camera1.", files.lens(0)) | {"Stereo.b": 0.07, "RGBD.DepthMapFactor": 5000}
        ),
        stella(setup="RGBD", **files.lens(0)) + "Preprocessing: {depthmap_factor: 5000}",
    ],
    ids=["orb_slam2", "orb_slam3", "stella"],
)
def test_a_depth_cameras_file_gives_one_camera_and_the_depths_unit(tmp_path, text):
    rig = load(tmp_path, "rgbd.yaml", text)
    assert (len(rig), rig.depth_units_per_m) == (1, 5000)
    samples = np.full(SIZE[::-1], 7500, np.uint16).view(np.uint8).ravel()
    depth = bags.message("Image", 0, *SIZE[::-1], "16UC1", 0, 2 * SIZE[0], samples)
    image = bags.picture(7, "optical", np.zeros(SIZE[::-1], np.uint8))
    bag = bags.record(tmp_path / "bag", ("/image", image), ("/depth", depth))
    (shot,) = Calibrated(open_recording(bag, depth_topic="/depth"), tmp_path / "rgbd.yaml")
    assert np.all(shot.depth.image == 1.5)
    assert rig.in_known_units(shot.depth.image) is shot.depth.image
    stated = open_recording(bag, depth_topic="/depth", depth_unit_m=0.001)
    (shot,) = Calibrated(stated, tmp_path / "rgbd.yaml")
    assert np.all(shot.depth.image == 7500)
