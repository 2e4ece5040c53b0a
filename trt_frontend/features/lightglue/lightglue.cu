// LightGlue before and after its padded network, as in layout.py and host.py. Descriptors have
// DIMENSIONS values, and the network's projections WIDTH. Each of the network's tensors has `size`
// rows, a multiple of TILE, and no image has more keypoints than that.
#include "backend/cuda/tensor.cuh"
#include "features/selection.cuh"

constexpr int THREADS = 256, TILE = 64, SHARE = 4, STEP = 32;
constexpr float LOWEST = -1e30f;

struct Points {
  const float2* keypoints;
  const void* descriptors;
  float2 image_size;
  int count, value_bytes;

  __device__ float value(int row, int channel) const {
    const int index = row * DIMENSIONS + channel;
    if (value_bytes == 1) return ((const signed char*)descriptors)[index];
    if (value_bytes == 2) return load((const float16*)descriptors + index);
    return ((const float*)descriptors)[index];
  }
};

struct Results {
  int *count, *nearest;
  float* distances;
};

struct Job {
  Points points[2];
  union {
    Results results;  // in host memory
    void* padded[8];
  };
  float min_score, max_distance;
};

// One image's tensors. `bias` is 0 for a keypoint and HIDDEN for padding. `partial` has each row's
// log-sum-exp over each tile of the other image, and `best` its best score and partner as a key.
struct Side {
  float2* positions;
  float *descriptors, *bias;
  const float *projections, *matchability;
  float* partial;
  u64* best;
};

struct Sides {
  Side of[2];
};

// A warp writes one row of the inputs of image blockIdx.y. A row with NaN, which attention would
// spread to all, is made padding.
extern "C" __global__ void feed(const Job* job, const __grid_constant__ Sides sides) {
  constexpr int OWN = (DIMENSIONS + 31) / 32;
  const Points points = job->points[blockIdx.y];
  const Side& side = sides.of[blockIdx.y];
  const int lane = threadIdx.x % 32, row = (blockIdx.x * THREADS + threadIdx.x) / 32;
  float values[OWN] = {}, squares = 0;
  float2 position = {};
  if (row < points.count) {
    const float2 pixel = points.keypoints[row], size = points.image_size;
    const float half = fmaxf(size.x, size.y) / 2;
    position = {(pixel.x - size.x / 2) / half, (pixel.y - size.y / 2) / half};
#pragma unroll
    for (int i = 0; i < OWN; ++i)
      if (32 * i + lane < DIMENSIONS) values[i] = points.value(row, 32 * i + lane);
  }
  for (float value : values) squares += value * value;
  const float length = fmaxf(sqrtf(warp_sum(squares)), 1e-12f);
  bool is_real = row < points.count && isfinite(position.x) && isfinite(position.y);
  for (float value : values) is_real &= isfinite(value);
  is_real = __all_sync(ALL_LANES, is_real);
#pragma unroll
  for (int i = 0; i < OWN; ++i)
    if (32 * i + lane < DIMENSIONS)
      side.descriptors[row * DIMENSIONS + 32 * i + lane] = is_real ? values[i] / length : 0;
  if (lane == 0) {
    side.positions[row] = is_real ? position : float2{};
    side.bias[row] = is_real ? 0 : HIDDEN;
    side.best[row] = 0;
  }
}

typedef float Products[TILE][TILE + 1];

// The block's tile of products: tile blockIdx.x of the first image by blockIdx.y of the second. A
// product with padding is LOWEST. Both kernels below make it, since keeping all would take as much
// memory as the network.
__device__ inline void multiply(const Sides& sides, Products& products) {
  __shared__ __align__(16) float terms[2][STEP][TILE + 4];
  const int row = threadIdx.x / (TILE / SHARE) * SHARE;
  const int column = threadIdx.x % (TILE / SHARE) * SHARE;
  const int first[2] = {(int)blockIdx.x * TILE, (int)blockIdx.y * TILE};
  float sums[SHARE * SHARE] = {};
  for (int start = 0; start < WIDTH; start += STEP) {
#pragma unroll
    for (int i = 0; i < 2 * TILE * STEP / THREADS; ++i) {
      const int image = i % 2, own = (i / 2 * THREADS + threadIdx.x) / STEP;
      const int term = threadIdx.x % STEP;
      const float* from = sides.of[image].projections + (first[image] + own) * WIDTH + start + term;
      terms[image][term][own] = start + term < WIDTH ? __ldg(from) : 0;
    }
    __syncthreads();
#pragma unroll
    for (int term = 0; term < STEP; ++term) {
      const float4 a = *(float4*)&terms[0][term][row], b = *(float4*)&terms[1][term][column];
      const float down[SHARE] = {a.x, a.y, a.z, a.w}, across[SHARE] = {b.x, b.y, b.z, b.w};
#pragma unroll
      for (int i = 0; i < SHARE * SHARE; ++i)
        sums[i] = fmaf(down[i / SHARE], across[i % SHARE], sums[i]);
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < SHARE * SHARE; ++i) {
    const int y = row + i / SHARE, x = column + i % SHARE;
    const float bias =
        __ldg(sides.of[0].bias + first[0] + y) + __ldg(sides.of[1].bias + first[1] + x);
    products[y][x] = bias == 0 ? sums[i] : LOWEST;
  }
  __syncthreads();
}

// After `multiply`, two neighbouring threads share a row or a column of the tile, half to each.
struct Line {
  const int image = threadIdx.x / (2 * TILE), own = threadIdx.x / 2 % TILE, half = threadIdx.x % 2;
  const int row = (image ? blockIdx.y : blockIdx.x) * TILE + own;
  const int other_tile = image ? blockIdx.x : blockIdx.y;

  __device__ int other(int step) const { return half * TILE / 2 + (step + half * 16) % (TILE / 2); }
  __device__ float at(const Products& products, int step) const {
    return image ? products[other(step)][own] : products[own][other(step)];
  }
};

// Both threads of a line get the log of the sum of the exponentials of all their values.
template <class Value>
__device__ inline float log_sum_exp(int count, Value value) {
  float highest = LOWEST, sum = 0;
#pragma unroll 8
  for (int i = 0; i < count; ++i) highest = fmaxf(highest, value(i));
  highest = fmaxf(highest, __shfl_xor_sync(ALL_LANES, highest, 1));
#pragma unroll 8
  for (int i = 0; i < count; ++i) sum += __expf(value(i) - highest);
  return highest + logf(sum + __shfl_xor_sync(ALL_LANES, sum, 1));
}

extern "C" __global__ void __launch_bounds__(THREADS)
    sum_tiles(const __grid_constant__ Sides sides, int size) {
  __shared__ Products products;
  multiply(sides, products);
  const Line line{};
  const float total = log_sum_exp(TILE / 2, [&](int step) { return line.at(products, step); });
  if (!line.half) sides.of[line.image].partial[line.other_tile * size + line.row] = total;
}

// A score is the product of the softmaxes along its row and its column, and of both matchabilities.
// Of equal ones, the lower row is the better. The number of tiles is even.
extern "C" __global__ void __launch_bounds__(THREADS)
    find_best(const __grid_constant__ Sides sides, int size) {
  __shared__ Products products;
  __shared__ float offsets[2][TILE];
  const Line line{};
  const Side& side = sides.of[line.image];
  const float* partial = side.partial + line.half * size + line.row;
  const float total = log_sum_exp(size / TILE / 2, [&](int i) { return partial[2 * i * size]; });
  const float doubt = -side.matchability[line.row];
  const float offset = total + fmaxf(doubt, 0) + log1pf(expf(-fabsf(doubt)));
  if (!line.half) offsets[line.image][line.own] = offset;
  multiply(sides, products);

  u64 best = 0;
#pragma unroll 8
  for (int step = 0; step < TILE / 2; ++step) {
    const float product = line.at(products, step), theirs = offsets[!line.image][line.other(step)];
    const float score = product > LOWEST ? __expf((product - offset) + (product - theirs)) : 0;
    const u32 partner = line.other_tile * TILE + line.other(step);
    if (score > 0) best = max(best, (u64)__float_as_uint(score) << 32 | ~partner);
  }
  if (best) atomicMax(side.best + line.row, best);
}

// A block decides 32 of the first image's keypoints, eight lanes to each. `results` hold a row for
// each, with a partner of -1 where there is no match.
extern "C" __global__ void decide(const Job* job, const __grid_constant__ Sides sides) {
  constexpr int LANES = 8, ROWS = THREADS / LANES;
  __shared__ int nearest[ROWS];
  __shared__ float distances[ROWS];
  const int own = threadIdx.x / LANES, row = blockIdx.x * ROWS + own;
  const u64 best = sides.of[0].best[row];
  const int column = best ? ~(u32)best : 0;
  float squares = 0;
#pragma unroll
  for (int channel = threadIdx.x % LANES; channel < DIMENSIONS; channel += LANES) {
    const float difference = sides.of[0].descriptors[row * DIMENSIONS + channel] -
                             sides.of[1].descriptors[column * DIMENSIONS + channel];
    squares += difference * difference;
  }
  for (int lanes = LANES / 2; lanes; lanes /= 2)
    squares += __shfl_xor_sync(ALL_LANES, squares, lanes);
  if (threadIdx.x % LANES == 0) {
    const bool is_mutual = best && ~(u32)sides.of[1].best[column] == row;
    distances[own] = sqrtf(squares);
    const bool passes =
        __uint_as_float(best >> 32) > job->min_score && distances[own] <= job->max_distance;
    nearest[own] = is_mutual && passes ? column : -1;
  }
  __syncthreads();  // so that the bus carries whole lines
  const int count = job->points[0].count, written = blockIdx.x * ROWS + threadIdx.x;
  if (threadIdx.x < ROWS && written < count) {
    job->results.nearest[written] = nearest[threadIdx.x];
    job->results.distances[written] = distances[threadIdx.x];
  }
  if (written == 0) *job->results.count = count;
}
