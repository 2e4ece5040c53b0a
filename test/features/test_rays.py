import numpy as np
import pytest

from trt_frontend.features.rays import CudaRays
from trt_frontend.geometry.camera import Camera

pytestmark = pytest.mark.gpu

MATRIX = [[450, 0, 376], [0, 455, 240], [0, 0, 1]]
CAMERAS = [
    Camera(752, 480, MATRIX, (-0.28, 0.07, 2e-4, 2e-5)),
    Camera(480, 752, MATRIX, (-0.4, 0, 0.01, 0)),  # which folds inside the image
    Camera(752, 480, MATRIX),
    Camera(752, 480, MATRIX, (0.01, 0.02, 0, 0), "equidistant"),
]


@pytest.mark.parametrize("count", [0, 1, 256, 1000])
def test_the_gpu_gives_the_bytes_of_the_cpu(count):
    rays_of, random = CudaRays(1000), np.random.default_rng(count)
    for camera in CAMERAS * 2:
        for margin in 0, 50:
            far = np.add((camera.width, camera.height), margin - 1)
            keypoints = random.uniform(-margin, far, (count, 2)).astype(np.float32)
            np.testing.assert_array_equal(rays_of(camera, keypoints), camera.rays(keypoints))
