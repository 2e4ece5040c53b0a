// Finds one camera's tracks in those that overlap it: the twin of `Sharer` and of stereo.py.
// Each kernel is told `which` tracks: the MOVED, the KEPT, or a keyframe's RENEWED, which may scan.
#pragma once
#include "odometry/resident/kernels/map.cuh"

struct Pair {  // _PAIR in keyframes.py
  double second_from_first[16], turns[2][3][3], baseline_m, focal_px;
  long long other;

  __device__ Vector turned(int side, Vector v) const {
    const auto& rows = turns[side];
    return {dot(vector_at(rows[0]), v), dot(vector_at(rows[1]), v), dot(vector_at(rows[2]), v)};
  }
  // The parallax, and the distance from the epipolar plane.
  __device__ double2 triangulate(Vector first, Vector second) const {
    const auto [x, y, z] = turned(0, first);
    const auto [u, v, w] = turned(1, second);
    const double ratio = sqrt((v * v + w * w) / (y * y + z * z)), a = y * ratio - v,
                 b = z * ratio - w;
    return {x - u / ratio, sqrt(a * a + b * b)};
  }
};

struct Sharing {  // _SHARING in keyframes.py
  Step frame;
  long long camera, pair_count;
  Pair pairs[MAX_CAMERAS - 1];
};

// One of the tracks with one of the pairs.
struct Shared {
  const Map& map;
  const Step& step;
  const Pair& pair;
  const Track& track;
  int camera;

  __device__ static int count(const Map& map, const Sharing& job, int which) {
    return map.state->own[which == MOVED ? job.frame.table : 1 - job.frame.table][job.camera];
  }
  __device__ static Shared at(const Map& map, const Sharing& job, int which, int n) {
    const Track* tracks = which == MOVED ? map.moved : map.own(1 - job.frame.table, job.camera);
    const int each = count(map, job, which);
    return {map, job.frame, job.pairs[n / each], tracks[n % each], int(job.camera)};
  }
  __device__ bool was_lent(int row) const {
    return row >= 0 && !camera && pair.other == 1 && map.is_lent[row] == step.number;
  }
  // NaN if it is not known well enough to start flow from.
  __device__ double inverse_range(int row) const {
    const auto [value, sigma] = ::inverse_range(map, step, row, step.camera(camera).at);
    return sigma > RANGE_KNOWN_PX / (pair.focal_px * pair.baseline_m) ? NOT_A_NUMBER : value;
  }

  // A warp does this, with a lane for each knot. `side` is the camera that has the point.
  __device__ void aim_scan(Scan& scan, int side, float2 point, const Fan& fan) const {
    const Pose ahead = pose_at(pair.second_from_first);
    const Pose motion = side ? between(ahead, {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}) : ahead;
    const int lane = threadIdx.x % 32, from = side ? pair.other : camera,
              to = side ? camera : pair.other;
    const double share = lane / (SCAN_KNOTS - 1.),
                 nearest = 1 / fmax(step.min_depth_m, pair.baseline_m);
    const Lens lens = map.lenses[to];
    const float2 knot =
        lens.project(plus(motion.out_of(fan.centre), share * share * nearest, motion.at));
    const bool is_in_sight = __any_sync(~0u, lane < SCAN_KNOTS && lens.shows(knot));
    if (lane < SCAN_KNOTS) scan.curve[lane] = knot;
    if (lane || !is_in_sight) return;
    scan.source = step.targets[from], scan.target = step.targets[to], scan.point = point;
    lens.moved_patch(fan, 0, motion, scan.warp);
  }
};

__device__ inline float2 if_clear(const Scan& scan) {
  return scan.source && scan.correlation - scan.rival >= SCAN_MARGIN ? scan.found : LOST;
}

// The scans ahead are the second of the `batches`, and those back the third.
extern "C" __global__ void aim_scans(const Sharing* __restrict__ job, MAP, int side) {
  const int count = job->pair_count * Shared::count(map, *job, RENEWED);
  Scan* scans = map.scans + side * count;
  if (leads_grid()) set_batches(map.batches[1 + side], scans, [&](int n) { return n ? 0 : count; });
  FOR_EACH_BY_WARP(n, count) {
    const Shared own = Shared::at(map, *job, RENEWED, n);
    if (leads_warp()) scans[n].source = nullptr;
    if (side) {
      const float2 match = if_clear(map.scans[n]);
      if (!isnan(match.x)) own.aim_scan(scans[n], 1, match, map.lenses[own.pair.other].fan(match));
    } else if (isnan(own.inverse_range(map.index().row_of(own.track.label)))) {
      own.aim_scan(scans[n], 0, own.track.pixel(), own.track.fan);
    }
  }
}

extern "C" __global__ void aim_across(const Sharing* __restrict__ job, MAP, int which) {
  const int count = job->pair_count * Shared::count(map, *job, which);
  if (leads_grid()) set_batches(*map.batches, map.searches, [&](int n) { return n ? 0 : count; });
  FOR_EACH(n, count) {
    const Shared own = Shared::at(map, *job, which, n);
    const int row = map.index().row_of(own.track.label);
    const Lens lens = map.lenses[own.pair.other];
    double inverse = own.inverse_range(row);
    if (which == RENEWED && isnan(inverse)) {
      const Scan& back = map.scans[count + n];
      const float2 start = own.track.pixel(), end = if_clear(back);
      const float dx = start.x - end.x, dy = start.y - end.y;
      if (dx * dx + dy * dy <= SAME_PLACE_PX * SAME_PLACE_PX)
        inverse = own.pair.triangulate(own.track.fan.centre, lens.fan(back.point).centre).x /
                  own.pair.baseline_m;
    }
    map.searches[n].source = nullptr;
    if (!isnan(inverse) && !own.was_lent(row))
      map.searches[n] = aimed(own.track, inverse, pose_at(own.pair.second_from_first), lens,
                              job->frame.targets[own.pair.other], false);
  }
}

// Each verdict has a bit for a track that was lent before, and one for its being in sight far away.
extern "C" __global__ void arrive_across(const Sharing* __restrict__ job, MAP, int which) {
  FOR_EACH(n, job->pair_count * Shared::count(map, *job, which)) {
    const Shared own = Shared::at(map, *job, which, n);
    const Lens lens = map.lenses[own.pair.other];
    const Found found = map.searches[n].found;
    Track match = own.track;
    match.keypoint[0] = found.point.x, match.keypoint[1] = found.point.y,
    match.fan = lens.fan(found.point);
    match.spread[0] += found.spread.x, match.spread[1] += found.spread.y,
        match.spread[2] += found.spread.z;
    map.candidates[n] = match,
    map.stereo[n] = own.pair.triangulate(own.track.fan.centre, match.fan.centre);
    if (which != RENEWED) continue;
    const Vector far = pose_at(own.pair.second_from_first).out_of(own.track.fan.centre);
    map.verdicts[n] = own.was_lent(map.index().row_of(match.label)) | lens.shows(lens.project(far))
                                                                          << 1;
  }
}

// As `stereo.possible` and `Sharer._is_chance`. A block takes a pair.
extern "C" __global__ void __launch_bounds__(WIDE)
    lend(const Sharing* __restrict__ job, MAP, int which) {
  const Pair& pair = job->pairs[blockIdx.x];
  const int count = Shared::count(map, *job, which), first = blockIdx.x * count;
  const double2* stereo = map.stereo + first;
  // An offset that all the matches share is the calibration's.
  const double shared = median(count, [&](int n) { return stereo[n].y; });
  const double own = job->frame.max_error_px / pair.focal_px, limit = own + fmin(shared, own);
  const double widest = pair.baseline_m / job->frame.min_depth_m;
  int* order = map.lenders + first;
  const int found = compact(
      count,
      [&](int n) { return stereo[n].y <= limit && stereo[n].x >= -limit && stereo[n].x <= widest; },
      [&](int n, int place) { order[place] = n; });
  if (which == RENEWED) {
    const int all = found + count_if(count, [&](int n) { return map.verdicts[first + n] & 1; });
    if (all < LEAST_SHARE * count_if(count, [&](int n) { return map.verdicts[first + n] & 2; }))
      return;
  }
  int& size = which == MOVED ? map.state->lent : map.state->borrowed[pair.other];
  const int before = size;
  copy_tracks((which == MOVED ? map.lent : map.borrowed(pair.other)) + before, found,
              [&](int n) { return map.candidates + first + order[n]; });
  if (threadIdx.x == 0) size = before + found;
}
