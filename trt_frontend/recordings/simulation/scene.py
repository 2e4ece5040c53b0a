"""The room and the people in it, as any camera sees them."""

from functools import cache, lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trt_frontend.geometry.camera import Camera
from trt_frontend.geometry.poses import Pose, exp_rotation, invert, make_pose
from trt_frontend.recordings.room import FLOOR_Y, box_faces, room_faces, texture_atlas
from trt_frontend.recordings.simulation.effects import MAX_PEOPLE

WALKING_SPEED = 1.2

_WORLD_FROM_ROOM = make_pose([[0, 0, 1], [-1, 0, 0], [0, -1, 0]], (0, 0, FLOOR_Y))
# A body and a head, as opposite corners. A person has x forward and z up.
_PERSON = ((-0.14, -0.23, 0.0), (0.14, 0.23, 1.5)), ((-0.1, -0.09, 1.5), (0.1, 0.09, 1.75))
# Radii of the two circles that people walk, in opposite directions. No path or furniture is there.
_LANES_M = 2.2, 2.72
_TEXTURE_SIGMA = 0.7
_LEVELS = 8
_LENS_SIGMA_PX = 0.5
# Where a pixel on a silhouette is sampled: no two share a row or a column, and their mean is 0.
_SUBPIXELS = ((np.array([range(8), [2, 5, 0, 3, 4, 7, 1, 6]]) - 3.5) / 8).astype(np.float32)


class Scene:
    """Faces are in their owner's frame: owner 0 is the room, and the others are people."""

    def __init__(self) -> None:
        fixed = room_faces()
        person = [face for box in _PERSON for face in box_faces(*box, outward=True)]
        faces = fixed + person * MAX_PEOPLE
        places, texture = texture_atlas(fixed)
        more_places, clothes = texture_atlas(person * MAX_PEOPLE)
        places += [(left, top + len(texture)) for left, top in more_places]
        self._pyramid, self._levels = _pyramid(np.vstack([texture, clothes]))
        self._owners = np.repeat(range(1 + MAX_PEOPLE), [len(fixed)] + [len(person)] * MAX_PEOPLE)
        self._normals = np.array([face.normal for face in faces])
        # Takes (s, t, 1), with s and t from -0.5 to 0.5, to a point of the face.
        self._spans = np.array(
            [np.vstack([face.edges, face.corner + face.edges.sum(axis=0) / 2]).T for face in faces]
        )
        self._to_texels = np.tile(np.eye(3), (len(faces), 1, 1))
        for matrix, face, place in zip(self._to_texels, faces, places, strict=True):
            matrix[:2] = np.column_stack([np.diag(face.texels), place + face.texels / 2])

    def image(self, camera: Camera, pose: Pose, people: list[Pose]) -> NDArray[np.float32]:
        """Grey levels, and 0 where a pixel has no ray. All poses are in the world."""
        from trt_frontend.recordings.simulation.rays import shade, trace  # which loads Numba

        rays, (faces, to_texels) = pixel_rays(camera), self._facing(pose, people)
        hits, _ = trace(rays, faces)
        greys = shade(rays, hits, to_texels, self._pyramid, self._levels)
        edges = _silhouettes(hits.reshape(camera.height, camera.width))
        finer = np.repeat(rays.take(edges, axis=1)[:, :, None], _SUBPIXELS.shape[1], axis=2)
        finer[:3] += finer[3:6] * _SUBPIXELS[0] + finer[6:] * _SUBPIXELS[1]
        finer = finer.reshape(9, -1)
        parts = shade(finer, trace(finer, faces)[0], to_texels, self._pyramid, self._levels)
        greys[edges] = parts.reshape(-1, _SUBPIXELS.shape[1]).mean(axis=1)
        image = cv2.GaussianBlur(greys.reshape(camera.height, -1), (3, 3), _LENS_SIGMA_PX)
        return np.asarray(image, np.float32)

    def ranges(self, rays: NDArray[Any], pose: Pose, people: list[Pose]) -> NDArray[np.float32]:
        """How far each of a camera's 3 x N rays goes, in its own lengths; NaN if it is no ray."""
        from trt_frontend.recordings.simulation.rays import trace

        _, nearness = trace(np.ascontiguousarray(rays, np.float32), self._facing(pose, people)[0])
        return np.asarray(1 / np.where(nearness > 0, nearness, np.nan), np.float32)

    def _facing(self, pose: Pose, people: list[Pose]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The homographies of the faces that front a camera, for `trace` and `shade`."""
        present = np.flatnonzero(self._owners <= len(people))
        cameras = np.linalg.solve(np.array([_WORLD_FROM_ROOM, *people]), pose[None])
        cameras, spans = cameras[self._owners[present]], self._spans[present]
        spans[:, :, 2] -= cameras[:, :3, 3]
        shown = (spans[:, :, 2] * self._normals[present]).sum(axis=1) < -1e-6
        faces = np.linalg.solve(spans[shown], cameras[shown, :3, :3])
        return faces.astype(np.float32), self._to_texels[present[shown]] @ faces


shared_scene = cache(Scene)


def is_inside(pose: Pose) -> bool:
    """Whether a place is between the room's walls, floor and ceiling."""
    place = (invert(_WORLD_FROM_ROOM) @ pose)[:3, 3]
    return all(wall.normal @ (place - wall.corner) > 0.01 for wall in room_faces()[:6])


def walkers(count: int, phase: float, seconds: float) -> list[Pose]:
    """The poses of people who walk round the room, evenly spaced in each lane."""
    poses = []
    for person in range(count):
        place, lane = divmod(person, 2)
        direction, radius, in_lane = 1 - 2 * lane, _LANES_M[lane], (count + 1 - lane) // 2
        angle = direction * (phase + WALKING_SPEED * seconds / radius) + 2 * np.pi * place / in_lane
        rotation = exp_rotation((0, 0, angle + direction * np.pi / 2))
        poses.append(make_pose(rotation, (radius * np.cos(angle), radius * np.sin(angle), 0)))
    return poses


@lru_cache(maxsize=8)
def pixel_rays(camera: Camera) -> NDArray[np.float32]:
    """9 x pixels: each one's bearing, and how that changes to the next across and down."""
    pixels = np.mgrid[-1 : camera.height + 1, -1 : camera.width + 1][::-1]
    grid = camera.bearings(pixels.reshape(2, -1).T).T.reshape(3, *pixels.shape[1:])
    across, down = grid[:, 1:-1, 2:] - grid[:, 1:-1, :-2], grid[:, 2:, 1:-1] - grid[:, :-2, 1:-1]
    rays = np.concatenate([grid[:, 1:-1, 1:-1], np.nan_to_num(across / 2), np.nan_to_num(down / 2)])
    return np.ascontiguousarray(rays.reshape(9, -1), np.float32)


def _silhouettes(hits: NDArray[np.int32]) -> NDArray[np.intp]:
    """The pixels that show another face than a neighbour does."""
    edges = np.zeros(hits.shape, bool)
    edges[:, 1:] = across = hits[:, 1:] != hits[:, :-1]
    edges[:, :-1] |= across
    edges[1:] |= (down := hits[1:] != hits[:-1])
    edges[:-1] |= down
    return np.flatnonzero(edges)


def _pyramid(texture: NDArray[Any]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Levels one below another. `pyrDown` keeps even texels in place, so coordinates just halve."""
    images = [cv2.GaussianBlur(texture, (0, 0), _TEXTURE_SIGMA)]
    while len(images) < _LEVELS:
        images.append(cv2.pyrDown(images[-1]))
    heights, widths = np.array([image.shape for image in images], np.int64).T
    padded = [np.pad(image, ((0, 0), (0, widths[0] - image.shape[1]))) for image in images]
    return np.vstack(padded), np.column_stack([heights.cumsum() - heights, widths, heights])
