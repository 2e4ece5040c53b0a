// ORB, bit for bit as in cpu.py and arithmetic.py.
#include "features/selection.cuh"
#include "imaging/resize.cuh"

constexpr int BORDER = 19, TILE = 32, THREADS = 256;

struct Settings {
  int fast_threshold, lowest_threshold;
};

// See _describe_levels in cuda.py. Fields named first_* index buffers that all levels share.
struct Level {
  int width, height, quota, keypoint_size, grid_columns, grid_rows, tile_columns;
  int first_pixel, first_tile, first_candidate, first_cell, first_chosen;
  float scale;

  __device__ int inner_width() const { return width - 2 * BORDER; }
  __device__ int inner_height() const { return height - 2 * BORDER; }
  __device__ int cell_of(int x, int y) const {
    return first_cell + y * grid_rows / inner_height() * grid_columns +
           x * grid_columns / inner_width();
  }
};

// Zeroed before each frame.
struct Tally {
  int candidates[MAX_LEVELS], chosen[MAX_LEVELS];
  u64 cell_best[1];  // the strength of each grid cell's strongest corner, for all levels
};

struct Results {
  int* count;
  float2* keypoints;
  float *scores, *angles, *sizes;
  int* octaves;
  u32* descriptors;
};
typedef FrameInputs<Results, Settings> Inputs;

// A corner's strength is its score above its scrambled position, and is never 0. Its key puts its
// tier (see _rank in cpu.py) above that, in the top bits, where selection looks first.
constexpr int GRID_TIER = 5;
__device__ inline u64 make_key(int tier, u64 strength) { return (u64)tier << 61 | strength << 21; }
__device__ inline u64 strength_of(u64 key) { return key << 3 >> 24; }

// One thread writes one pixel of a level from four of the level before. The taps, from
// resize_taps in resize.py, hold indices that are already clamped.
extern "C" __global__ void shrink(const u8* source, int source_width, u8* target, int width,
                                  int height, const int4* column_taps, const int4* row_taps) {
  const auto [x, y] = thread_pixel();
  if (x >= width || y >= height) return;
  target[y * width + x] = blend(column_taps[x], row_taps[y],
                                [&](int u, int v) { return source[v * source_width + u]; });
}

// The largest threshold at which the pixel is a FAST 9/16 corner, or 0 if below `threshold`.
template <int PITCH>
__device__ inline int fast_score(const u8* centre, int threshold) {
  constexpr int X[16] = {0, 1, 2, 3, 3, 3, 2, 1, 0, -1, -2, -3, -3, -3, -2, -1};
  constexpr int Y[16] = {3, 3, 2, 1, 0, -1, -2, -3, -3, -3, -2, -1, 0, 1, 2, 3};
  const int value = *centre;
  // Any arc of nine holds one of each two opposite pixels.
  const int north = centre[-3 * PITCH], south = centre[3 * PITCH];
  const int west = centre[-3], east = centre[3];
  if (min(max(north, south), max(west, east)) <= value + threshold &&
      max(min(north, south), min(west, east)) >= value - threshold)
    return 0;

  int ring[16], low[16], high[16];
#pragma unroll
  for (int i = 0; i < 16; ++i) ring[i] = centre[Y[i] * PITCH + X[i]];
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    low[i] = min(min(ring[i], ring[(i + 1) % 16]), ring[(i + 2) % 16]);
    high[i] = max(max(ring[i], ring[(i + 1) % 16]), ring[(i + 2) % 16]);
  }
  int brightest_arc = 0, darkest_arc = 255;
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    brightest_arc = max(brightest_arc, min(min(low[i], low[(i + 3) % 16]), low[(i + 6) % 16]));
    darkest_arc = min(darkest_arc, max(max(high[i], high[(i + 3) % 16]), high[(i + 6) % 16]));
  }
  const int score = max(brightest_arc - value, value - darkest_arc) - 1;
  return score >= threshold ? score : 0;
}

// One block finds the corners of one 32x32 tile of one level. A thread owns a 2x2 square, which
// holds at most one local maximum, so a level's list (one place a square) cannot overflow. Pixel
// reads start BORDER - 4 inside the level and are clamped at its far edges.
extern "C" __global__ void __launch_bounds__(THREADS)
    find_corners(const Inputs* inputs, const Level* levels, int level_count, const u8* pyramid,
                 Tally* tally, u64* candidates) {
  constexpr int SCORED = TILE + 2, LOADED = SCORED + 6;
  __shared__ u8 pixels[LOADED][LOADED], scores[SCORED][SCORED];
  __shared__ u64 warp_best[THREADS / 32];

  int octave = 0;
  while (octave + 1 < level_count && blockIdx.x >= levels[octave + 1].first_tile) ++octave;
  const Level level = levels[octave];
  const Settings settings = inputs->settings;
  const int thread = threadIdx.x, tile = blockIdx.x - level.first_tile;
  const int left = tile % level.tile_columns * TILE, top = tile / level.tile_columns * TILE;

  for (int i = thread; i < LOADED * LOADED; i += THREADS) {
    const int x = min(BORDER + left - 4 + i % LOADED, level.width - 1);
    const int y = min(BORDER + top - 4 + i / LOADED, level.height - 1);
    pixels[i / LOADED][i % LOADED] = pyramid[level.first_pixel + y * level.width + x];
  }
  __syncthreads();
  for (int i = thread; i < SCORED * SCORED; i += THREADS) {
    const int column = i % SCORED, row = i / SCORED, x = left - 1 + column, y = top - 1 + row;
    const bool inside = x >= 0 && y >= 0 && x < level.inner_width() && y < level.inner_height();
    scores[row][column] =
        inside ? fast_score<LOADED>(&pixels[row + 3][column + 3], settings.lowest_threshold) : 0;
  }
  __syncthreads();

  // Squares are in Morton order, so 4, 16 and 64 consecutive threads cover 4, 8 and 16 px.
  const auto even_bits = [](int n) { return (n & 1) | (n >> 1 & 2) | (n >> 2 & 4) | (n >> 3 & 8); };
  int score = 0, x = 0, y = 0;
  for (int i = 0; i < 4; ++i) {
    const int column = 2 * even_bits(thread) + i % 2, row = 2 * even_bits(thread >> 1) + i / 2;
    const int own = scores[row + 1][column + 1];
    bool is_peak = own > 0;
    for (int j = 0; j < 9 && is_peak; ++j)
      is_peak = j == 4 || own > scores[row + j / 3][column + j % 3];
    if (is_peak) score = own, x = left + column, y = top + row;
  }
  if (score && !unmasked(inputs->mask, (x + BORDER) * level.scale, (y + BORDER) * level.scale,
                         levels[0].width, levels[0].height))
    score = 0;
  const bool is_strong = score >= settings.fast_threshold;
  if (__syncthreads_or(is_strong) && !is_strong) score = 0;

  const u64 strength = score ? (u64)score << 32 | scramble(x, y) : 0;
  u64 best = strength;
  int tier = 0;
  for (int lanes = 1; lanes < 32; lanes *= 2) {
    best = max(best, __shfl_xor_sync(ALL_LANES, best, lanes));
    if (lanes == 2 || lanes == 8) tier += best == strength;
  }
  if (thread % 32 == 0) warp_best[thread / 32] = best;
  __syncthreads();
  if (!score) return;
  tier += max(best, warp_best[thread / 32 ^ 1]) == strength;
  for (int warp = 0; warp < THREADS / 32; ++warp) best = max(best, warp_best[warp]);
  tier += best == strength;

  atomicMax(&tally->cell_best[level.cell_of(x, y)], strength);
  candidates[level.first_candidate + atomicAdd(&tally->candidates[octave], 1)] =
      make_key(tier, strength);
}

// One block selects for one level: it promotes each grid cell's strongest corner, and writes at
// most quota + SLACK keys to the level's part of `chosen`.
extern "C" __global__ void __launch_bounds__(SELECT_THREADS)
    select_corners(const Level* levels, Tally* tally, u64* candidates, u64* chosen) {
  const Level level = levels[blockIdx.x];
  const int count = tally->candidates[blockIdx.x];
  u64* keys = candidates + level.first_candidate;
  for (int i = threadIdx.x; i < count; i += SELECT_THREADS) {
    const u64 strength = strength_of(keys[i]);
    const auto [x, y] = unscramble(strength);
    if (tally->cell_best[level.cell_of(x, y)] == strength) keys[i] = make_key(GRID_TIER, strength);
  }
  __syncthreads();
  const int written = gather_largest(keys, count, level.quota, chosen + level.first_chosen);
  if (threadIdx.x == 0) tally->chosen[blockIdx.x] = written;
}

constexpr double PI = 3.141592653589793;

__device__ inline float angle_degrees(int x, int y) {
  constexpr float DEGREES = 180 / PI;
  constexpr float FIRST = 0.9997878412794807f * DEGREES, THIRD = -0.3258083974640975f * DEGREES;
  constexpr float FIFTH = 0.1555786518463281f * DEGREES, SEVENTH = -0.04432655554792128f * DEGREES;
  const int across = abs(x), up = abs(y);
  const float ratio = (float)min(across, up) / max(max(across, up), 1), square = ratio * ratio;
  float angle = (((SEVENTH * square + FIFTH) * square + THIRD) * square + FIRST) * ratio;
  if (across < up) angle = 90 - angle;
  if (x < 0) angle = 180 - angle;
  return y < 0 ? 360 - angle : angle;
}

__device__ inline float2 cosine_and_sine(float degrees) {
  const double offset = (double)(degrees * (float)(PI / 180)) - PI, square = offset * offset;
  double cosine = 1, sine = 1;
#pragma unroll
  for (int term = 28; term > 0; term -= 2) {
    cosine = 1 - cosine * square * (1.0 / (term * (term - 1)));
    sine = 1 - sine * square * (1.0 / (term * (term + 1)));
  }
  return make_float2(-cosine, -sine * offset);
}

template <class T>
__device__ inline int blur_line(const T* centre, int step) {
  return 56 * centre[0] + 48 * (centre[-step] + centre[step]) +
         34 * (centre[-2 * step] + centre[2 * step]) + 18 * (centre[-3 * step] + centre[3 * step]);
}

// One block describes one chosen corner of level blockIdx.y, and one thread makes one bit. Only the
// patch is blurred; its reads are reflected into the level. Pattern points lie within 18.4 px, so
// they round to at most REACH. The row is below the sum of the quotas, which `results` holds.
extern "C" __global__ void __launch_bounds__(THREADS)
    describe(const Inputs* inputs, const Level* levels, const u8* pyramid, const Tally* tally,
             const u64* chosen, const char4* pairs, const char2* moment_weights) {
  constexpr int REACH = 18, BLURRED = 2 * REACH + 1, RADIUS = REACH + 3, SIDE = 2 * RADIUS + 1;
  __shared__ u8 patch[SIDE][SIDE];
  __shared__ unsigned short blurred_rows[SIDE][BLURRED];
  __shared__ float2 rotation;
  __shared__ u32 descriptor[8];

  const Results& results = inputs->results;
  const int thread = threadIdx.x, octave = blockIdx.y;
  const Level level = levels[octave];
  int row = 0;
  for (int lower = 0; lower < octave; ++lower)
    row += min(tally->chosen[lower], levels[lower].quota);
  const int count = tally->chosen[octave];
  if (octave == gridDim.y - 1 && blockIdx.x == 0 && thread == 0)
    *results.count = row + min(count, level.quota);
  if (blockIdx.x >= count) return;

  const u64 key = chosen[level.first_chosen + blockIdx.x];
  const int rank = count_larger<THREADS>(chosen + level.first_chosen, count, key);
  if (rank >= level.quota) return;
  row += rank;
  const int2 inner = unscramble(strength_of(key));
  const int x = inner.x + BORDER, y = inner.y + BORDER;

  for (int i = thread; i < SIDE * SIDE; i += THREADS)
    patch[i / SIDE][i % SIDE] =
        pyramid[level.first_pixel + reflect(y - RADIUS + i / SIDE, level.height) * level.width +
                reflect(x - RADIUS + i % SIDE, level.width)];
  __syncthreads();
  for (int i = thread; i < SIDE * BLURRED; i += THREADS)
    blurred_rows[i / BLURRED][i % BLURRED] = blur_line(&patch[i / BLURRED][i % BLURRED + 3], 1);

  int moment_x = 0, moment_y = 0;
  for (int i = thread; i < 31 * 31; i += THREADS) {
    const char2 offset = moment_weights[i];
    const int value = patch[RADIUS + offset.y][RADIUS + offset.x];
    moment_x += offset.x * value;
    moment_y += offset.y * value;
  }
  moment_x = block_sum<THREADS>(moment_x);
  moment_y = block_sum<THREADS>(moment_y);
  if (thread == 0) {
    const float angle = angle_degrees(moment_x, moment_y);
    rotation = cosine_and_sine(angle);
    results.keypoints[row] = make_float2(x * level.scale, y * level.scale);
    results.scores[row] = (int)(strength_of(key) >> 32);
    results.angles[row] = angle;
    results.sizes[row] = level.keypoint_size;
    results.octaves[row] = octave;
  }
  __syncthreads();

  const auto sample = [&](float pattern_x, float pattern_y) {
    const int right = __float2int_rn(pattern_x * rotation.x - pattern_y * rotation.y);
    const int down = __float2int_rn(pattern_x * rotation.y + pattern_y * rotation.x);
    return (blur_line(&blurred_rows[RADIUS + down][REACH + right], BLURRED) + (1 << 15)) >> 16;
  };
  const char4 pair = pairs[thread];
  const u32 bits = __ballot_sync(ALL_LANES, sample(pair.x, pair.y) < sample(pair.z, pair.w));
  if (thread % 32 == 0) descriptor[thread / 32] = bits;
  __syncthreads();  // so that it crosses the bus as one write
  if (thread < 8) results.descriptors[row * 8 + thread] = descriptor[thread];
}
