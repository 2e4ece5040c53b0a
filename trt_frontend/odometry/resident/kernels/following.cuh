// From the last frame's tracks, through flow, to the fit's measurements. A thread takes a track.
#pragma once
#include "odometry/resident/kernels/fit.cuh"

// As `aiming.onwards`. This also begins the frame.
extern "C" __global__ void aim_onwards(const Step* __restrict__ step, MAP) {
  State& state = *map.state;
  const int* counts = state.own[step->table];
  if (leads_grid()) {
    set_batches(*map.batches, map.searches, [&](int camera) { return counts[camera]; });
    state.expected = state.left = state.lent = 0;
  }
  FOR_EACH(camera, MAX_CAMERAS) state.borrowed[camera] = 0;
  FOR_EACH(n, state.landmarks * map.cameras) map.fit_cells[n] = 0;
  const int count = sum_of(counts);
  FOR_EACH(n, count) {
    const auto [camera, row] = Place(counts, n);
    const Track& track = map.own(step->table, camera)[row];
    const Pose then = pose_at(step->last_pose) * pose_at(step->last_mounts[camera]);
    const double inverse =
        inverse_range(map, *step, map.index().row_of(track.label), then.at).value;
    map.searches[n] = aimed(track, inverse, between(step->camera(camera), then), map.lenses[camera],
                            step->targets[camera], true);
  }
}

// A track that is lost keeps its row. With a depth image, the host has to sample that first.
extern "C" __global__ void arrive(const Step* __restrict__ step, MAP) {
  const int *counts = map.state->own[step->table], count = sum_of(counts);
  FOR_EACH(n, count) {
    const auto [camera, row] = Place(counts, n);
    const Track track = map.moved[n] =
        moved(map.own(step->table, camera)[row], map.searches[n], map.lenses[camera]);
    if (const int known = map.index().row_of(track.label); known >= 0) {
      if (map.sets[step->side].has_depth[known]) atomicAdd(&map.state->expected, 1);
      if (!isnan(track.keypoint[0])) map.tracked[known] = step->number;
    }
    if (step->has_depth && !camera) map.pixels[n] = track.pixel();
    else enter(map, *step, n, track, camera, NOT_A_NUMBER);
  }
}

extern "C" __global__ void enter_with_depth(const Step* __restrict__ step, MAP) {
  FOR_EACH(n, map.state->own[step->table][0])
    enter(map, *step, n, map.moved[n], 0, map.inverse_depths[n]);
}

extern "C" __global__ void enter_lent(const Step* __restrict__ step, MAP) {
  const int first = sum_of(map.state->own[step->table]);
  FOR_EACH(n, map.state->lent) enter(map, *step, first + n, map.lent[n], 1, NOT_A_NUMBER);
}
