// SuperPoint's first two convolutions and their pooling, on tensor cores, from the image to the
// channels-last float16 that the engine takes. The two full-size maps between them, most of the
// network's memory traffic, never leave the chip. stem.py lays out the weights.
#include "features/superpoint/tensor_cores.cuh"

constexpr int TILE = 16, HALO = TILE + 2, INPUT = TILE + 4, CHANNELS = 64, WARPS = 4;
constexpr int PLANE = HALO * HALO + 1;  // one spare keeps planes on different banks

typedef uint4 Hidden[CHANNELS / 8][PLANE];  // the first layer's map, in planes of eight channels
typedef uint4 Filters[3][3][CHANNELS / 16];

// Each array's last index is the lane. A norm is a scale and a shift, applied after the ReLU.
struct Weights {
  uint4 second[WARPS][3][3][CHANNELS / 16][32];
  uint2 first[CHANNELS / 8][32], first_norm[CHANNELS / 8][32];  // pairs of float16
  float2 second_bias[WARPS][32], second_scale[WARPS][32], second_shift[WARPS][32];
};

__device__ inline u32 activate(float low, float high, uint2 norm) {
  u32 pair;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.relu.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#else
  pair = pair_of(fmaxf(low, 0), fmaxf(high, 0));
#endif
  asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(norm.x), "r"(norm.y));
  return pair;
}

// A load that is not hoisted out of the loop over tiles, which has no registers to spare.
__device__ inline uint2 load_again(const uint2* from) {
  uint2 value;
  asm volatile("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(value.x), "=r"(value.y) : "l"(from));
  return value;
}

// The first layer, for the tile and one pixel around it, 16 pixels to a warp at a time. A pixel's
// row of `a` is its nine taps, then a 1 for the bias. Outside the input, results are zero.
__device__ inline void first_layer(const float16* input, const Weights& weights, int2 corner,
                                   int2 size, Hidden& hidden) {
  constexpr u32 ONE = 0x3c00;
  const int lane = threadIdx.x % 32, part = lane % 4;
  const auto offset_of = [](int tap) { return tap / 3 * INPUT + tap % 3; };
  uint2 filters[CHANNELS / 8], norms[CHANNELS / 8];
#pragma unroll
  for (int i = 0; i < CHANNELS / 8; ++i) {
    filters[i] = load_again(&weights.first[i][lane]);
    norms[i] = load_again(&weights.first_norm[i][lane]);
  }
#pragma unroll 2
  for (u32 first = threadIdx.x / 32 * 16; first < HALO * HALO; first += WARPS * 16) {
    u32 pixels[2], early[2], late[2], kept[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      pixels[i] = min(first + lane / 4 + 8 * i, HALO * HALO - 1);
      const u32 x = pixels[i] % HALO, y = pixels[i] / HALO;
      const float16* taps = input + y * INPUT + x;
      early[i] = taps[offset_of(2 * part)].bits | (u32)taps[offset_of(2 * part + 1)].bits << 16;
      late[i] = part ? 0 : taps[offset_of(8)].bits | ONE << 16;
      kept[i] = corner.x - 1 + x < size.x && corner.y - 1 + y < size.y ? ~0u : 0;
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      u32 pairs[2][4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        float4 sums = {};
        multiply_add(sums, {early[0], early[1], late[0], late[1]}, filters[4 * half + i]);
        const uint2 norm = norms[4 * half + i];
        pairs[0][i] = activate(sums.x, sums.y, norm) & kept[0];
        pairs[1][i] = activate(sums.z, sums.w, norm) & kept[1];
      }
#pragma unroll
      for (int i = 0; i < 2; ++i)
        if (first + lane / 4 + 8 * i < HALO * HALO)
          hidden[2 * part + half][pixels[i]] = {pairs[i][0], pairs[i][1], pairs[i][2], pairs[i][3]};
    }
  }
}

// Calls `emit(side, row, upper, lower)` with the sums of each two rows, eight pixels to a side.
template <class Emit>
__device__ inline void second_layer(const Hidden& hidden, const Filters& filters, float2 bias,
                                    Emit emit) {
#ifdef HAS_WARPGROUPS
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    float4 sums[TILE];
#pragma unroll
    for (float4& each : sums) each = {bias.x, bias.x, bias.y, bias.y};
    const u64 rows = describe_rows(&hidden[0][8 * side], PLANE, HALO);
    begin_rows(sums);
#pragma unroll
    for (int i = 0; i < 36; ++i) {
      const int down = i / 12, across = i / 4 % 3, step = i % 4;
      multiply_add_rows(sums, filters[down][across][step],
                        rows + 2 * step * PLANE + down * HALO + across);
    }
    finish_rows(sums);
#pragma unroll
    for (int row = 0; row < TILE; row += 2) emit(side, row, sums[row], sums[row + 1]);
  }
#else
  // Each row that is loaded feeds three rows of sums.
  const int lane = threadIdx.x % 32;
  float4 sums[TILE][2];
#pragma unroll
  for (int row = 0; row < HALO; ++row) {
    if (row < TILE) sums[row][0] = sums[row][1] = {bias.x, bias.x, bias.y, bias.y};
#pragma unroll
    for (int step = 0; step < 6; ++step) {
      const int across = step / 2, half = step % 2;
      const uint4* own = &hidden[4 * half + lane / 8][row * HALO + across + lane % 8];
      const uint4 b[2] = {load_fragments(own), load_fragments(own + 8)};
#pragma unroll
      for (int i = 0; i < 12; ++i) {
        const int late = i / 6, down = 2 - i / 2 % 3, side = i % 2;
        if (row - down >= 0 && row - down < TILE)
          multiply_add(sums[row - down][side], filters[down][across][2 * half + late],
                       late ? uint2{b[side].z, b[side].w} : uint2{b[side].x, b[side].y});
      }
    }
#pragma unroll
    for (int side = 0; side < 2; ++side)
      if (row >= 3 && row % 2) emit(side, row - 3, sums[row - 3][side], sums[row - 2][side]);
  }
#endif
}

// A block takes 16x16 tiles of the `size` input in turn. A warp makes 16 of the second layer's
// channels, whose weights stay in its registers. Reads are tested against `size`, and writes
// against half of it.
extern "C" __global__ void __launch_bounds__(32 * WARPS, 2)
    stem(const float16* image, int2 size, const Weights* weights, u32* pooled) {
  __shared__ float16 input[INPUT * INPUT];
  __shared__ Hidden hidden;
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  Filters filters;
#pragma unroll
  for (int i = 0; i < 36; ++i)
    filters[i / 12][i / 4 % 3][i % 4] = weights->second[warp][i / 12][i / 4 % 3][i % 4][lane];
  const float2 bias = weights->second_bias[warp][lane];
  const float2 scale = weights->second_scale[warp][lane], shift = weights->second_shift[warp][lane];

  const auto next_after = [&](int2 corner, int tiles) {
    const int row_length = (size.x + TILE - 1) / TILE * TILE;
    for (corner.x += tiles * TILE; corner.x >= row_length; corner.x -= row_length) corner.y += TILE;
    return corner;
  };
  constexpr int SHARE = (INPUT * INPUT + 32 * WARPS - 1) / (32 * WARPS);
  float16 ahead[SHARE];  // the next tile's pixels, loaded while this one is multiplied
  const auto load_ahead = [&](int2 corner) {
#pragma unroll
    for (int i = 0; i < SHARE; ++i) {
      const u32 index = i * 32 * WARPS + threadIdx.x;
      const u32 x = corner.x - 2 + index % INPUT, y = corner.y - 2 + index / INPUT;
      ahead[i] = x < size.x && y < size.y ? image[y * size.x + x] : float16{0};
    }
  };
  int2 next = next_after({0, 0}, blockIdx.x);
  load_ahead(next);
#pragma unroll 1
  while (next.y < size.y) {
    const int2 corner = next;
#pragma unroll
    for (int i = 0; i < SHARE; ++i)
      if (const int index = i * 32 * WARPS + threadIdx.x; index < INPUT * INPUT)
        input[index] = ahead[i];
    __syncthreads();
    first_layer(input, *weights, corner, size, hidden);
    publish_shared();
    __syncthreads();
    load_ahead(next = next_after(corner, gridDim.x));

    second_layer(hidden, filters, bias, [&](int side, int row, float4 upper, float4 lower) {
      const float even = largest(upper.x, upper.y, lower.x, lower.y);
      const float odd = largest(upper.z, upper.w, lower.z, lower.w);
      const u32 pair = pair_of(rectify(even, scale.x, shift.x), rectify(odd, scale.y, shift.y));
      const int x = corner.x / 2 + 4 * side + lane % 4, y = (corner.y + row) / 2;
      store_if(x < size.x / 2 && y < size.y / 2,
               pooled + (y * (size.x / 2) + x) * (CHANNELS / 2) + 8 * warp + lane / 4, pair);
    });
  }
}
