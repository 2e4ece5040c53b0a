// Describes one camera's tracks, and starts new ones: the twin of describing.py and renewal.py.
#pragma once
#include "geometry/sums.cuh"
#include "odometry/resident/kernels/stereo.cuh"

struct Prospect {  // of a keypoint. Its `merit` is in the order of unsigned numbers; 0 is blocked.
  int2 cell;
  float2 step;
  u32 merit, stays;
};

struct Renewal {  // _RENEWAL in keyframes.py
  Sharing sharing;
  long long count, starts_tracks, next_id, next_label;
  const float2* keypoints;
  const float *scores, *angles, *sizes;  // these three, and the next, may be null
  const int* octaves;
  const u8* descriptors;
  Prospect* prospects;
  int* ranked;
  double (*flow)[3];

  __device__ int& size(const Map& map) const {
    return map.state->own[1 - sharing.frame.table][sharing.camera];
  }
  __device__ Track* tracks(const Map& map) const {
    return map.own(1 - sharing.frame.table, sharing.camera);
  }
  __device__ void describe(const Map& map, int n, int k) const {
    Track& track = tracks(map)[n];
    track.score = scores ? scores[k] : 0, track.angle = angles ? angles[k] : 0;
    track.size = sizes ? sizes[k] : 0, track.octave = octaves ? octaves[k] : 0,
    track.is_described = 1;
    map.sources[sharing.camera * map.room + n] = descriptors + k * map.descriptor_bytes;
  }
};
static_assert(sizeof(Renewal) == RENEWAL_BYTES && sizeof(Prospect) == PROSPECT_BYTES,
              "see keyframes.py");

// As `renewal._affine_flow`, in one block of THREADS.
__device__ inline void fit_flow(const Track* tracks, int count, double (*flow)[3]) {
  double own[12] = {};
  IN_BLOCK(n, count) {
    const double terms[] = {tracks[n].keypoint[0], tracks[n].keypoint[1], 1};
#pragma unroll
    for (int i = 0, at = 0; i < 3 && tracks[n].age > 1; i++) {
      own[6 + i] += terms[i] * tracks[n].step[0], own[9 + i] += terms[i] * tracks[n].step[1];
#pragma unroll
      for (int j = 0; j <= i; j++) own[at++] += terms[i] * terms[j];
    }
  }
  const double* sums = block_sums(own);
  const int axis = threadIdx.x, used = sums[5];
  if (axis >= 2) return;
  const double ridge = 1e-6 * used;
  double normal[3][3] = {
      {sums[0] + ridge}, {sums[1], sums[2] + ridge}, {sums[3], sums[4], used + ridge}};
  double fitted[3] = {sums[6 + 3 * axis], sums[7 + 3 * axis], sums[8 + 3 * axis]};
  if (used >= FEWEST_FOR_FLOW && factorise(normal)) {
    substitute(normal, fitted);
  } else {  // the upper median of so few is the greatest with at most half of them below it
    float middle = used ? -3e38f : 0;
    for (int n = 0; n < count; n++) {
      int below = 0;
      for (int k = 0; k < count && tracks[n].age > 1; k++)
        below += tracks[k].age > 1 && tracks[k].step[axis] < tracks[n].step[axis];
      if (tracks[n].age > 1 && below <= used / 2) middle = fmaxf(middle, tracks[n].step[axis]);
    }
    fitted[0] = fitted[1] = 0, fitted[2] = middle;
  }
  for (int i = 0; i < 3; i++) flow[axis][i] = fitted[i];
}

// A warp gives a track the nearest keypoint's description. The last block also fits the flow.
extern "C" __global__ void __launch_bounds__(THREADS)
    describe_tracks(const Renewal* __restrict__ job, MAP) {
  const int count = job->size(map);
  FOR_EACH_BY_WARP(n, count) {
    const float2 pixel = job->tracks(map)[n].pixel();
    u64 nearest = ~0ull;
    IN_WARP(k, job->count) {
      const float dx = job->keypoints[k].x - pixel.x, dy = job->keypoints[k].y - pixel.y;
      const float squared = dx * dx + dy * dy;
      if (squared < SAME_POINT_PX * SAME_POINT_PX)
        nearest = min(nearest, u64(__float_as_uint(squared)) << 32 | k);
    }
    for (int lane = 16; lane; lane /= 2)
      nearest = min(nearest, __shfl_xor_sync(~0u, nearest, lane));
    if (leads_warp() && ~nearest) job->describe(map, n, u32(nearest));
  }
  if (blockIdx.x + 1 < gridDim.x) return;
  if (threadIdx.x == 0) map.state->free_keypoints = 0;
  fit_flow(job->tracks(map), count, job->flow);
}

struct Grid {  // as in spacing.py. Points block each other within `reach` cells.
  double scale;
  int reach;

  __device__ Grid(const Map& map, const Sharing& job) {
    const float2 size = map.lenses[job.camera].size();
    const double spacing = spacing_in(map, job.frame, job.camera);
    const double cell = fmax(spacing / CELLS_PER_SPACING, fmax(size.x, size.y) / double(MAX_CELLS));
    scale = 1 / cell, reach = ceil(spacing / cell);
  }
  __device__ int2 cell_of(float2 point) const {
    return make_int2(point.x * scale, point.y * scale);
  }
  __device__ bool are_near(int2 a, int2 b) const {
    return max(abs(a.x - b.x), abs(a.y - b.y)) <= reach;
  }
};

// As `renewal._prospects` and `spacing._free`. A warp takes a keypoint.
extern "C" __global__ void assess_keypoints(const Renewal* __restrict__ job, MAP) {
  const Step& step = job->sharing.frame;
  const int camera = job->sharing.camera;
  const Grid grid(map, job->sharing);
  const float2 size = map.lenses[camera].size();
  FOR_EACH_BY_WARP(k, job->starts_tracks * job->count) {
    const float2 point = job->keypoints[k];
    Prospect own = {grid.cell_of(point)};
    bool is_blocked = false;
    const auto avoid = [&](float2 other) {
      const auto within = [&](float value) {
        return fminf(fmaxf(value, 0), fmaxf(size.x, size.y));
      };
      is_blocked |=
          grid.are_near(own.cell, grid.cell_of(make_float2(within(other.x), within(other.y))));
    };
    IN_WARP(n, job->size(map)) avoid(job->tracks(map)[n].pixel());
    IN_WARP(n, map.state->borrowed[camera]) avoid(map.borrowed(camera)[n].pixel());
    for (int ring = 0; ring < RING; ring++)
      IN_WARP(n, ring == step.ring ? 0 : map.state->failures[ring][camera])
      avoid(map.failures_of(ring, camera)[n]);
    const Vector terms = {point.x, point.y, 1};
    own.step =
        make_float2(dot(vector_at(job->flow[0]), terms), dot(vector_at(job->flow[1]), terms));
    own.stays = map.lenses[camera].shows(
        make_float2(point.x + FRAMES_AHEAD * own.step.x, point.y + FRAMES_AHEAD * own.step.y));
    const float level = job->sizes ? fmaxf(job->sizes[k] * (1.f / ORB_PATCH_PX), 1) : 1;
    const u32 bits = __float_as_uint(own.stays && job->scores ? job->scores[k] / level : 0);
    own.merit = __any_sync(~0u, is_blocked) ? 0 : max(bits >> 31 ? ~bits : bits | 1u << 31, 1u);
    if (leads_warp()) job->prospects[k] = own;
  }
}

// Lists the keypoints that are free, best first.
extern "C" __global__ void rank_keypoints(const Renewal* __restrict__ job, MAP) {
  FOR_EACH_BY_WARP(k, job->starts_tracks * job->count) {
    const u32 merit = job->prospects[k].merit;
    if (!merit) continue;
    int rank = 0;
    IN_WARP(other, job->count) rank += job->prospects[other].merit > merit - (other < k);
    for (int lane = 16; lane; lane /= 2) rank += __shfl_xor_sync(~0u, rank, lane);
    if (leads_warp()) job->ranked[rank] = k, atomicAdd(&map.state->free_keypoints, 1);
  }
}

// As `spacing._chosen`, 32 at a time. A warp holds one against those that were chosen before, and
// the first warp then holds them against each other. The keypoints go to the camera's `orders`.
extern "C" __global__ void __launch_bounds__(WIDE)
    choose_keypoints(const Renewal* __restrict__ job, MAP) {
  __shared__ u32 rivals[32];
  __shared__ int chosen;
  State& state = *map.state;
  const int camera = job->sharing.camera, size = job->size(map), count = state.free_keypoints;
  const int most = map.room - size - (camera ? state.borrowed[camera] : 0);
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const Grid grid(map, job->sharing);
  int* picks = map.lenders;
  if (threadIdx.x == 0) chosen = 0;
  __syncthreads();
  for (int first = 0; first < count && chosen < most; first += 32) {
    const int k = job->ranked[min(first + lane, count - 1)], before = chosen;
    const int2 cell = job->prospects[k].cell;
    const int2 own = make_int2(__shfl_sync(~0u, cell.x, warp), __shfl_sync(~0u, cell.y, warp));
    bool is_blocked = first + warp >= count;
    IN_WARP(n, before) is_blocked |= grid.are_near(own, job->prospects[picks[n]].cell);
    const u32 near = __ballot_sync(~0u, lane < warp && grid.are_near(own, cell));
    const u32 blocked = __any_sync(~0u, is_blocked);
    if (!lane) rivals[warp] = near | blocked << warp;
    __syncthreads();
    if (!warp) {
      u32 taken = 0;
      for (int n = 0; n < 32; n++) taken |= u32(!(rivals[n] & (taken | 1u << n))) << n;
      const int place = before + __popc(taken & (1u << lane) - 1);
      if (taken >> lane & 1 && place < most) picks[place] = k;
      if (!lane) chosen = min(before + __popc(taken), most);
    }
    __syncthreads();
  }
  const int started = compact(
      chosen, [&](int n) { return job->prospects[picks[n]].stays || n < SCARCE * map.room - size; },
      [&](int n, int place) { map.orders[camera * map.room + place] = picks[n]; });
  if (threadIdx.x == 0) state.started = started, job->size(map) = size + started;
}

// A warp starts a track if it is new, names it, and puts its descriptor into the next table.
extern "C" __global__ void start_tracks(const Renewal* __restrict__ job, MAP) {
  const Step& step = job->sharing.frame;
  const int camera = job->sharing.camera, count = job->size(map), first = camera * map.room;
  FOR_EACH_BY_WARP(n, count) {
    Track& track = job->tracks(map)[n];
    const int row = (1 - step.described) * map.cameras * map.room + first + n;
    if (leads_warp()) {
      if (const int number = n - (count - map.state->started); number >= 0) {
        const int k = map.orders[first + number];
        const float2 point = job->keypoints[k], pace = job->prospects[k].step;
        Track made = {NO_ID, job->next_label + number, step.targets[camera]};
        made.keypoint[0] = point.x, made.keypoint[1] = point.y,
        made.fan = map.lenses[camera].fan(point);
        made.step[0] = pace.x, made.step[1] = pace.y, made.age = 1, made.likeness = 1;
        made.anchor_here(), track = made, job->describe(map, n, k);
      }
      if (const int number = n - map.state->named[camera]; number >= 0)
        track.id = job->next_id + number;
      track.view = row, map.is_keyframes[row] = true;
      if (step.has_depth && !camera) map.pixels[n] = track.pixel();
    }
    __syncwarp();
    IN_WARP(i, map.descriptor_bytes)
    map.descriptors[row * map.descriptor_bytes + i] = map.sources[first + n][i];
  }
}
