// One 3x3 convolution of SuperPoint's encoder, with its ReLU, its norm and perhaps its pooling, on
// Hopper's tensor cores. Maps are channels-last float16. stem.py lays out the weights.
#include "features/superpoint/tensor_cores.cuh"

#ifdef HAS_WARPGROUPS
// A team is a warpgroup. It keeps the filters from 64 channels to 64 in its registers.
constexpr int WIDTH = 8, HEIGHT = 16, PITCH = WIDTH + 2, HALO = PITCH * (HEIGHT + 2);
constexpr int TEAM = 128, WARPS = TEAM / 32, PLANES = 8, PLANE = HALO + 1, STEPS = 36;

typedef uint4 Patch[PLANES][PLANE];  // in planes of eight channels, on different banks

// Each array's last index is the lane. A norm is a scale and a shift, applied after the ReLU.
struct Weights {
  uint4 filters[WARPS][STEPS][32];
  float2 bias[WARPS][32], scale[WARPS][32], shift[WARPS][32];
};

template <int TEAMS>
struct Shared {
  Patch patches[TEAMS][2];
  float4 handed_over[HEIGHT][TEAM];  // absent with one team
};

static_assert(sizeof(Patch[2]) == 46336 && sizeof(Shared<2>) == 125440, "see stem_cuda.py");

enum Barrier { OWN_TEAM = 1, HANDED_OVER = 3, TAKEN_OVER };

__device__ inline void meet(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

__device__ inline void pass(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// Starts to load a tile and one pixel around it, with zeros outside `size`.
__device__ inline void load_patch(Patch& patch, const uint4* map, int pixel_step, int2 size,
                                  int2 corner) {
  const u32 thread = threadIdx.x % TEAM, plane = thread % PLANES;
#pragma unroll 4
  for (u32 pixel = thread / PLANES; pixel < HALO; pixel += TEAM / PLANES) {
    const u32 x = corner.x - 1 + pixel % PITCH, y = corner.y - 1 + pixel / PITCH;
    const bool inside = x < size.x && y < size.y;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"((u32)__cvta_generic_to_shared(&patch[plane][pixel])),
                   "l"(map + (inside ? (y * size.x + x) * pixel_step + plane : 0)),
                   "r"(inside ? 16 : 0)
                 : "memory");
  }
}

// Row blockIdx.y of the grid makes 64 channels of the output, and its blocks take tiles in turn.
// Each 64 channels of the input have a team; the first hands its sums to the second, and goes on
// with the next tile. Writes are tested against the output's size, which is halved if POOLS.
template <int TEAMS, bool POOLS>
__device__ inline void convolve(const uint4* input, int2 size, const Weights* all, u32* output) {
  extern __shared__ uint4 memory[];
  Shared<TEAMS>& shared = *(Shared<TEAMS>*)memory;
  const int team = TEAMS == 1 ? 0 : __shfl_sync(~0u, threadIdx.x / TEAM, 0);
  const int thread = threadIdx.x % TEAM, lane = thread % 32, warp = thread / 32;
  const Weights& weights = all[blockIdx.y * TEAMS + team];
  uint4 filters[STEPS];
#pragma unroll
  for (int i = 0; i < STEPS; ++i) filters[i] = weights.filters[warp][i][lane];
  const float2 bias = weights.bias[warp][lane];
  const float2 scale = weights.scale[warp][lane], shift = weights.shift[warp][lane];

  const u32 columns = (size.x + WIDTH - 1) / WIDTH;
  const auto corner_of = [&](u32 tile) {
    return make_int2(tile % columns * WIDTH, tile / columns * HEIGHT);
  };
  const auto load_ahead = [&](int2 corner, int turn) {
    if (corner.y < size.y)
      load_patch(shared.patches[team][turn % 2], input + team * PLANES, TEAMS * PLANES, size,
                 corner);
  };
  int2 next = corner_of(blockIdx.x);
  load_ahead(next, 0);
#pragma unroll 1
  for (int turn = 0; next.y < size.y; ++turn) {
    const int2 corner = next;
    asm volatile("cp.async.wait_all;" ::: "memory");
    publish_shared();
    meet(OWN_TEAM + team, TEAM);
    load_ahead(next = corner_of(blockIdx.x + (turn + 1) * gridDim.x), turn + 1);

    float4 sums[HEIGHT];
    if (team == 0) {
#pragma unroll
      for (float4& each : sums) each = {bias.x, bias.x, bias.y, bias.y};
    } else {
      meet(HANDED_OVER, 2 * TEAM);
#pragma unroll
      for (int row = 0; row < HEIGHT; ++row) sums[row] = shared.handed_over[row][thread];
      if (next.y < size.y) pass(TAKEN_OVER, 2 * TEAM);
    }
    const u64 rows = describe_rows(shared.patches[team][turn % 2][0], PLANE, PITCH);
    begin_rows(sums);
#pragma unroll
    for (int i = 0; i < STEPS; ++i)
      multiply_add_rows(sums, filters[i], rows + 2 * (i % 4) * PLANE + i / 12 * PITCH + i / 4 % 3);
    finish_rows(sums);

    if (team < TEAMS - 1) {
      if (turn) meet(TAKEN_OVER, 2 * TEAM);
#pragma unroll
      for (int row = 0; row < HEIGHT; ++row) shared.handed_over[row][thread] = sums[row];
      pass(HANDED_OVER, 2 * TEAM);
      continue;
    }
    constexpr int SHRINK = POOLS ? 2 : 1;
    const int width = size.x / SHRINK, height = size.y / SHRINK, pixel_step = gridDim.y * 32;
    const int x = (corner.x + 2 * (lane % 4)) / SHRINK, top = corner.y / SHRINK;
    u32* to = output + (top * width + x) * pixel_step + blockIdx.y * 32 + 8 * warp + lane / 4;
    const auto finish = [&](float even, float odd) {
      return pair_of(rectify(even, scale.x, shift.x), rectify(odd, scale.y, shift.y));
    };
#pragma unroll
    for (int row = 0; row < HEIGHT / SHRINK; ++row, to += width * pixel_step) {
      const float4 a = sums[SHRINK * row], b = sums[SHRINK * row + SHRINK - 1];
      const bool inside = top + row < height;
      if (POOLS) {
        store_if(inside && x < width, to,
                 finish(largest(a.x, a.y, b.x, b.y), largest(a.z, a.w, b.z, b.w)));
      } else {
        store_if(inside && x < width, to, finish(a.x, a.z));
        store_if(inside && x + 1 < width, to + pixel_step, finish(a.y, a.w));
      }
    }
  }
}

#define CONVOLUTION(name, TEAMS, POOLS)                                          \
  extern "C" __global__ void __launch_bounds__(TEAMS * TEAM, 2 / TEAMS)          \
      name(const uint4* input, int2 size, const Weights* weights, u32* output) { \
    convolve<TEAMS, POOLS>(input, size, weights, output);                        \
  }

CONVOLUTION(convolve_64, 1, false)
CONVOLUTION(convolve_64_and_pool, 1, true)
CONVOLUTION(convolve_128, 2, false)
CONVOLUTION(convolve_128_and_pool, 2, true)
#endif
