"""Match a file of features, into hloc's matches file and COLMAP's database."""

import argparse
import contextlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from trt_frontend.backend.devices import DeviceParameters
from trt_frontend.cli import options, summary
from trt_frontend.cli.commands.match.cameras import given_cameras
from trt_frontend.cli.outputs import add_output, check_outputs
from trt_frontend.errors import ParameterError, RecordingError
from trt_frontend.features.lightglue.matcher import LightGlueMatcher
from trt_frontend.features.matching import Matcher
from trt_frontend.places.matching.learned import open_matcher
from trt_frontend.places.parameters import MATCHER_OPTIONS, GlobalParameters
from trt_frontend.recordings.sfm import pairs as pairing
from trt_frontend.recordings.sfm.colmap import open_colmap
from trt_frontend.recordings.sfm.feature_file import FeatureFile, open_features
from trt_frontend.recordings.sfm.match_file import open_matches
from trt_frontend.results import Matches
from trt_frontend.storage import write_atomically

OVERLAP = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="FEATURES", help="An .h5 file from `extract` or hloc.")
    add_output(parser, "hloc's matches file, such as matches.h5.")
    parser.add_argument("--colmap", type=Path, metavar="FILE", help="Write COLMAP's database too.")
    group = parser.add_argument_group("pairs", "These add up.")
    group.add_argument("--pairs", metavar="FILE", help="A list, with two image names to a line.")
    group.add_argument(
        "--overlap",
        type=options.positive,
        metavar="N",
        help=f"Each image with its camera's next N. Default: {OVERLAP}, if no pairs are asked for.",
    )
    group.add_argument(
        "--retrieve",
        type=options.positive,
        metavar="N",
        help="Each image with the N further ones that look most like it.",
    )
    group.add_argument("--save-pairs", type=Path, metavar="FILE", help="Write the list, for hloc.")
    parser.add_argument(
        "--matcher-model",
        metavar="FILE",
        help="LightGlue's checkpoint or ONNX file; `lighterglue` downloads XFeat's. Default: "
        "mutual nearest neighbours.",
    )
    options.add_parameters(parser, GlobalParameters, MATCHER_OPTIONS)
    parser.add_argument(
        "--ratio",
        type=float,
        default=0.9,
        help="A nearest neighbour is nearer than this times the next. Default: %(default)s.",
    )
    parser.add_argument(
        "--max-epipolar-px",
        type=float,
        metavar="PX",
        help="A verified match's error. Default: 0.7, and more in proportion above 1600 px a side.",
    )
    options.add_parameters(parser, DeviceParameters, ["device"])
    parser.add_argument(
        "--calibration",
        metavar="FILE",
        help="The cameras for COLMAP. Default: one for all, with its guess of the focal length.",
    )
    parser.add_argument(
        "--radial",
        action="store_true",
        help="Give that camera a coefficient of distortion, even if the matches show none.",
    )
    parser.add_argument("--right-calibration", metavar="FILE", help="The right camera's.")
    parser.add_argument("--rectified", action="store_true", help="The images are so already.")


def run(arguments: argparse.Namespace) -> int:
    if arguments.max_epipolar_px is not None and not 0 < arguments.max_epipolar_px <= 100:
        raise ParameterError("--max-epipolar-px must be above 0, and at most 100")
    check_outputs(arguments)
    matcher = _matcher(arguments)
    kind = f"{matcher.extractor}_unknown" if isinstance(matcher, LightGlueMatcher) else "unknown"
    counts: Counter[str] = Counter()
    with matcher, open_features(arguments.input, kind) as features, contextlib.ExitStack() as stack:
        cameras, colmap = given_cameras(arguments, features.images), None
        output = stack.enter_context(open_matches(arguments.output))
        if arguments.colmap:
            database = open_colmap(arguments.colmap, features, cameras, arguments.max_epipolar_px)
            colmap = stack.enter_context(database)
        pairs = _pairs(arguments, features)
        listing = pairing.pairs_text(pairs) if arguments.save_pairs else b""
        found: dict[pairing.Pair, Matches] = {}
        for pair in _with_progress(pairs):
            first, second = map(features.features, pair)
            matches = matcher.match(first, second, ratio=arguments.ratio)
            output.add(pair, first, matches)
            counts["matches"] += len(matches)
            if colmap:
                found[pair] = matches
        if colmap:
            if not arguments.radial:
                colmap.drop_needless_distortion(found)
            inliers = colmap.write(found, _with_progress)
            counts.update(verified_matches=sum(inliers), verified_pairs=sum(map(bool, inliers)))
        if listing:
            write_atomically(arguments.save_pairs, listing)
    summary.note(arguments, images=len(features.images), pairs=len(pairs), **counts)
    print(f"Wrote {arguments.output}: {counts['matches']} matches in {len(pairs)} pairs")
    if colmap:
        verified = f"{counts['verified_matches']} matches in {counts['verified_pairs']} pairs"
        print(f"Wrote {arguments.colmap}: {len(features.images)} images, and verified {verified}")
    return 0


def _matcher(arguments: argparse.Namespace) -> Matcher | LightGlueMatcher:
    given = options.given_loop_closure(arguments)
    device = given.get("device", "auto")
    if model := arguments.matcher_model:
        precision = given.get("precision", GlobalParameters.precision)
        offline = given.get("offline", GlobalParameters.offline)
        return open_matcher(model, device, precision, offline)
    return Matcher(device)


def _pairs(arguments: argparse.Namespace, features: FeatureFile) -> list[pairing.Pair]:
    overlap = arguments.overlap or (0 if arguments.pairs or arguments.retrieve else OVERLAP)
    pairs = list(pairing.listed_pairs(arguments.pairs, features)) if arguments.pairs else []
    pairs += pairing.sequential_pairs(features.images, overlap)
    if arguments.retrieve:
        pairs += list(pairing.retrieved_pairs(features, arguments.retrieve, pairs))
    if not (pairs := pairing.distinct(pairs)):
        raise RecordingError(
            f"there is no pair to match among the {len(features.images)} images of "
            f"{features.name}: see --pairs and --retrieve"
        )
    return pairs


def _with_progress(pairs: list[pairing.Pair]) -> Iterable[pairing.Pair]:
    from tqdm import tqdm

    return tqdm(pairs, unit=" pairs", leave=False, dynamic_ncols=True, disable=None)
