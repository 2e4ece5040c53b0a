// Goodnight's sweep operator, which solves, inverts and eliminates at once.
#pragma once
#include "geometry/sums.cuh"

// The matrix stays in registers: the threads are 16 x 16, and each holds every 16th entry both
// ways.
template <int TILES>
__device__ __noinline__ bool sweep_tiles(double* matrix, int size, int pivots) {
  __shared__ double columns[2][16 * TILES];
  const int x = threadIdx.x % 16, y = threadIdx.x / 16;
  double own[TILES][TILES];
#pragma unroll
  for (int i = 0; i < TILES; i++)
#pragma unroll
    for (int j = 0; j < TILES; j++)
      own[i][j] = max(y + 16 * i, x + 16 * j) < size ? matrix[(y + 16 * i) * size + x + 16 * j] : 0;
  bool is_positive = true;
#pragma unroll
  for (int tile = 0; tile < TILES; tile++)
#pragma unroll 1
    for (int k = 0; k < min(16, pivots - 16 * tile); k++) {
      double* column = columns[k % 2];
#pragma unroll
      for (int i = 0; i < TILES; i++)
        if (x == k) column[y + 16 * i] = own[i][tile];
      __syncthreads();
      const double pivot = column[16 * tile + k], inverse = 1 / pivot;
      is_positive &= pivot > 0 && inverse > 0;
      double across[TILES];
#pragma unroll
      for (int j = 0; j < TILES; j++) across[j] = column[x + 16 * j] * inverse;
      if (x == k) across[tile] = -inverse;
#pragma unroll
      for (int i = 0; i < TILES; i++) {
        const bool is_row = i == tile && y == k;
        const double down = is_row ? -1 : column[y + 16 * i];
#pragma unroll
        for (int j = 0; j < TILES; j++)
          own[i][j] = fma(-down, across[j], is_row || (j == tile && x == k) ? 0 : own[i][j]);
      }
    }
#pragma unroll
  for (int i = 0; i < TILES; i++)
#pragma unroll
    for (int j = 0; j < TILES; j++)
      if (max(y + 16 * i, x + 16 * j) < size) matrix[(y + 16 * i) * size + x + 16 * j] = own[i][j];
  return is_positive;
}

// A symmetric [A B; B' C] becomes [-1/A, A\B; (A\B)', C - B' (A\B)], where A has the first `pivots`
// rows. False unless A is positive definite. The whole block calls it, for at most 160 rows.
__device__ inline bool sweep(double* matrix, int size, int pivots) {
  __syncthreads();
  const bool is_positive = size <= 80    ? sweep_tiles<5>(matrix, size, pivots)
                           : size <= 96  ? sweep_tiles<6>(matrix, size, pivots)
                           : size <= 128 ? sweep_tiles<8>(matrix, size, pivots)
                                         : sweep_tiles<10>(matrix, size, pivots);
  __syncthreads();
  return is_positive;
}
