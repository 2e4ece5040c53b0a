import sys

import cv2
import h5py
import numpy as np
import pytest
import yaml

from trt_frontend import Matcher, OrbExtractor
from trt_frontend.cli.main import main
from trt_frontend.errors import CalibrationError
from trt_frontend.geometry.camera import Camera
from trt_frontend.recordings.sfm.colmap import colmap_camera


def run(*words):
    return main([*map(str, words), "--device", "cpu"])


@pytest.fixture
def pycolmap():
    return pytest.importorskip("pycolmap")


@pytest.fixture(scope="module")
def kitti(data):
    return data / "kitti-odometry/sequences/03"


@pytest.fixture(scope="module")
def stereo(kitti, tmp_path_factory):
    path = tmp_path_factory.mktemp("kitti") / "features.h5"
    assert run("extract", kitti, "--max-frames", 5, "--max-keypoints", 500, "-o", path) == 0
    return path


def foreign(path, scenes):
    """As hloc writes them: half floats, and no attributes. Equal scenes have equal descriptors."""
    with h5py.File(path, "w") as file:
        for name, scene in scenes.items():
            values = np.random.default_rng(scene).normal(size=(64, 60))
            file[f"{name}/descriptors"] = np.float16(values / np.linalg.norm(values, axis=0))
            file[f"{name}/keypoints"] = np.float16(np.abs(values[:2].T) * 20)
            file[f"{name}/image_size"] = 128, 96
    return path


def pairs_of(features, folder, *words):
    listing = folder / "saved.txt"
    assert run("match", features, "-o", folder / "m.h5", "--save-pairs", listing, *words) == 0
    return listing.read_text().splitlines()


def test_the_matches_are_the_librarys_in_hlocs_layout(stereo, kitti, tmp_path):
    pairs = pairs_of(stereo, tmp_path, "--overlap", 1)
    names = [[f"image_{side}/{n:06d}.jpg" for n in range(5)] for side in (0, 1)]
    expected = [f"{each[n]} {each[n + 1]}" for each in names for n in range(4)]
    assert pairs == expected + list(map(" ".join, zip(*names, strict=True)))
    orb = OrbExtractor(device="cpu", max_keypoints=500)
    first, second = (orb.extract(cv2.imread(str(kitti / name), 0)) for name in names[0][:2])
    matches = Matcher("cpu").match(first, second, ratio=0.9)
    with h5py.File(tmp_path / "m.h5") as file:
        group = file["image_0-000000.jpg/image_0-000001.jpg"]
        rows, scores = group["matches0"][()], group["matching_scores0"][()]
    assert (rows.dtype, scores.dtype, len(rows)) == (np.int16, np.float16, len(first))
    assert len(matches) > 100
    np.testing.assert_array_equal(np.flatnonzero(rows >= 0), matches.first)
    np.testing.assert_array_equal(rows[rows >= 0], matches.second)
    assert scores[rows >= 0].min() > 0.5
    assert not scores[rows < 0].any()


@pytest.mark.slow
def test_hlocs_own_file_is_paired_by_name_by_list_and_by_retrieval(tmp_path):
    features = foreign(tmp_path / "f.h5", {"a 10": 1, "a 2": 2, "a 1": 1, "a 30": 2})
    assert pairs_of(features, tmp_path, "--overlap", 1) == ["a 1 a 2", "a 2 a 10", "a 10 a 30"]
    assert pairs_of(features, tmp_path, "--retrieve", 1) == ["a 1 a 10", "a 2 a 30"]
    (tmp_path / "p.txt").write_text("# pairs\na 30 a 2\n\na 2 a 30\na 1 a 1\n")
    assert pairs_of(features, tmp_path, "--pairs", tmp_path / "p.txt") == ["a 30 a 2"]
    with h5py.File(tmp_path / "m.h5") as file:
        np.testing.assert_array_equal(file["a 30/a 2/matches0"], np.arange(60))


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("f.h5 --pairs p.txt", "p.txt, line 2: 'a d' is not the names of two images"),
        ("f.h5 --pairs absent.txt", "cannot read absent.txt"),
        ("f.h5 --pairs m.h5", "would overwrite or alter --pairs"),
        ("f.h5 --colmap f.h5", "would overwrite or alter INPUT"),
        ("f.h5 --calibration p.txt", "add --colmap"),
        ("f.h5 --colmap d.db", "pip install 'trt_frontend[colmap]'"),
        ("p.txt", "cannot read p.txt as HDF5"),
        ("f.h5 --max-epipolar-px nan", "must be above 0"),
        ("one.h5", "no pair to match"),
        ("damaged.h5", "cannot read b in damaged.h5: keypoints must be N x 2"),
    ],
)
def test_bad_input_is_named_and_leaves_the_old_output(
    tmp_path, monkeypatch, capsys, words, complaint
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "pycolmap", None)
    foreign("f.h5", {"a": 1, "b": 2})
    foreign("one.h5", {"a": 1})
    with h5py.File(foreign("damaged.h5", {"a": 1, "b": 2}), "r+") as file:
        del file["b/keypoints"]
        file["b/keypoints"] = np.zeros((3, 2))
    (tmp_path / "p.txt").write_text("a b\na d\n")
    (tmp_path / "m.h5").write_text("old")
    before = set(tmp_path.iterdir())
    assert run("match", *words.split(), "-o", "m.h5") == 1
    assert complaint in capsys.readouterr().err
    assert (tmp_path / "m.h5").read_text() == "old"
    assert set(tmp_path.iterdir()) == before


@pytest.mark.slow
def test_lightglue_matches_xfeat_and_refuses_orb(kitti, stereo, models, tmp_path, capsys):
    xfeat = "--extractor", "xfeat", "--model", models / "xfeat.pt", "--max-keypoints", 200
    assert run("extract", kitti, "--max-frames", 1, *xfeat, "-o", tmp_path / "f.h5") == 0
    model = "--matcher-model", models / "xfeat-lighterglue.pt"
    assert len(pairs_of(tmp_path / "f.h5", tmp_path, *model)) == 1
    with h5py.File(tmp_path / "m.h5") as matches, h5py.File(tmp_path / "f.h5") as features:
        rows = matches["image_0-000000.jpg/image_1-000000.jpg/matches0"][()]
        left, right = (features[f"image_{side}/000000.jpg/keypoints"][()] for side in (0, 1))
    assert np.count_nonzero(np.abs(left - right[rows])[rows >= 0, 1] < 3) > 50
    assert run("match", stereo, "-o", tmp_path / "m.h5", *model) == 1
    assert "matches xfeat descriptors" in capsys.readouterr().err


@pytest.mark.slow
def test_colmap_reconstructs_from_the_database(pycolmap, stereo, kitti, tmp_path):
    path, calibration = tmp_path / "d.db", kitti / "calib.txt"
    pairs = pairs_of(stereo, tmp_path, "--colmap", path, "--calibration", calibration)
    assert {each.name for each in tmp_path.iterdir()} == {"d.db", "m.h5", "saved.txt"}
    with pycolmap.Database.open(path) as database, h5py.File(stereo) as file:
        assert database.num_verified_image_pairs() == len(pairs)
        image = database.read_image_with_name("image_1/000002.jpg")
        ours = file["image_1/000002.jpg/keypoints"][()]
        np.testing.assert_array_equal(database.read_keypoints(image.image_id), ours + 0.5)
        camera = database.read_camera(image.camera_id)
        np.testing.assert_allclose(camera.params, [721.5377, 610.0593, 173.354])
        assert camera.has_prior_focal_length
    options = pycolmap.IncrementalPipelineOptions(
        num_threads=1, random_seed=0, min_model_size=5, extract_colors=False
    )
    options.mapper.init_min_tri_angle, options.mapper.init_min_num_inliers = 1, 50
    # So short a clip sees few points from the 1.5 degrees apart that COLMAP asks for.
    options.mapper.filter_min_tri_angle = options.triangulation.min_angle = 0.3
    options.ba_refine_focal_length = False
    models = pycolmap.incremental_mapping(path, kitti, tmp_path, options).values()
    model = max(models, key=lambda each: each.num_reg_images())
    assert model.num_reg_images() == 10
    assert model.compute_mean_reprojection_error() < 1


def test_with_no_calibration_images_share_colmaps_guess(pycolmap, stereo, tmp_path, capsys):
    pairs_of(stereo, tmp_path, "--colmap", tmp_path / "d.db", "--overlap", 1)
    with pycolmap.Database.open(tmp_path / "d.db") as database:
        (camera,) = database.read_all_cameras()
    np.testing.assert_allclose(camera.params, [1.2 * 1242, 621, 187.5])
    assert not camera.has_prior_focal_length
    pairs_of(stereo, tmp_path, "--colmap", tmp_path / "d.db", "--overlap", 1, "--radial")
    with pycolmap.Database.open(tmp_path / "d.db") as database:
        assert database.read_camera(1).model.name == "SIMPLE_RADIAL"
    matrix = {"rows": 3, "cols": 3, "data": [700, 0, 600, 0, 700, 170, 0, 0, 1]}
    for width, complaint in (1242, "give --right-calibration"), (1240, "is 1242x375"):
        stated = {"image_width": width, "image_height": 375, "camera_matrix": matrix}
        stated["distortion_coefficients"] = {"rows": 1, "cols": 5, "data": [0] * 5}
        (tmp_path / "c.yaml").write_text(yaml.dump(stated | {"distortion_model": "plumb_bob"}))
        words = "--colmap", tmp_path / "d.db", "--calibration", tmp_path / "c.yaml"
        assert run("match", stereo, "-o", tmp_path / "m.h5", *words) == 1
        assert complaint in capsys.readouterr().err


MATRIX = [[400, 0, 310], [0, 410, 250], [0, 0, 1]]


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("plumb_bob", []),
        ("plumb_bob", [-0.2, 0.05]),
        ("plumb_bob", [-0.2, 0.05, 0.001, -0.002]),
        ("plumb_bob", [-0.2, 0.05, 0.001, -0.002, 0.03]),
        ("rational_polynomial", [0.3, 0.05, 0.001, -0.002, 0.01, 0.4, 0.02, 0.03]),
        ("equidistant", [0.02, -0.01, 0.004, 0.001]),
        ("fov", [0.9]),
        ("division", [-0.15]),
        ("extended_unified", [0.6, 1.1]),
    ],
)
@pytest.mark.parametrize("fy", [400, 410])
def test_colmaps_camera_projects_as_ours_half_a_pixel_on(pycolmap, model, distortion, fy):
    camera = Camera(640, 480, [MATRIX[0], [0, fy, 250], MATRIX[2]], distortion, model)
    points = np.random.default_rng(0).uniform([-0.5, -0.4, 1], [0.5, 0.4, 2], (50, 3))
    theirs = colmap_camera(camera).img_from_cam(points)
    np.testing.assert_allclose(theirs, camera.project(points) + 0.5, atol=1e-4)


def test_a_lens_that_colmap_lacks_is_refused():
    with pytest.raises(CalibrationError, match="double_sphere camera, as it has no such model"):
        colmap_camera(Camera(640, 480, MATRIX, [-0.2, 0.6], "double_sphere"))
    with pytest.raises(CalibrationError, match="no skew"):
        colmap_camera(Camera(640, 480, [[400, 1, 310], *MATRIX[1:]]))
