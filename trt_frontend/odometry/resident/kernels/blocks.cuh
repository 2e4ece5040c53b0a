// What a block or a grid does together. All of a block's threads must call these functions.
#pragma once
#include "backend/cuda/image.cuh"

constexpr int WIDE = 1024;  // the threads of a kernel that works through a list in one block

#define FOR_EACH(n, count) \
  for (int n = blockIdx.x * blockDim.x + threadIdx.x; n < (count); n += gridDim.x * blockDim.x)
#define FOR_EACH_BY_WARP(n, count)                                       \
  for (int n = (blockIdx.x * blockDim.x + threadIdx.x) / 32; n < (count); \
       n += gridDim.x * blockDim.x / 32)
#define IN_BLOCK(n, count) for (int n = threadIdx.x; n < (count); n += blockDim.x)
#define IN_WARP(n, count) for (int n = threadIdx.x % 32; n < (count); n += 32)

__device__ inline bool leads_warp() { return threadIdx.x % 32 == 0; }
__device__ inline bool leads_grid() { return !(blockIdx.x || threadIdx.x); }

// Calls `put(n, place)` for each n that is chosen, with places in their order. Returns how many.
template <class Choose, class Put>
__device__ inline int compact(int count, Choose is_chosen, Put put) {
  __shared__ int counts[32];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  int total = 0;
  for (int n = threadIdx.x; n - int(threadIdx.x) < count; n += blockDim.x) {
    const u32 chosen = __ballot_sync(~0u, n < count && is_chosen(n));
    if (!lane) counts[warp] = __popc(chosen);
    __syncthreads();
    int place = total + __popc(chosen & (1u << lane) - 1);
    for (int w = 0; w < blockDim.x / 32; w++) place += w < warp ? counts[w] : 0, total += counts[w];
    if (chosen >> lane & 1) put(n, place);
    __syncthreads();
  }
  return total;
}

template <class Test>
__device__ inline int count_if(int count, Test holds) {
  int total = 0;
  for (int n = threadIdx.x; n - int(threadIdx.x) < count; n += blockDim.x)
    total += __syncthreads_count(n < count && holds(n));
  return total;
}

// The upper median of the values that are not NaN, found bit by bit; or 0. None may be negative.
template <class Value>
__device__ inline float median(int count, Value value) {
  const auto bits_of = [&](int n) { return n < count ? __float_as_uint(fabsf(value(n))) : ~0u; };
  const u32 first = bits_of(threadIdx.x), second = bits_of(threadIdx.x + blockDim.x);
  const auto count_below = [&](u32 bound) {
    int total = __syncthreads_count(first < bound);
    if (count > blockDim.x) total += __syncthreads_count(second < bound);
    const int rest = 2 * blockDim.x;
    return total + count_if(count - rest, [&](int n) { return bits_of(rest + n) < bound; });
  };
  const int total = count_below(0x7f800000);
  u32 found = 0;
  for (u32 bit = 1u << 30; total && bit; bit >>= 1)
    if (count_below(found | bit) <= total / 2) found |= bit;
  return __uint_as_float(found);
}

// A hash table from keys below 2^40 to the least row, below 2^24, that each was entered with.
struct Index {
  static constexpr u64 EMPTY = ~0ull;
  u64* entries;
  long long size;  // a power of two, and more than there are keys

  __device__ void clear() const {
    IN_BLOCK(n, size) entries[n] = EMPTY;
    __syncthreads();
  }
  __device__ void enter(u64 key, int row) const {
    for (u64 at = key * 37, entry = key << 24 | row;; at++) {
      const u64 old = atomicCAS(entries + (at & size - 1), EMPTY, entry);
      if (old == EMPTY) return;
      if (old >> 24 == key) return void(atomicMin(entries + (at & size - 1), entry));
    }
  }
  __device__ int row_of(u64 key) const {
    for (u64 at = key * 37;; at++) {
      const u64 entry = entries[at & size - 1];
      if (entry == EMPTY) return -1;
      if (entry >> 24 == key) return entry & 0xffffff;
    }
  }
};
