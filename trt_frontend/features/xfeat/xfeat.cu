// XFeat before and after the network, as in layout.py and cpu.py. INPUT, DENSE, LOGITS, RELIABILITY
// and OUTPUT name the element types of the network's tensors and of the result.
#include "features/learned.cuh"
#include "features/selection.cuh"

constexpr int CELL = 8, CHANNELS = 64, THREADS = 256, RESIZE_THREADS = 1024, TAPS = 4;

struct Settings {
  float threshold;
  int radius;
};

struct Geometry {
  double scale_x, scale_y;  // image pixels for each of the heat map's
  double cells_x, cells_y;  // likewise, cells of the other two maps
  int image_width, image_height, heat_width, heat_height;

  __device__ float2 in_image(int2 pixel) const {
    return make_float2((pixel.x + 0.5) * scale_x - 0.5, (pixel.y + 0.5) * scale_y - 0.5);
  }
  __device__ float2 in_cells(int2 pixel) const {
    return make_float2(pixel.x * cells_x - 0.5, pixel.y * cells_y - 0.5);
  }
};

struct Tally {
  int peaks, candidates, chosen;
};

typedef FrameInputs<Results, Settings> Inputs;

// One axis of a resize. Each of `length` results weighs `taps` pixels, which lie inside the image,
// from its `first` on. Only the first `counted` results count towards the mean and the variance.
struct Axis {
  const int* first;
  const float* weights;
  int taps, length, counted, padding;
};

// Resizes the image less its first pixel, so that a flat one gives exact zeros. Each of THREADS
// blocks leaves the sum of its values, and that of their squares.
extern "C" __global__ void __launch_bounds__(RESIZE_THREADS)
    resize(const u8* grey, int width, Axis across, Axis down, float* resized, float2* sums) {
  const int origin = grey[0];
  float sum = 0, squares = 0;
  for (int i = blockIdx.x * RESIZE_THREADS + threadIdx.x; i < across.length * down.length;
       i += THREADS * RESIZE_THREADS) {
    const int x = i % across.length, y = i / across.length;
    const u8* corner = grey + down.first[y] * width + across.first[x];
    float value = 0;
    for (int row = 0; row < down.taps; ++row) {
      float line = 0;
      for (int column = 0; column < across.taps; ++column)
        line += across.weights[x * across.taps + column] * (corner[row * width + column] - origin);
      value += down.weights[y * down.taps + row] * line;
    }
    resized[i] = value;
    if (x < across.counted && y < down.counted) sum += value, squares += value * value;
  }
  sum = block_sum<RESIZE_THREADS>(sum), squares = block_sum<RESIZE_THREADS>(squares);
  if (threadIdx.x == 0) sums[blockIdx.x] = make_float2(sum, squares);
}

// Writes the network's input, with a mean of 0 and a variance of 1 over the `counted` pixels. If
// that is 0, the network standardises, and gets grey levels.
extern "C" __global__ void __launch_bounds__(THREADS)
    standardise(const u8* grey, const float* resized, const float2* sums, int counted, INPUT* input,
                MapLayout layout) {
  float mean = -grey[0], factor = 1;
  if (counted) {
    mean = block_sum<THREADS>(sums[threadIdx.x].x) / counted;
    const float variance = block_sum<THREADS>(sums[threadIdx.x].y) / counted - mean * mean;
    factor = 1 / sqrtf(fmaxf(variance, 0) + VARIANCE_FLOOR);
  }
  for (int i = blockIdx.x * THREADS + threadIdx.x; i < layout.width * layout.height;
       i += gridDim.x * THREADS) {
    float value = (resized[i] - mean) * factor;
    if (sizeof(INPUT) == 1) value = fminf(fmaxf(value, 0), 255);
    for (int channel = 0; channel < layout.channels; ++channel)  // rows follow with no gap
      store(input + layout.offset(channel, i, 0), value);
  }
}

// A block of 32x8 threads unfolds eight cells of row blockIdx.y, and one warp one cell, two pixels
// to a lane. Cells are tested against the map's width. It also starts the frame's lists afresh.
extern "C" __global__ void unfold_heat(const LOGITS* logits, MapLayout layout, float* heat,
                                       Tally* tally) {
  const int lane = threadIdx.x, cell_x = blockIdx.x * blockDim.y + threadIdx.y;
  if (cell_x >= layout.width) return;
  const auto logit = [&](int index) {
    return load(logits + layout.offset(index, cell_x, blockIdx.y));
  };
  float upper = logit(lane), lower = logit(32 + lane);
  const float no_point = logit(CELL * CELL);
  float highest = fmaxf(fmaxf(upper, lower), no_point);
  for (int lanes = 16; lanes; lanes /= 2)
    highest = fmaxf(highest, __shfl_xor_sync(ALL_LANES, highest, lanes));
  upper = expf(upper - highest), lower = expf(lower - highest);
  const float sum = warp_sum(upper + lower) + expf(no_point - highest);
  const int x = cell_x * CELL + lane % CELL, y = blockIdx.y * CELL + lane / CELL;
  heat[y * layout.width * CELL + x] = upper / sum;
  heat[(y + CELL / 2) * layout.width * CELL + x] = lower / sum;
  if (x == 0 && y == 0) *tally = {};
}

// One thread tests one pixel, and `peaks` has a place for each. Windows are clamped to the map.
extern "C" __global__ void find_peaks(const Inputs* inputs, Geometry geometry, const float* heat,
                                      Tally* tally, u32* peaks) {
  const int2 pixel = thread_pixel();
  const int width = geometry.heat_width, height = geometry.heat_height;
  if (pixel.x >= width - 1 || pixel.y >= height - 1) return;
  const Settings settings = inputs->settings;
  const float own = heat[pixel.y * width + pixel.x];
  const auto is_highest = [&](int radius) {
    bool highest = true;
    for (int y = max(pixel.y - radius, 0); highest && y <= min(pixel.y + radius, height - 1); ++y)
      for (int x = max(pixel.x - radius, 0); x <= min(pixel.x + radius, width - 1); ++x)
        highest &= heat[y * width + x] <= own;
    return highest;
  };
  // The nearest pixels settle most cases, and so spare a wide window.
  if (!(own > settings.threshold && is_highest(min(settings.radius, 2)))) return;
  if (settings.radius > 2 && !is_highest(settings.radius)) return;

  const auto [x, y] = geometry.in_image(pixel);
  if (x >= 0 && y >= 0 && x <= geometry.image_width - 1 && y <= geometry.image_height - 1 &&
      unmasked(inputs->mask, x, y, geometry.image_width, geometry.image_height))
    peaks[atomicAdd(&tally->peaks, 1)] = scramble(pixel.x, pixel.y);
}

// A map's value, or 0 outside it.
template <class T>
__device__ inline float value_at(const T* map, const MapLayout& layout, int channel, int x, int y) {
  const bool inside = x >= 0 && y >= 0 && x < layout.width && y < layout.height;
  return inside ? load(map + layout.offset(channel, x, y)) : 0;
}

// Each peak becomes one candidate at most. Scores are positive, so their bits sort as they do, and
// their sign bit can be dropped. Of equal ones, the lower tie-breaker is the better.
extern "C" __global__ void score_peaks(Geometry geometry, const float* heat, const u32* peaks,
                                       const RELIABILITY* reliability, MapLayout layout,
                                       Tally* tally, u64* candidates) {
  const int count = tally->peaks;
  for (int i = blockIdx.x * THREADS + threadIdx.x; i < count; i += gridDim.x * THREADS) {
    const int2 pixel = unscramble(peaks[i]);
    const auto [x, y] = geometry.in_cells(pixel);
    float blend = 0;
    for (int corner = 0; corner < 4; ++corner) {
      const float column = floorf(x) + corner % 2, row = floorf(y) + corner / 2;
      const float weight = (1 - fabsf(column - x)) * (1 - fabsf(row - y));
      blend += weight * value_at(reliability, layout, 0, column, row);
    }
    if (const float score = heat[pixel.y * geometry.heat_width + pixel.x] * blend; score > 0)
      candidates[atomicAdd(&tally->candidates, 1)] =
          ((u64)__float_as_uint(score) << 32 | ~peaks[i]) << 1;
  }
}

// One block writes at most `wanted` + SLACK keys to `chosen`, and the final count to `results`.
extern "C" __global__ void __launch_bounds__(SELECT_THREADS)
    select_keypoints(const Inputs* inputs, Tally* tally, const u64* candidates, int wanted,
                     u64* chosen) {
  const int written = gather_largest(candidates, tally->candidates, wanted, chosen);
  if (threadIdx.x == 0) {
    tally->chosen = written;
    *inputs->results.count = min(written, wanted);
  }
}

// The weight of a cell that is `distance` away, as in PyTorch's bicubic sampling.
__device__ inline float cubic_weight(float distance) {
  constexpr float SLOPE = -0.75f;
  const float near = fabsf(distance), far = near - 1;
  return near <= 1 ? ((SLOPE + 2) * near - (SLOPE + 3)) * near * near + 1
                   : SLOPE * far * (far - 1) * (far - 1);
}

// The factor that gives unit length to a vector of which each lane has two values.
__device__ inline float inverse_length(float2 own) {
  return 1 / fmaxf(sqrtf(warp_sum(own.x * own.x + own.y * own.y)), 1e-12f);
}

// One block describes one chosen keypoint: a warp blends one row of cells, and a lane two channels.
// The keypoint's rank is below `wanted`, which `results` holds.
extern "C" __global__ void __launch_bounds__(32 * TAPS)
    describe(const Inputs* inputs, Geometry geometry, const Tally* tally, const u64* chosen,
             int wanted, const DENSE* dense, MapLayout layout) {
  __shared__ float2 rows[TAPS][32];
  if (blockIdx.x >= tally->chosen) return;
  const u64 key = chosen[blockIdx.x];
  const int2 pixel = unscramble(~(u32)(key >> 1));
  const float2 at = geometry.in_cells(pixel);
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const int left = (int)floorf(at.x) - 1, y = (int)floorf(at.y) - 1 + warp;
  float2 cells[TAPS], sum = {};
#pragma unroll
  for (int i = 0; i < TAPS; ++i)
    cells[i] = {value_at(dense, layout, lane, left + i, y),
                value_at(dense, layout, 32 + lane, left + i, y)};
#pragma unroll
  for (int i = 0; i < TAPS; ++i) {
    const float weight =
        cubic_weight(left + i - at.x) * cubic_weight(y - at.y) * inverse_length(cells[i]);
    sum.x += weight * cells[i].x, sum.y += weight * cells[i].y;
  }
  rows[warp][lane] = sum;
  const int rank = count_larger<32 * TAPS>(chosen, tally->chosen, key);  // which is a barrier
  if (rank >= wanted || warp) return;

  for (int i = 1; i < TAPS; ++i) sum.x += rows[i][lane].x, sum.y += rows[i][lane].y;
  const float factor = inverse_length(sum);
  const Results& results = inputs->results;
  store(results.descriptors + rank * CHANNELS + lane, sum.x * factor);
  store(results.descriptors + rank * CHANNELS + 32 + lane, sum.y * factor);
  if (lane == 0) {
    results.keypoints[rank] = geometry.in_image(pixel);
    results.scores[rank] = __uint_as_float(key >> 33);
  }
}
