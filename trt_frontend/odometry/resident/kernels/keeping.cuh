// Which tracks go on to the next frame, and what the host gets to know of them.
#pragma once
#include "odometry/resident/kernels/finding_again.cuh"

// As `renewal._reanchor`.
__device__ inline void reanchor(Track& track) {
  const float area = track.warp[0] * track.warp[3] - track.warp[1] * track.warp[2];
  const bool is_fresh = track.likeness >= STALE_LIKENESS && track.anchor_age++ < STALE_AGE;
  if (!(is_fresh && area > 1 / STALE_AREA && area < STALE_AREA)) track.anchor_here();
}

// The second camera's views, as `Seen.split` leaves them.
__device__ inline void keep_lent(const Map& map, const Step& step) {
  int* order = map.orders + map.room;
  const bool* agrees = map.agrees + sum_of(map.state->own[step.table]);
  const int count = compact(
      map.state->lent, [&](int n) { return agrees[n] && map.agrees[map.lenders[n]]; },
      [&](int n, int place) {
        order[place] = n, map.is_lent[map.index().row_of(map.lent[n].label)] = step.number;
      });
  copy_tracks(map.borrowed(1), count, [&](int n) { return map.lent + order[n]; });
  if (threadIdx.x == 0) map.state->borrowed[1] = count;
}

// A block writes one camera's next table: as `Seen.split`, `renewal.thinned` and `Associator.keep`.
// A keyframe does it again, after the second fit, with the landmarks that were found again.
extern "C" __global__ void __launch_bounds__(WIDE)
    keep(const Step* __restrict__ job, MAP, int is_keyframe) {
  const Step& step = *job;
  State& state = *map.state;
  const Landmarks& known = map.sets[step.side];
  const int camera = blockIdx.x, first = sum_of(state.own[step.table], camera);
  const int count = state.own[step.table][camera], lost = is_keyframe ? state.landmarks : 0;
  if (is_keyframe && camera == 1) keep_lent(map, step);
  const auto candidate = [&](int n) {
    return n < count ? map.moved + first + n : map.candidates + camera * lost + n - count;
  };
  const auto is_inlier = [&](int n) {
    if (n >= count) return map.verdicts[camera * lost + n - count] == AGREES;
    return map.agrees[first + n] && !isnan(map.moved[first + n].keypoint[0]);
  };
  Index cells = {map.thinning + camera * map.cell_room, 64};
  while (cells.size < 2 * (count + lost)) cells.size *= 2;
  cells.clear();
  const float scale = 1 / fmax(CROWDED * spacing_in(map, step, camera), 1.);
  const auto cell_of = [&](int n) {
    const float2 pixel = candidate(n)->pixel();
    return u64(pixel.y * scale) * ROW_OF_CELLS + u64(pixel.x * scale);
  };
  IN_BLOCK(n, count + lost) if (is_inlier(n)) cells.enter(cell_of(n), n);
  __syncthreads();

  int* order = map.orders + camera * map.room;
  const auto goes_on = [&](int n) { return is_inlier(n) && cells.row_of(cell_of(n)) == n; };
  const int kept = min(int(map.room), compact(count + lost, goes_on, [&](int n, int place) {
                         if (place < map.room) order[place] = n;
                       }));
  Track* next = map.own(1 - step.table, camera);
  copy_tracks(next, kept, [&](int n) { return candidate(order[n]); });

  const Track* last = map.own(step.table, camera);
  const int failures = compact(
      count, [&](int n) { return is_keyframe ? !goes_on(n) : !is_inlier(n); },
      [&](int n, int place) {
        map.failures_of(step.ring, camera)[place] = make_float2(
            last[n].keypoint[0] + last[n].step[0], last[n].keypoint[1] + last[n].step[1]);
      });
  const int left = count_if(count, [&](int n) {
    const int row = map.links[first + n].row;
    if (row >= 0 && (!known.rejected[row] || known.rejected[row] == step.number))
      known.rejected[row] = map.agrees[first + n] ? 0 : step.number;
    return is_inlier(n) && map.is_keyframes[last[n].view];
  });
  const int named = count_if(is_keyframe * kept, [&](int n) {
    const bool is_old = order[n] < count;
    map.sources[camera * map.room + n] =
        is_old ? map.descriptors + next[n].view * map.descriptor_bytes
               : known.descriptors + (order[n] - count) * map.descriptor_bytes;
    return reanchor(next[n]), is_old;
  });
  if (threadIdx.x) return;
  state.own[1 - step.table][camera] = kept, state.named[camera] = named;
  // If most have failed, the places are not to blame.
  state.failures[step.ring][camera] = 2 * failures <= count ? failures : 0;
  atomicAdd(&state.left, left);
}

// Writes the frame's tracks to the host, as snapshots.py reads them. A warp takes one.
__device__ inline void write_snapshot(const Map& map, const Step& step, int what, int block,
                                      int blocks) {
  const State& state = *map.state;
  const int *counts = state.own[1 - step.table], own = sum_of(counts), warps = blockDim.x / 32;
  const int count = own + sum_of(state.borrowed);
  Track* tracks = (Track*)step.snapshot;
  double* inverse_ranges = (double*)(tracks + map.slot_room);
  u8* descriptors = (u8*)(inverse_ranges + map.slot_room);
  const auto track_at = [&](int n) -> const Track& {
    const auto [camera, row] = n < own ? Place(counts, n) : Place(state.borrowed, n - own);
    return n < own ? map.own(1 - step.table, camera)[row] : map.borrowed(camera)[row];
  };
  // The ranges go to the last blocks, which are the ones with no track to copy.
  for (int n = (blocks - 1 - block) * blockDim.x + threadIdx.x; n < count;
       n += blocks * blockDim.x) {
    const Track& track = track_at(n);
    const int camera = (n < own ? Place(counts, n) : Place(state.borrowed, n - own)).camera;
    const Vector from = (pose_at(state.fit.pose) * pose_at(step.mounts[camera])).at;
    const auto [value, sigma] = inverse_range(map, step, map.index().row_of(track.label), from);
    const int sampled = n < counts[0] && what != RENEWED ? map.orders[n] : n;
    inverse_ranges[n] = step.has_depth && n < counts[0]
                            ? map.inverse_depths[sampled] * track.fan.centre.z
                        : step.gives_ranges && value > SIGNIFICANT * sigma ? value
                                                                           : NOT_A_NUMBER;
  }
  for (int n = block * warps + threadIdx.x / 32; n < count; n += blocks * warps) {
    const Track& track = track_at(n);
    copy_described(map, tracks[n], descriptors + n * map.descriptor_bytes, track,
                   map.descriptors + track.view * map.descriptor_bytes);
  }
}

// The last kernel of a job. Its first `columns` of blocks report the fit's sensitivity, and the
// next one the state. Any others write `what` tracks there are.
extern "C" __global__ void __launch_bounds__(THREADS)
    report(const Step* __restrict__ step, MAP, int columns, int what) {
  constexpr int FIRST = sizeof(State::sensitivity) / 8;
  if (blockIdx.x < columns) report_sensitivity(map, *step, blockIdx.x);
  else if (blockIdx.x > columns)
    write_snapshot(map, *step, what, blockIdx.x - columns - 1, gridDim.x - columns - 1);
  else
    IN_BLOCK(i, sizeof(State) / 8 - FIRST)((u64*)map.report)[FIRST + i] =
        ((u64*)map.state)[FIRST + i];
}
