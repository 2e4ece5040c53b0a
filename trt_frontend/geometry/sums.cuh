// Sums over a block, in an order that is always the same, so that a run repeats.
#pragma once

// Of WIDTH values from `first`, a lane gets the warp's sum of number lane % WIDTH. In each round,
// lanes swap half of what they still hold.
template <int WIDTH, class Real, int N>
__device__ inline Real warp_sums(const Real (&values)[N], int first) {
  Real held[WIDTH];
#pragma unroll
  for (int i = 0; i < WIDTH; i++) held[i] = first + i < N ? values[(first + i) % N] : 0;
#pragma unroll
  for (int round = 0; round < 5; round++) {
    const int half = WIDTH >> round + 1;
    const bool is_upper = threadIdx.x & half;
#pragma unroll
    for (int i = 0; i < WIDTH / 2; i++)
      if (i < half) {
        const Real given = is_upper ? held[i] : held[i + half];
        held[i] = (is_upper ? held[i + half] : held[i]) + __shfl_xor_sync(~0u, given, half);
      }
    if (!half) held[0] += __shfl_xor_sync(~0u, held[0], 1 << round);
  }
  return held[0];
}

template <int N>
constexpr int WIDTH_FOR = N > 16 ? 32 : N > 8 ? 16 : N > 4 ? 8 : 4;

// Every one of the block's threads gets the sums in place of its values.
template <int BLOCK, int N>
__device__ inline void share_sums(float (&values)[N]) {
  static_assert(N <= 32, "one for each lane");
  __shared__ __align__(16) float parts[BLOCK / 32][WIDTH_FOR<N>];
  const float part = warp_sums<WIDTH_FOR<N>>(values, 0);
  __syncthreads();
  if (threadIdx.x % 32 < N) parts[threadIdx.x / 32][threadIdx.x % 32] = part;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < N; i++) {
    values[i] = parts[0][i];
#pragma unroll
    for (int warp = 1; warp < BLOCK / 32; warp++) values[i] += parts[warp][i];
  }
}

constexpr int THREADS = 256;

// The same for a block of THREADS, in shared memory. They hold until the next call for as many.
template <int N>
__device__ inline const double* block_sums(const double (&values)[N]) {
  __shared__ double parts[THREADS / 32][N], sums[N];
  double* own = parts[threadIdx.x / 32] + threadIdx.x % 32;
  const double part = warp_sums<WIDTH_FOR<N>>(values, 0);
  if (threadIdx.x % 32 < N) own[0] = part;
  if constexpr (N > 32) {
    const double rest = warp_sums<WIDTH_FOR<N - 32>>(values, 32);
    if (threadIdx.x % 32 < N - 32) own[32] = rest;
  }
  __syncthreads();
  if (threadIdx.x < N) {
    double sum = 0;
    for (int warp = 0; warp < THREADS / 32; warp++) sum += parts[warp][threadIdx.x];
    sums[threadIdx.x] = sum;
  }
  __syncthreads();
  return sums;
}
