// Finding FAST corners, and choosing among them.
#pragma once
#include "features/orb/levels.cuh"

// A pixel is held twice, as its value and as 255 less that, in the halves of one word. One packed
// minimum then serves bright and dark arcs alike.
__device__ inline u32 both_ways(u32 value) { return value * 0xffff0001u + 0xff0000u; }

#if __CUDA_ARCH__ >= 900
#define PACKED(operation, a, b) asm(operation ".u16x2 %0, %0, %1;" : "+r"(a) : "r"(b))
#elif __CUDA_ARCH__ >= 800  // small integers sort as the float16 values with their bits do
#define PACKED(operation, a, b) asm(operation ".f16x2 %0, %0, %1;" : "+r"(a) : "r"(b))
#else
#define PACKED(operation, a, b) \
  asm("v" operation "2.u32.u32.u32 %0, %0, %1, %0;" : "+r"(a) : "r"(b))
#endif

__device__ inline u32 min2(u32 a, u32 b) {
  PACKED("min", a, b);
  return a;
}

__device__ inline u32 max2(u32 a, u32 b) {
  PACKED("max", a, b);
  return a;
}

// The largest threshold at which the pixel is a FAST 9/16 corner, or 0 if below `threshold`.
template <int PITCH>
__device__ inline int fast_score(const u32* centre, int threshold) {
  constexpr int X[16] = {0, 1, 2, 3, 3, 3, 2, 1, 0, -1, -2, -3, -3, -3, -2, -1};
  constexpr int Y[16] = {3, 3, 2, 1, 0, -1, -2, -3, -3, -3, -2, -1, 0, 1, 2, 3};
  const auto score_of = [value = *centre](u32 arc) {
    const u32 contrast = arc + 0x01000100u - value;
    return (int)max(contrast & 0xffff, contrast >> 16) - 257;
  };
  // Any arc of nine holds one of each two opposite pixels.
  const u32 upright = max2(centre[-3 * PITCH], centre[3 * PITCH]);
  if (score_of(min2(upright, max2(centre[-3], centre[3]))) < threshold) return 0;

  u32 ring[16], threes[16], best = 0;
#pragma unroll
  for (int i = 0; i < 16; ++i) ring[i] = centre[Y[i] * PITCH + X[i]];
#pragma unroll
  for (int i = 0; i < 16; ++i)
    threes[i] = min2(min2(ring[i], ring[(i + 1) % 16]), ring[(i + 2) % 16]);
#pragma unroll
  for (int i = 0; i < 16; ++i)
    best = max2(best, min2(min2(threes[i], threes[(i + 3) % 16]), threes[(i + 6) % 16]));
  const int score = score_of(best);
  return score >= threshold ? score : 0;
}

constexpr int CORNER_BLOCKS = __CUDA_ARCH__ == 900 ? 8 : 4;  // for each multiprocessor
constexpr int PLACE_BITS = 24;  // a level has fewer 2x2 squares than MAX_PIXELS / 4

// One block finds the corners of one 32x32 tile of one level. A thread owns a 2x2 square, which
// holds at most one local maximum, so a level's list (one place a square) cannot overflow. Reads
// start BORDER - 4 inside the level. Rows are clamped; columns run on by less than the pyramid's
// spare bytes, into pixels that are not scored.
extern "C" __global__ void __launch_bounds__(THREADS, CORNER_BLOCKS)
    find_corners(const Inputs* inputs, const __grid_constant__ Levels levels, const u8* pyramid,
                 Tally* tally, u64* candidates) {
  constexpr int SCORED = TILE + 2, LOADED = SCORED + 6, WORDS = LOADED / 4, WARPS = THREADS / 32;
  __shared__ __align__(16) u32 pixels[LOADED][LOADED];
  __shared__ __align__(2) u8 scores[SCORED][SCORED];
  __shared__ u64 warp_best[WARPS];
  __shared__ int warp_counts[WARPS], first_place;

  int octave = 0;
  while (octave + 1 < levels.count && blockIdx.x >= levels.at[octave + 1].first_tile) ++octave;
  const Level& level = levels.at[octave];
  const int thread = threadIdx.x, lane = thread % 32, warp = thread / 32;
  const u32 tile = blockIdx.x - level.first_tile;
  const int left = tile % level.tile_columns * TILE, top = tile / level.tile_columns * TILE;
  const Settings settings = inputs->settings;
  const bool has_mask = inputs->mask.data;

#pragma unroll
  for (int first = 0; first < LOADED * WORDS; first += THREADS) {
    const int i = first + thread, y = min(BORDER + top - 4 + i / WORDS, level.height - 1);
    const int x = BORDER + left - 4 + i % WORDS * 4;
    const u32 four = load_word(pyramid + level.first_pixel + y * level.width + x);
    if (i < LOADED * WORDS)
      ((uint4*)pixels)[i] = make_uint4(both_ways(four & 255), both_ways(four >> 8 & 255),
                                       both_ways(four >> 16 & 255), both_ways(four >> 24));
  }
  __syncthreads();
  for (u32 i = thread; i < SCORED * SCORED; i += THREADS) {
    const u32 column = i % SCORED, row = i / SCORED, x = left - 1 + column, y = top - 1 + row;
    const bool inside = x < level.inner_width() && y < level.inner_height();
    scores[row][column] =
        inside ? fast_score<LOADED>(&pixels[row + 3][column + 3], settings.lowest_threshold) : 0;
  }
  __syncthreads();

  // Squares are in Morton order, so 4, 16 and 64 consecutive threads cover 4, 8 and 16 px.
  const auto even_bits = [](int n) { return (n & 1) | (n >> 1 & 2) | (n >> 2 & 4) | (n >> 3 & 8); };
  int x = 2 * even_bits(thread), y = 2 * even_bits(thread >> 1), score = 0, strongest = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i)
    strongest = max(strongest, scores[y + 1 + i / 2][x + 1 + i % 2] * 4 + i);
  x += strongest & 1, y += strongest >> 1 & 1;
  int rival = 0;
#pragma unroll
  for (int i = 0; i < 9; ++i)
    if (i != 4) rival = max(rival, scores[y + i / 3][x + i % 3]);
  if (strongest / 4 > rival) score = strongest / 4;
  x += left, y += top;
  const auto is_outshone = [&] {
    const bool is_strong = score >= settings.fast_threshold;
    return __syncthreads_or(is_strong) && !is_strong;
  };
  bool is_spare = is_outshone();
  int without_mask = 0;
  if (has_mask) {
    without_mask = __syncthreads_count(score && !is_spare);
    if (score && !unmasked(inputs->mask, (x + BORDER) * level.scale, (y + BORDER) * level.scale,
                           levels.at[0].width, levels.at[0].height))
      score = 0;
    is_spare = is_outshone();
  } else if (is_spare) {
    score = 0;
  }

  const u64 strength = score ? (u64)score << 32 | scramble(x, y) : 0;
  u64 best = is_spare ? 0 : strength;
  int tier = SPARE_TIER + 1;
  for (int lanes = 1; lanes < 32; lanes *= 2) {
    best = max(best, __shfl_xor_sync(ALL_LANES, best, lanes));
    if (lanes == 2 || lanes == 8) tier += best == strength;
  }
  const u32 found = __ballot_sync(ALL_LANES, score);
  if (lane == 0) warp_best[warp] = best, warp_counts[warp] = __popc(found);
  const int count = __syncthreads_count(score);
  if (thread == 0 && count) first_place = atomicAdd(&tally->candidates[octave], count);
  if (thread == 0 && has_mask) atomicAdd(&tally->surplus[octave], count - without_mask);
  __syncthreads();
  if (!score) return;

  tier += max(best, warp_best[warp ^ 1]) == strength;
  int place = first_place + __popc(found & (1u << lane) - 1);
#pragma unroll
  for (int other = 0; other < WARPS; ++other) {
    best = max(best, warp_best[other]);
    if (other < warp) place += warp_counts[other];
  }
  tier += best == strength;
  if (!is_spare) atomicMax(&tally->cell_best[level.cell_of(x, y)], strength << PLACE_BITS | place);
  candidates[level.first_candidate + place] = make_key(is_spare ? SPARE_TIER : tier, strength);
}

// As `share_out` in corners.py, with a lane for each level. The rows of all levels are at most the
// sum of their quotas.
__device__ inline Share share_of(int octave, const Levels& levels, const Tally& tally) {
  const int lane = threadIdx.x % 32;
  int found = 0, due = 0;
  if (lane < levels.count) {
    found = tally.candidates[lane];
    due = min(found - tally.surplus[lane], levels.at[lane].quota);
  }
  const int own = min(found, due), missing = warp_sum(due - own);
  const auto rows_below = [&](int end) {
    return warp_sum(lane < end ? own : 0) + min(warp_sum(lane < end ? found - own : 0), missing);
  };
  const int first_row = rows_below(octave);
  return {first_row, rows_below(octave + 1) - first_row, 0, first_row + octave * SLACK};
}

// One block selects for one level: it promotes each grid cell's strongest corner, and writes at
// most SLACK more keys than the level has rows to its part of `chosen`.
extern "C" __global__ void __launch_bounds__(SELECT_THREADS)
    select_corners(const __grid_constant__ Levels levels, Tally* tally, u64* candidates,
                   u64* chosen) {
  const Level& level = levels.at[blockIdx.x];
  const int count = tally->candidates[blockIdx.x];
  Share share = share_of(blockIdx.x, levels, *tally);
  u64 *keys = candidates + level.first_candidate, *cells = tally->cell_best + level.first_cell;
  for (int i = threadIdx.x; i < level.grid_columns * level.grid_rows; i += SELECT_THREADS)
    if (const u64 best = cells[i]) {
      keys[best % (1 << PLACE_BITS)] = make_key(GRID_TIER, best >> PLACE_BITS);
      cells[i] = 0;
    }
  __syncthreads();
  share.keys = gather_largest(keys, count, share.rows, chosen + share.first_key);
  if (threadIdx.x == 0) tally->shares[blockIdx.x] = share;
}
