// The landmarks before and after an adjustment: the twin of window/landmarks.py and sightings.py.
#pragma once
#include "odometry/resident/kernels/adjusting.cuh"

// Fills the newest slot: with each camera's own tracks, and then with those that it has borrowed.
extern "C" __global__ void measure_keyframe(const Task* __restrict__ task, MAP) {
  const Step& step = task->frame;
  const State& state = *map.state;
  const int *counts = state.own[1 - step.table], own = sum_of(counts),
            count = own + sum_of(state.borrowed);
  FOR_EACH(n, map.slot_room) {
    const int m = task->newest * map.slot_room + n;
    map.view_labels[m] = -1;
    if (n >= count) continue;
    const auto [camera, row] = n < own ? Place(counts, n) : Place(state.borrowed, n - own);
    const Track& track = n < own ? map.own(1 - step.table, camera)[row] : map.borrowed(camera)[row];
    const double depth = step.has_depth && n < counts[0] ? map.inverse_depths[n] : NOT_A_NUMBER;
    const Measured measured(track, map.lenses[camera], depth, step.min_depth_m);
    ((Measured*)map.view_rows)[m] = measured, map.view_cameras[m] = camera;
    if (measured.counts()) map.view_labels[m] = track.label;
  }
}

// As `Landmarks.with_new`, in one block. Until the end, a rho is kept times its information.
extern "C" __global__ void __launch_bounds__(512)
    add_landmarks(const Task* __restrict__ task, MAP) {
  const Step& step = task->frame;
  State& state = *map.state;
  const Landmarks& known = map.sets[step.side];
  const int old = state.landmarks, own = sum_of(state.own[1 - step.table]);
  const long long first = task->newest * map.slot_room, *labels = map.view_labels + first;
  const auto row_at = [&](int n) { return map.view_rows + ROW * (first + n); };
  const int added = compact(
      own, [&](int n) { return labels[n] >= 0 && map.index().row_of(labels[n]) < 0; },
      [&](int n, int place) {
        const int row = old + place;
        const double* measured = row_at(n);
        const Pose camera = step.camera(map.view_cameras[first + n]);
        const Vector ahead = camera.out_of(vector_at(measured + 6));
        Vector across =
            cross(ahead, fabs(ahead.x) < fabs(ahead.y) ? Vector{1, 0, 0} : Vector{0, 1, 0});
        across = rsqrt(dot(across, across)) * across;
        const Vector down = cross(ahead, across);
        for (int i = 0; i < 3; i++)
          ((double2*)known.frames)[6 * row + 2 * i] = {across[i], down[i]},
                  ((double2*)known.frames)[6 * row + 2 * i + 1] = {ahead[i], camera.at[i]};
        const double root = measured[INVERSE_RANGE + 1] / FIRST_SIGMA_PX, weight = root * root;
        const double pull = weight ? weight * measured[INVERSE_RANGE] : 0;
        ((Vector*)known.parameters)[row] = {0, 0,
                                            state.median_inverse_range * UNKNOWN_RANGE + pull};
        known.information[9 * row + 8] = UNKNOWN_RANGE + weight;
        known.labels[row] = labels[n], known.rejected[row] = 0, known.sightings[row].view = -1;
        map.index().enter(labels[n], row);
      });
  for (int camera = 0, start = own; camera < map.cameras; start += state.borrowed[camera++]) {
    IN_BLOCK(n, state.borrowed[camera]) {
      const int row = labels[start + n] < 0 ? -1 : map.index().row_of(labels[start + n]);
      if (row < old) continue;
      const Pose frame = between(step.camera(camera), pose_at(known.frames + 12 * row));
      for (int axis = 0; axis < 2; axis++) {
        const Vector w = 1 / FIRST_SIGMA_PX * vector_at(row_at(start + n) + 3 * axis);
        known.information[9 * row + 8] += dot(w, frame.at) * dot(w, frame.at);
        known.parameters[3 * row + 2] -= dot(w, frame.at) * dot(w, frame.z);
      }
    }
    __syncthreads();
  }
  IN_BLOCK(n, added) {
    double& rho = known.parameters[3 * (old + n) + 2];
    rho = fmax(rho / known.information[9 * (old + n) + 8], 0.);
  }
  if (threadIdx.x == 0) state.landmarks = old + added;
}

__device__ inline void index_landmarks(const Map& map, const Landmarks& known, int count) {
  map.index().clear();
  IN_BLOCK(n, count) map.index().enter(known.labels[n], n);
}

extern "C" __global__ void __launch_bounds__(WIDE) index_uploaded(const void*, MAP) {
  index_landmarks(map, map.sets[0], map.state->landmarks);
}

// In one block, those that stay get their rows in the other set, and their depths. `slots` gets the
// rows that they come from, and `sighted_by` the place of each one's track.
extern "C" __global__ void __launch_bounds__(WIDE)
    retain_landmarks(const Task* __restrict__ task, MAP) {
  const Step& step = task->frame;
  State& state = *map.state;
  const Landmarks &old = map.sets[step.side], &next = map.sets[1 - step.side];
  const int before = state.landmarks;
  const int count = compact(
      before, [&](int n) { return map.stays[n]; },
      [&](int n, int row) {
        const double* h = old.information + 9 * n;
        const double a = h[0], b = h[1], c = h[2], d = h[4], e = h[5];
        const double left = h[8] - (c * c * d - 2 * b * c * e + e * e * a) / (a * d - b * b);
        next.sigmas[row] = rsqrt(fmax(left, UNKNOWN_RANGE));
        next.has_depth[row] =
            a != UNKNOWN_ANGLE && old.parameters[3 * n + 2] > SIGNIFICANT * next.sigmas[row];
        next.labels[row] = old.labels[n], map.slots[row] = n;
      });
  const float middle = median(count, [&](int row) {
    return next.has_depth[row] ? old.parameters[3 * map.slots[row] + 2] : NOT_A_NUMBER;
  });
  index_landmarks(map, next, count);
  __syncthreads();
  const int* counts = state.own[1 - step.table];
  for (int camera = 0; camera < map.cameras; camera++)
    IN_BLOCK(n, counts[camera]) {
      const int row = map.index().row_of(map.own(1 - step.table, camera)[n].label);
      if (row >= 0) map.sighted[row] = step.number, map.sighted_by[row] = camera * map.room + n;
    }
  if (threadIdx.x == 0)
    state.landmarks = count, state.median_inverse_range = middle, state.adjusted = before;
}

__device__ inline void note_pyramids(const Task& task, const Track& track) {
  IN_WARP(n, task.pyramid_count)
  if (task.pyramids[n] == track.image || task.pyramids[n] == track.anchor) task.is_needed[n] = true;
}

// A warp moves one landmark to the other set, with its latest sighting.
extern "C" __global__ void move_landmarks(const Task* __restrict__ task, MAP) {
  const Step& step = task->frame;
  const State& state = *map.state;
  const Landmarks &old = map.sets[step.side], &next = map.sets[1 - step.side];
  const Track* tracks = map.own(1 - step.table, 0);
  FOR_EACH(n, SLOTS * map.cameras * state.adjusted) map.cells[n] = 0;
  FOR_EACH_BY_WARP(n, map.cameras * map.room)
    if (n % map.room < state.own[1 - step.table][n / map.room]) note_pyramids(*task, tracks[n]);
  FOR_EACH_BY_WARP(row, state.landmarks) {
    const int n = map.slots[row];
    const auto move = [&](double* to, const double* from, int size) {
      IN_WARP(i, size) to[size * row + i] = from[size * n + i];
    };
    move(next.frames, old.frames, 12), move(next.parameters, old.parameters, 3);
    move(next.information, old.information, 9);
    move(next.sensitivities, old.sensitivities, 3 * CALIBRATION * map.cameras);
    const int by = map.sighted[row] == step.number ? map.sighted_by[row] : -1;
    const Track& latest = by < 0 ? old.sightings[n] : tracks[by];
    int view = by < 0 ? latest.view : task->newest * map.cameras + by / map.room;
    if (view >= 0 && view / map.cameras == task->oldest) view = -1;
    if (view >= 0) {
      const u8* descriptor = by < 0 ? old.descriptors + n * map.descriptor_bytes
                                    : map.descriptors + latest.view * map.descriptor_bytes;
      copy_described(map, next.sightings[row], next.descriptors + row * map.descriptor_bytes,
                     latest, descriptor);
      note_pyramids(*task, latest);
    }
    __syncwarp();
    if (!leads_warp()) continue;
    next.sightings[row].view = view, next.rejected[row] = old.rejected[n];
    // With next to no parallax, it has fitted noise.
    if (next.sigmas[row] > UNMEASURED && !next.has_depth[row])
      next.parameters[3 * row + 2] = state.median_inverse_range;
  }
}
