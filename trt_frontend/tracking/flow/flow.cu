// Optical flow, as method.py describes it: the twin of cpu.py. Results go into their records.
#include "tracking/flow/patches.cuh"

// Once every thread has read the search.
__device__ inline void report(const Found& found, Search& search) {
  __syncthreads();
  if (threadIdx.x == 0) search.found = found;
}

// Here and in the two tries, a block takes one search at a time.
extern "C" __global__ void __launch_bounds__(SEARCH_THREADS) follow(const Batches* job) {
  for (int row = blockIdx.x; row < job->count(); row += gridDim.x) {
    Search& s = job->search(row);
    report(find(s.source, s.target, s.point, s.warp, s.likely, s.rough), s);
  }
}

extern "C" __global__ void __launch_bounds__(SEARCH_THREADS) try_anchors(const Batches* job) {
  for (int row = blockIdx.x; row < job->count(); row += gridDim.x) {
    Search& s = job->search(row);
    report(find(s.source, s.target, s.point, s.warp, s.likely, LOST), s);
  }
}

// A block finds one camera's median shift along one axis, bit by bit. A thread holds one track.
extern "C" __global__ void __launch_bounds__(SHIFT_SAMPLES) find_shifts(Batches* job) {
  const int first = job->bounds[blockIdx.x], count = job->bounds[blockIdx.x + 1] - first;
  if (!count) return;
  const int row = threadIdx.x * (count / SHIFT_SAMPLES + 1);
  const Search& s = job->search(first + min(row, count - 1));
  const bool counts = row < count && s.found.correlation >= float(LIKE_ANCHOR);
  const float shift = blockIdx.y ? s.found.point.y - s.likely.y : s.found.point.x - s.likely.x;
  const u32 bits = __float_as_uint(shift), ordered = bits >> 31 ? ~bits : bits | 1u << 31;
  const int total = __syncthreads_count(counts);
  u32 median = 0;
  for (u32 bit = 1u << 31; bit; bit >>= 1)
    if (__syncthreads_count(counts && ordered < (median | bit)) <= total / 2) median |= bit;
  if (threadIdx.x == 0)
    job->shifts[blockIdx.x][blockIdx.y] =
        total ? __uint_as_float(median >> 31 ? median ^ 1u << 31 : ~median) : 0;
}

__device__ inline float squared_gap(float2 a, float2 b) {
  return (a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y);
}

extern "C" __global__ void __launch_bounds__(SEARCH_THREADS) try_again(const Batches* job) {
  constexpr float LIKE = LIKE_ANCHOR;
  for (int row = blockIdx.x; row < job->count(); row += gridDim.x) {
    Search& s = job->search(row);
    Found found = s.found;
    float2 likely = s.likely, rough = s.rough;
    bool is_doubtful = found.correlation < LIKE;
    if (isnan(rough.x)) {
      const float* shift = job->shifts[job->batch_of(row)];
      rough = likely = make_float2(likely.x + shift[0], likely.y + shift[1]);
      is_doubtful |= squared_gap(found.point, likely) > FAR_FROM_OTHERS_PX * FAR_FROM_OTHERS_PX;
    }
    if (is_doubtful) {
      const Found last = find(s.last, s.target, s.last_point, s.last_warp, likely, rough);
      const Found again = find(s.source, s.target, s.point, s.warp, last.point, LOST);
      const float gap = squared_gap(again.point, last.point);
      if (again.correlation >= LIKE && gap < ANCHOR_RETURNS_PX * ANCHOR_RETURNS_PX) {
        if (found.correlation < again.correlation) found = again;
      } else if (found.correlation < LIKE) {
        found = {last.point, {s.warp.x, s.warp.y, s.warp.z, s.warp.w}, -1, last.spread};
      }
    }
    report(found, s);
  }
}

// Returns the index of the highest peak away from `avoid`, or -1, and its parabola's top.
__device__ int highest_peak(const float* scores, int count, int avoid, float& height) {
  int best = -1;
  height = -1;
  for (int i = threadIdx.x; i < count; i += 32) {
    float before = scores[max(i - 1, 0)], after = scores[min(i + 1, count - 1)];
    float bend = 2 * scores[i] - before - after + 1e-6f;
    float top = scores[i] + (after - before) * (after - before) / (8 * bend);
    if (scores[i] >= fmaxf(before, after) && abs(i - avoid) > PEAK_STEPS && top > height)
      best = i, height = top;
  }
  for (int lane = 16; lane; lane /= 2) {
    float other = __shfl_xor_sync(~0u, height, lane);
    int index = __shfl_xor_sync(~0u, best, lane);
    if (other > height || (other == height && index < best)) best = index, height = other;
  }
  return best;
}

// Returns how many places along a curve are in the image. One warp lists them.
__device__ int list_places(const float2* curve, Plane target, float2* places) {
  constexpr float SCALE = 1 << SCAN_LEVEL;
  const float2 own = curve[threadIdx.x % SCAN_KNOTS];
  const auto knot_at = [&](int knot) {
    return make_float2(__shfl_sync(~0u, own.x, knot), __shfl_sync(~0u, own.y, knot));
  };
  int count = 0;
  for (int knot = 0; knot + 1 < SCAN_KNOTS; knot++) {
    float2 start = knot_at(knot), end = knot_at(knot + 1), way = {end.x - start.x, end.y - start.y};
    float length = sqrtf(way.x * way.x + way.y * way.y) / SCALE;
    int steps = length < SCAN_STEPS ? int(length) + 1 : 0;
    for (int first = 0; first < steps; first += 32) {
      int step = first + threadIdx.x;
      float2 at = {(start.x + way.x * step / steps) / SCALE,
                   (start.y + way.y * step / steps) / SCALE};
      bool is_inside = step < steps && at.x >= 0 && at.x <= target.width - 1 && at.y >= 0 &&
                       at.y <= target.height - 1;
      unsigned insiders = __ballot_sync(~0u, is_inside);
      int index = count + __popc(insiders & ((1u << threadIdx.x) - 1));
      if (is_inside && index < SCAN_STEPS) places[index] = at;
      count = min(count + __popc(insiders), SCAN_STEPS);
    }
  }
  return count;
}

// One warp reads the patch, less its mean, and returns its norm.
__device__ float read_patch(const Scan& scan, float* values) {
  constexpr int SIZE = SCAN_WINDOW * SCAN_WINDOW, REACH = SCAN_WINDOW / 2;
  const Plane source = level_of(*scan.source, SCAN_LEVEL);
  const float2 point = {scan.point.x / (1 << SCAN_LEVEL), scan.point.y / (1 << SCAN_LEVEL)};
  float sums[2] = {};
#pragma unroll
  for (int first = 0; first < SIZE; first += 32)
    if (const int i = first + threadIdx.x; i < SIZE) {
      values[i] =
          sample(source, point, scan.warp, i % SCAN_WINDOW - REACH, i / SCAN_WINDOW - REACH) - 128;
      sums[0] += values[i], sums[1] = fmaf(values[i], values[i], sums[1]);
    }
  const float own = warp_sums<2>(sums, 0), sum = __shfl_sync(~0u, own, 0);
  for (int i = threadIdx.x; i < SIZE; i += 32) values[i] -= sum / SIZE;
  return sqrtf(fmaxf(__shfl_sync(~0u, own, 1) - sum * sum / SIZE, 1));
}

// The correlation with the upright window at a place in the image. Its pixels all share their
// fractions, so each of the image's is read once.
__device__ inline float score_at(Plane target, float2 place, const float* values, float norm) {
  constexpr int REACH = SCAN_WINDOW / 2;
  const int left = int(place.x) - REACH, top = int(place.y) - REACH;
  const float right = place.x - int(place.x), down = place.y - int(place.y);
  float above[SCAN_WINDOW] = {}, sum = 0, squares = 0, products = 0;
#pragma unroll 2
  for (int y = 0; y <= SCAN_WINDOW; y++) {
    const u8* row = target.pixels + min(max(top + y, 0), target.height - 1) * target.width;
    const auto pixel = [&](int x) {
      return __ldg(row + min(max(left + x, 0), target.width - 1)) - 128.f;
    };
#pragma unroll
    for (int x = 0; x < SCAN_WINDOW; x++) {
      const float level = fmaf(pixel(x + 1) - pixel(x), right, pixel(x));
      if (y) {
        const float seen = fmaf(level - above[x], down, above[x]);
        sum += seen, squares = fmaf(seen, seen, squares);
        products = fmaf(seen, values[(y - 1) * SCAN_WINDOW + x], products);
      }
      above[x] = level;
    }
  }
  return products / (norm * sqrtf(fmaxf(squares - sum * sum / (SCAN_WINDOW * SCAN_WINDOW), 1)));
}

// A block of several warps takes one scan at a time, and each of its threads one place.
extern "C" __global__ void __launch_bounds__(256, 3) scan(const Batches* job) {
  constexpr float SCALE = 1 << SCAN_LEVEL;
  __shared__ float scores[SCAN_STEPS], values[SCAN_WINDOW * SCAN_WINDOW], norm;
  __shared__ float2 places[SCAN_STEPS];
  __shared__ int count;
  for (int row = blockIdx.x; row < job->count(); row += gridDim.x) {
    Scan& own = job->scan(row);
    if (!own.source) continue;
    const Plane target = level_of(*own.target, SCAN_LEVEL);
    __syncthreads();
    if (threadIdx.y == 0) {
      const float length = read_patch(own, values);
      if (threadIdx.x == 0) norm = length;
    } else if (threadIdx.y == 1) {
      const int listed = list_places(own.curve, target, places);
      if (threadIdx.x == 0) count = listed;
    }
    __syncthreads();
    for (int index = 32 * threadIdx.y + threadIdx.x; index < count; index += 32 * blockDim.y)
      scores[index] = score_at(target, places[index], values, norm);
    __syncthreads();
    if (threadIdx.y) continue;
    float height, rival;
    int best = highest_peak(scores, count, -SCAN_STEPS, height);
    highest_peak(scores, count, best, rival);
    if (threadIdx.x == 0) {
      own.found = best < 0 ? LOST : make_float2(places[best].x * SCALE, places[best].y * SCALE);
      own.correlation = height, own.rival = rival;
    }
  }
}
