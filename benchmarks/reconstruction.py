"""Print the reconstruction figures of docs/performance.md: extract, match, then COLMAP's mapper.

python benchmarks/reconstruction.py FOLDER    (the folder holds data/ and models/)
"""

import argparse
import contextlib
import io
import tempfile
import time
from pathlib import Path

import numpy as np
import pycolmap

from trt_frontend.cli.main import main as trt_frontend

MODELS = {"xfeat": "xfeat.pt", "superpoint": "superpoint.onnx"}


def run(*words):
    with contextlib.redirect_stdout(io.StringIO()):
        assert trt_frontend(list(map(str, words))) == 0


def reconstruct(database, images, folder, refine, forward, seed=0):
    options = pycolmap.IncrementalPipelineOptions(num_threads=1, random_seed=seed)
    options.extract_colors = False
    options.ba_refine_focal_length = options.ba_refine_extra_params = refine
    if forward:  # by default, the mapper will not start from a pair that moves straight ahead
        options.mapper.init_max_forward_motion, options.mapper.init_min_tri_angle = 1.0, 0.5
        options.mapper.filter_min_tri_angle = options.triangulation.min_angle = 0.5
        options.init_image_id1, options.init_image_id2 = 11, 14
    models = pycolmap.incremental_mapping(database, images, folder, options)
    return max(models.values(), key=lambda model: model.num_reg_images())


def path_error_m(model, truth):
    """RMS, after alignment with scale, since one camera gives none."""
    images = [model.images[each] for each in model.reg_image_ids()]
    centres = np.array([image.projection_center() for image in images])
    true = truth[[int(Path(image.name).stem) for image in images]]
    if (alignment := pycolmap.estimate_sim3d(centres, true)) is None:
        return np.nan
    aligned = alignment * centres
    return np.sqrt(np.mean(np.sum((aligned - true) ** 2, axis=1)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--extractor", nargs="+", default=["orb", "xfeat"])
    cameras = ["fixed", "refined", "guessed"]
    parser.add_argument("--camera", nargs="+", choices=cameras, default=cameras)
    parser.add_argument("--forward", action="store_true", help="Start on the straight.")
    parser.add_argument("--seed", type=int, nargs="+", default=[0], help="The mapper's.")
    arguments = parser.parse_args()
    pycolmap.logging.minloglevel = 2
    kitti = arguments.folder / "data/kitti-odometry"
    images = kitti / "sequences/03/image_0"
    truth = np.loadtxt(kitti / "poses/03.txt")[:, 3::4]
    for extractor in arguments.extractor:
        with tempfile.TemporaryDirectory() as name:
            features, matches, database = (Path(name, each) for each in ("f.h5", "m.h5", "d.db"))
            model = (
                []
                if extractor == "orb"
                else ["--model", arguments.folder / "models" / MODELS[extractor]]
            )
            # Through a link, the left images are a plain folder and not the stereo sequence.
            (left := Path(name, "left")).mkdir()
            for image in images.iterdir():
                (left / image.name).symlink_to(image.resolve())
            run("extract", left, "-o", features, "--extractor", extractor, *model)
            for camera in arguments.camera:
                calibration = ["--calibration", images.parent / "calib.txt"] * (camera != "guessed")
                started = time.process_time()
                run("match", features, "-o", matches, "--colmap", database, *calibration)
                seconds = time.process_time() - started
                for seed in arguments.seed:
                    found = reconstruct(
                        database, left, name, camera != "fixed", arguments.forward, seed
                    )
                    print(
                        f"{extractor}, {camera} camera, seed {seed}: "
                        f"{found.num_reg_images()} images, {found.num_points3D()} points, "
                        f"{found.compute_mean_reprojection_error():.2f} px, path within "
                        f"{path_error_m(found, truth):.3f} m; matched in {seconds:.1f} s",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
