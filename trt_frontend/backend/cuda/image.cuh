// An image of bytes anywhere in GPU memory; see IMAGE_VIEW in frames.py.
#pragma once

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;

struct ImageView {
  const u8* data;  // null when there is no image
  long long row_stride, pixel_stride, channel_stride;
  int channels, padding;

  __device__ int at(int x, int y, int channel = 0) const {
    return data[y * row_stride + x * pixel_stride + channel * channel_stride];
  }
};

// The thread's pixel, in a grid made by pixel_grid in kernels.py.
__device__ inline int2 thread_pixel() {
  return make_int2(blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y);
}

// The grid copies `count` items, with several of each thread's loads in flight.
__device__ inline void copy_across_bus(uint4* to, const uint4* from, int count) {
  const int threads = gridDim.x * blockDim.x;
  for (int first = blockIdx.x * blockDim.x + threadIdx.x; first < count; first += 4 * threads) {
    uint4 items[4];
#pragma unroll
    for (int k = 0; k < 4; k++)
      if (first + k * threads < count) items[k] = from[first + k * threads];
#pragma unroll
    for (int k = 0; k < 4; k++)
      if (first + k * threads < count) to[first + k * threads] = items[k];
  }
}

// Four bytes from any address. It reads the aligned eight that begin at or just before it.
__device__ inline u32 load_word(const u8* bytes) {
  const u32* aligned = (const u32*)((size_t)bytes & ~(size_t)3);
  return __funnelshift_r(__ldg(aligned), __ldg(aligned + 1), 8 * (u32)(size_t)bytes);
}

// OpenCV's BORDER_REFLECT_101, for any index: the result lies in [0, size).
__device__ inline int reflect(int index, int size) {
  if (size == 1) return 0;
  while (index < 0 || index >= size) index = index < 0 ? -index : 2 * size - 2 - index;
  return index;
}
