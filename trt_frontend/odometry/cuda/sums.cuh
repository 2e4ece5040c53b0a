// Sums over a block of THREADS, in an order that is always the same, so that a run repeats.
#pragma once

constexpr int THREADS = 256;

// Lane i gets the warp's sum of values[first + i]. Each round halves what a lane still holds.
template <int N>
__device__ inline double warp_sums(const double (&values)[N], int first) {
  double held[32];
#pragma unroll
  for (int i = 0; i < 32; i++) held[i] = first + i < N ? values[first + i < N ? first + i : 0] : 0;
#pragma unroll
  for (int round = 0; round < 5; round++) {
    const int half = 16 >> round;
    const bool is_upper = threadIdx.x & half;
#pragma unroll
    for (int i = 0; i < 16; i++)
      if (i < half) {
        const double given = is_upper ? held[i] : held[i + half];
        held[i] = (is_upper ? held[i + half] : held[i]) + __shfl_xor_sync(~0u, given, half);
      }
  }
  return held[0];
}

// Every thread gets the N sums, which hold until the next call for as many.
template <int N>
__device__ inline const double* block_sums(const double (&values)[N]) {
  __shared__ double parts[THREADS / 32][(N + 31) / 32 * 32], sums[N];
#pragma unroll
  for (int first = 0; first < N; first += 32)
    parts[threadIdx.x / 32][first + threadIdx.x % 32] = warp_sums(values, first);
  __syncthreads();
  if (threadIdx.x < N) {
    double sum = 0;
    for (int warp = 0; warp < THREADS / 32; warp++) sum += parts[warp][threadIdx.x];
    sums[threadIdx.x] = sum;
  }
  __syncthreads();
  return sums;
}
