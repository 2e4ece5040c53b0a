import cv2
import numpy as np
import pytest
from support.quality import noise

from trt_frontend import Frame, OrbExtractor
from trt_frontend.tracking.flow.contrast import normalised
from trt_frontend.tracking.flow.cpu import CpuFlow
from trt_frontend.tracking.flow.cuda import CudaFlow
from trt_frontend.tracking.flow.method import BORDER_PX, SCAN, SCAN_KNOTS, SEARCH


@pytest.fixture
def flow(device):
    with (flow := CudaFlow() if device == "cuda" else CpuFlow()):
        yield flow


@pytest.fixture(scope="module")
def corners(room):
    points = OrbExtractor(600, "cpu", levels=1).extract(room).keypoints
    return points[((points > 60) & (points < (690, 420))).all(axis=1)]


def searches_of(source, points, likely=None, rough=None, warps=None):
    searches = np.zeros(len(points), SEARCH)
    searches["source"] = searches["last"] = source
    searches["point"] = searches["last_point"] = points
    searches["warp"] = searches["last_warp"] = np.eye(2) if warps is None else warps
    searches["likely"], searches["rough"] = (points if at is None else at for at in (likely, rough))
    return searches


def find(flow, first, second, *arguments, **options):
    source, target = flow.pyramid(Frame(first)), flow.pyramid(Frame(second))
    flow.follow(searches := searches_of(source.key, *arguments, **options), target.key)
    return searches


def follow(*arguments):
    return find(*arguments)["found"]


def scan_rows(flow, first, second, points, reach=200):
    """Look leftwards along each point's own row."""
    source, target = flow.pyramid(Frame(first)), flow.pyramid(Frame(second))
    scans = np.zeros(len(points), SCAN)
    scans["source"], scans["point"], scans["warp"] = source.key, points, np.eye(2)
    scans["curve"] = points[:, None] - np.outer(np.linspace(0, reach, SCAN_KNOTS), (1, 0))
    flow.scan(scans, target.key)
    return scans


def track(flow, room, corners, shifts):
    """A camera for each shift. A third of the anchors are noise, and as many guesses poor."""
    images = room, noise(752, 480), *(shifted(room, *shift) for shift in shifts)
    last, spoilt, *targets = (flow.pyramid(Frame(each)) for each in images)
    batches = []
    for shift, target in zip(shifts, targets, strict=True):
        searches = searches_of(last.key, corners, corners + shift + 1, np.nan)
        searches["source"][::3] = spoilt.key
        searches["likely"][1::3] += (14, -9)
        batches.append((searches, target.key))
    flow.track(batches)
    return [searches for searches, _ in batches]


def shifted(image, x, y):
    return cv2.warpAffine(image, np.float32([[1, 0, x], [0, 1, y]]), image.shape[::-1])


@pytest.mark.parametrize(("gain", "bias"), [(1, 0), (0.7, 40)])
def test_a_shift_is_found_to_a_fraction_of_a_pixel_at_any_exposure(flow, room, corners, gain, bias):
    moved = cv2.convertScaleAbs(shifted(room, 11.25, -6.5), alpha=gain, beta=bias)
    errors = np.linalg.norm(follow(flow, room, moved, corners) - corners - (11.25, -6.5), axis=1)
    assert np.mean(errors < 0.25) > 0.9
    assert np.nanmedian(errors) < 0.1


def test_either_guess_can_be_the_right_one(flow, room, corners):
    moved, right, wrong = shifted(room, 50, 0), corners + np.float32([48, 1]), corners - 300
    for guesses in (right, wrong), (wrong, right):
        errors = np.abs(follow(flow, room, moved, corners, *guesses) - corners - (50, 0))
        assert np.mean(errors.max(axis=1) < 0.1) > 0.9


@pytest.mark.parametrize("is_warp_known", [True, False])
def test_a_patch_that_grows_and_slants_stays_on_its_point(flow, room, corners, is_warp_known):
    change = np.array([[1.5, 0.4], [-0.3, 1.4]] if is_warp_known else [[1.12, 0.1], [0, 1.1]])
    matrix = np.column_stack([change, (376, 240) - change @ (376, 240)])
    truth = np.float32(corners @ change.T + matrix[:, 2])
    inside = ((truth > 20) & (truth < (730, 460))).all(axis=1)
    corners, truth = corners[inside], truth[inside]
    back = np.tile(np.float32(np.linalg.inv(change)), (len(truth), 1, 1))
    moved = cv2.warpAffine(room, matrix, (752, 480), flags=cv2.INTER_CUBIC)
    found = find(flow, room, moved, corners, truth + 1, truth, back if is_warp_known else None)
    errors = np.linalg.norm(found["found"] - truth, axis=1)
    assert np.mean(errors < 0.3) > 0.85
    assert np.nanmedian(errors) < 0.1
    assert np.median(np.abs(found["found_warp"] - back).max(axis=(1, 2))) < 0.06


def test_patches_come_from_several_images(flow, room, corners):
    pyramids = [flow.pyramid(Frame(shifted(room, 9 * n, 0))) for n in range(3)]
    corners = np.resize(corners, (5000, 2))
    sources = np.arange(len(corners)) % 3
    points = np.float32(corners + np.outer(sources, (9, 0)))
    keys = np.take([each.key for each in pyramids], sources)
    flow.follow(searches := searches_of(keys, points, corners + 1, corners + 1), pyramids[0].key)
    assert np.abs(searches["found"] - corners).max() < 0.1


def test_a_track_is_tried_again_by_its_last_patch_and_where_the_others_are(flow, room, corners):
    shifts = (7, -4), (-25.5, 12)
    for shift, searches in zip(shifts, track(flow, room, corners, shifts), strict=True):
        is_found = np.abs(searches["found"] - corners - shift).max(axis=1) < 0.2
        assert min(is_found[n::3].mean() for n in range(3)) > 0.8
        assert (searches["correlation"][::3] == -1).all()
        assert np.median(searches["correlation"][1::3]) > 0.9


def test_the_spread_is_longest_along_an_edge(flow):
    def image(seed):
        pixels = np.random.default_rng(seed).normal(100, 2, (60, 60))
        pixels[:, 30:] += 80
        pixels[30:] += 12
        return np.uint8(cv2.GaussianBlur(pixels, (0, 0), 0.7))

    ((across, _, along),) = find(flow, image(0), image(1), np.float32([(30, 30)]))["spread"]
    assert along > 5 * across > 0


def test_a_scan_finds_the_match_and_shows_a_pattern_by_its_rival(flow, room, corners):
    corners = corners[corners[:, 0] > 220]
    peaks = scan_rows(flow, room, shifted(room, -41, 0), corners)
    assert np.mean(np.abs(peaks["found"] - corners + (41, 0)).max(axis=1) < 1.5) > 0.95
    assert np.median(peaks["correlation"] - peaks["rival"]) > 0.15
    paper = np.tile(room[:, 300:370], 11)[:, :752]
    peaks = scan_rows(flow, paper, shifted(paper, -41, 0), corners)
    assert np.percentile(peaks["correlation"] - peaks["rival"], 95) < 0.08


def test_what_is_not_there_is_lost(flow, room, corners):
    assert np.isnan(follow(flow, room, np.full_like(room, 90), corners)).all()
    assert np.isnan(follow(flow, room, noise(752, 480), corners)).mean() > 0.95


@pytest.mark.parametrize("size", [(1, 1), (3, 2), (13, 40), (97, 65)])
def test_points_and_guesses_anywhere_are_safe(flow, size):
    edges = [
        np.nan,
        -1e30,
        -8,
        -6.9,
        -0.5,
        0,
        2,
        7,
        *(side + n for side in size for n in (-9, -1, 5.9)),
    ]
    points = np.float32([(x, y) for x in edges for y in edges])
    image = cv2.blur(noise(*size), (3, 3))
    found = follow(flow, image, image, points, points[::-1].copy(), points)
    kept = found[np.isfinite(found[:, 0])]
    assert ((kept >= BORDER_PX) & (kept <= np.array(size) - 1 - BORDER_PX)).all()
    assert bool(len(kept)) == (min(size) > 2 * BORDER_PX)
    wild = np.float32(np.resize(edges, (len(points), 2, 2)))
    assert len(find(flow, image, image, points, warps=wild)) == len(points)
    peaks = scan_rows(flow, image, image, points)["found"]
    assert not ((peaks < 0) | (peaks > size)).any()
    assert follow(flow, image, image, points[:0]).shape == (0, 2)


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
def test_the_devices_agree(flow, room):
    flows = flow, CpuFlow()
    turn = cv2.getRotationMatrix2D((300, 200), 2, 1.03)
    colour, moved = cv2.cvtColor(room, cv2.COLOR_GRAY2BGR), cv2.warpAffine(room, turn, (701, 467))
    points = OrbExtractor(2000, "cpu").extract(room).keypoints
    ours, twins = (follow(each, colour, moved, points) for each in flows)
    assert np.isfinite(twins).mean() > 0.7
    assert np.isclose(ours, twins, atol=0.03, equal_nan=True).mean() > 0.99
    np.testing.assert_array_equal(ours, follow(flow, colour, moved, points))
    ours, twins = (find(each, room, moved, points) for each in flows)
    pairs = [(ours, twins)]
    shifts = (7, -4), (-25.5, 12)
    pairs += zip(*(track(each, room, points, shifts) for each in flows), strict=True)
    tolerances = {"found": 0.03, "found_warp": 0.01, "correlation": 0.01, "spread": 0.001}
    for ours, twins in pairs:
        for name, tolerance in tolerances.items():
            kept = [each[name][np.isfinite(twins["found"][:, 0])] for each in (ours, twins)]
            assert np.isclose(*kept, atol=tolerance).mean() > 0.99
    right = shifted(room, -33.3, 0)
    ours, twins = (scan_rows(each, room, right, points) for each in flows)
    for name in "found", "correlation", "rival":
        assert np.isclose(ours[name], twins[name], atol=0.002, equal_nan=True).mean() > 0.99


@pytest.mark.parametrize("size", [(1, 1), (3, 40), (61, 83)])
def test_contrast_is_evened_out_exactly_as_the_kernels_define_it(size):
    def sums(values):
        padded = cv2.copyMakeBorder(values.astype(np.int32), 7, 7, 7, 7, cv2.BORDER_REFLECT_101)
        return np.lib.stride_tricks.sliding_window_view(padded, (15, 15)).sum(axis=(2, 3))

    random = np.random.default_rng(0)
    image = (random.random(size) ** 8 * np.linspace(2, 255, size[1])).astype(np.uint8)
    for level in image, 255 - image:
        centred = (level - (sums(level) + 112) // 225).clip(-128, 127)
        spread = np.maximum(sums(np.abs(centred)), 3 * 225).astype(np.float32)
        expected = (np.rint(np.float32(centred * 32 * 225) / spread) + 128).clip(0, 255)
        assert np.array_equal(normalised(level), expected)
