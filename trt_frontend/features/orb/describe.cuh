// Angles and descriptors of the chosen corners, and their way to the host.
#pragma once
#include "features/orb/levels.cuh"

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

// The sum of four unsigned bytes, each times a signed one.
__device__ inline int weighted_sum(u32 bytes, int weights) {
  int sum;
  asm("dp4a.u32.s32 %0, %1, %2, 0;" : "=r"(sum) : "r"(bytes), "r"(weights));
  return sum;
}

// The same with unsigned weights, added to `sum`. NVRTC 12.2 lacks `__dp4a`.
__device__ inline u32 add_weighted(u32 bytes, u32 weights, u32 sum) {
  u32 total;
  asm("dp4a.u32.u32 %0, %1, %2, %3;" : "=r"(total) : "r"(bytes), "r"(weights), "r"(sum));
  return total;
}

struct __align__(16) Row {
  u32 descriptor[8];
  float2 keypoint;
  float score, angle, size;
  int octave;
};

// A block of DESCRIBE_THREADS describes one place of `chosen`. Only the patch is blurred, and its
// reads are reflected into the level. Pattern points lie within 18.4 px, so they round to at most
// REACH. The row is below the sum of the quotas, which `rows` holds. `moment_weights` has the x and
// the y weights of each four pixels of the 32x32 patch.
extern "C" __global__ void __launch_bounds__(DESCRIBE_THREADS)
    describe(const __grid_constant__ Levels levels, const u8* pyramid, const Tally* tally,
             const u64* chosen, const char4* pairs, const int2* moment_weights, Row* rows) {
  constexpr int REACH = 18, RADIUS = REACH + 3, SIDE = 2 * RADIUS + 1, WORDS = 11, BLURRED = 40;
  constexpr int TEAM = DESCRIBE_THREADS, WARPS = TEAM / 32;
  __shared__ u32 patch[SIDE][WORDS + 1];
  __shared__ __align__(8) unsigned short blurred_rows[SIDE][BLURRED];
  __shared__ int3 warp_sums[WARPS];

  const int thread = threadIdx.x, lane = thread % 32;
  char4 own_pairs[256 / TEAM];
  int2 own_weights[256 / TEAM];
#pragma unroll
  for (int i = 0; i < 256 / TEAM; ++i)
    own_pairs[i] = pairs[i * TEAM + thread], own_weights[i] = moment_weights[i * TEAM + thread];
  const u64 key = chosen[blockIdx.x];
  const Share lanes_share = tally->shares[lane % MAX_LEVELS];
  const bool has_begun = lane < levels.count && lanes_share.first_key <= blockIdx.x;
  const int octave = __popc(__ballot_sync(ALL_LANES, has_begun)) - 1;
  const Level& level = levels.at[octave];
  const Share share = tally->shares[octave];
  if (blockIdx.x - share.first_key >= share.keys) return;
  const int2 inner = unscramble(strength_of(key));
  const int x = inner.x + BORDER, y = inner.y + BORDER;

  const u8* pixels = pyramid + level.first_pixel;
  if (min(x, y) >= RADIUS && x + RADIUS < level.width && y + RADIUS < level.height) {
    const u8* corner = pixels + (y - RADIUS) * level.width + x - RADIUS;
#pragma unroll
    for (u32 first = 0; first < SIDE * WORDS; first += TEAM)
      if (const u32 i = first + thread; i < SIDE * WORDS)
        patch[i / WORDS][i % WORDS] = load_word(corner + i / WORDS * level.width + i % WORDS * 4);
  } else {
    const auto mirror = [](int at, int size) { return min(abs(at), 2 * size - 2 - at); };
#pragma unroll 8
    for (u32 i = thread; i < SIDE * SIDE; i += TEAM)
      ((u8*)patch[i / SIDE])[i % SIDE] =
          pixels[mirror(y - RADIUS + i / SIDE, level.height) * level.width +
                 mirror(x - RADIUS + i % SIDE, level.width)];
  }
  int rank = 0, moment_x = 0, moment_y = 0;
  for (int i = thread; i < share.keys; i += TEAM) rank += chosen[share.first_key + i] > key;
  __syncthreads();

  // The last three columns of a row take in bytes that were not loaded, and are never sampled.
  for (u32 i = thread; i < SIDE * BLURRED / 4; i += TEAM) {
    const u32* words = &patch[i / (BLURRED / 4)][i % (BLURRED / 4)];
    const auto blur = [a = words[0], b = words[1], c = words[2]](int bits) {
      const u32 tail = add_weighted(__funnelshift_r(b, c, bits), 0x00122230u, 0u);  // 48, 34, 18
      return add_weighted(__funnelshift_r(a, b, bits), 0x38302212u, tail);  // 18, 34, 48, 56
    };
    ((uint2*)blurred_rows)[i] = make_uint2(blur(0) | blur(8) << 16, blur(16) | blur(24) << 16);
  }
#pragma unroll
  for (int turn = 0; turn < 256 / TEAM; ++turn) {
    const u32 i = turn * TEAM + thread;
    const u32* words = &patch[RADIUS - 15 + i / 8][1 + i % 8];
    const u32 four = __funnelshift_r(words[0], words[1], 8 * (RADIUS - 15 - 4));
    moment_x += weighted_sum(four, own_weights[turn].x);
    moment_y += weighted_sum(four, own_weights[turn].y);
  }
  const int3 own = make_int3(warp_sum(moment_x), warp_sum(moment_y), warp_sum(rank));
  if (lane == 0) warp_sums[thread / 32] = own;
  __syncthreads();
  rank = moment_x = moment_y = 0;
  for (const int3& sums : warp_sums) moment_x += sums.x, moment_y += sums.y, rank += sums.z;
  if (rank >= share.rows) return;

  __shared__ float2 shared_rotation;
  Row& row = rows[share.first_row + rank];
  if (thread == 0) {
    row.angle = angle_degrees(moment_x, moment_y);
    shared_rotation = cosine_and_sine(row.angle);
    row.keypoint = make_float2(x * level.scale, y * level.scale);
    row.score = (int)(strength_of(key) >> 32);
    row.size = level.keypoint_size;
    row.octave = octave;
  }
  __syncthreads();

  const auto sample = [rotation = shared_rotation](float pattern_x, float pattern_y) {
    const int right = __float2int_rn(pattern_x * rotation.x - pattern_y * rotation.y);
    const int down = __float2int_rn(pattern_x * rotation.y + pattern_y * rotation.x);
    const unsigned short* centre = &blurred_rows[RADIUS + down][REACH + right];
    const auto both = [&](int rows) { return centre[-rows * BLURRED] + centre[rows * BLURRED]; };
    return (56 * *centre + 48 * both(1) + 34 * both(2) + 18 * both(3) + (1 << 15)) >> 16;
  };
#pragma unroll
  for (int first = 0; first < 256; first += TEAM) {
    const char4 pair = own_pairs[first / TEAM];
    const u32 bits = __ballot_sync(ALL_LANES, sample(pair.x, pair.y) < sample(pair.z, pair.w));
    if (lane == 0) row.descriptor[(first + thread) / 32] = bits;
  }
}

// One thread sends one row, if it was filled, to the host's columns. Neighbours' writes then cross
// the bus together, which those of `describe` would not.
extern "C" __global__ void deliver(const Inputs* inputs, const __grid_constant__ Levels levels,
                                   Tally* tally, const Row* rows) {
  const Results results = inputs->results;
  const int lane = threadIdx.x % 32, index = blockIdx.x * blockDim.x + threadIdx.x;
  const Share last = tally->shares[levels.count - 1];
  const int count = last.first_row + last.rows;
  if (index < MAX_LEVELS) tally->candidates[index] = tally->surplus[index] = 0;
  if (index == 0) *results.count = count;
  for (int half = 2 * (index - lane) + lane, i = 0; i < 2 && half < 2 * count; half += 32, ++i)
    ((uint4*)results.descriptors)[half] = ((const uint4*)rows[half / 2].descriptor)[half % 2];
  if (index >= count) return;
  const Row row = rows[index];
  results.keypoints[index] = row.keypoint;
  results.scores[index] = row.score;
  results.angles[index] = row.angle;
  results.sizes[index] = row.size;
  results.octaves[index] = row.octave;
}
