// Builds the pyramids that flow.cu searches: the twin of CpuFlow.pyramid, to the last bit.
#pragma once
#include "backend/cuda/image.cuh"

struct Level {
  int offset, width, height, padding;
};

struct Pyramid {  // PYRAMID in cuda_pyramids.py
  u8* pixels;
  Level levels[LEVELS + 1];  // the last is the grey image as it was
};

// Reads any position: those outside are reflected into the image.
struct Plane {
  const u8* pixels;
  int width, height;

  __device__ Plane(const u8* base, Level level)
      : pixels(base + level.offset), width(level.width), height(level.height) {}
  __device__ int at(int x, int y) const {
    return pixels[reflect(y, height) * width + reflect(x, width)];
  }
};

// cv::pyrDown. A thread writes one pixel of `smaller`.
extern "C" __global__ void halve(u8* pixels, Level larger, Level smaller) {
  int2 at = thread_pixel();
  if (at.x >= smaller.width || at.y >= smaller.height) return;
  Plane source(pixels, larger);
  const int weights[] = {1, 4, 6, 4, 1};
  int sum = 128;
#pragma unroll
  for (int i = 0; i < 25; i++)
    sum += weights[i / 5] * weights[i % 5] * source.at(2 * at.x + i % 5 - 2, 2 * at.y + i / 5 - 2);
  pixels[smaller.offset + at.y * smaller.width + at.x] = sum >> 8;
}

// A thread writes one pixel of level blockIdx.z, from its `measure` and the sum of those around it.
template <class Measure, class Result>
__device__ void filter(const u8* pixels, const Pyramid& target, Measure measure, Result result) {
  constexpr int WIDE = 32, HIGH = 8, REACH = MEAN_WINDOW / 2;
  __shared__ int tile[HIGH + 2 * REACH][WIDE + 2 * REACH], sums[HIGH + 2 * REACH][WIDE];
  Level level = target.levels[blockIdx.z];
  int left = blockIdx.x * WIDE, top = blockIdx.y * HIGH, x = threadIdx.x, y = threadIdx.y;
  if (left >= level.width || top >= level.height) return;
  Plane source(pixels, level);
  for (int row = y; row < HIGH + 2 * REACH; row += HIGH)
    for (int column = x; column < WIDE + 2 * REACH; column += WIDE)
      tile[row][column] = measure(source.at(left + column - REACH, top + row - REACH));
  __syncthreads();
  for (int row = y; row < HIGH + 2 * REACH; row += HIGH) {
    int sum = 0;
    for (int i = 0; i < MEAN_WINDOW; i++) sum += tile[row][x + i];
    sums[row][x] = sum;
  }
  __syncthreads();
  if (left + x >= level.width || top + y >= level.height) return;
  int sum = 0, at = level.offset + (top + y) * level.width + left + x;
  for (int i = 0; i < MEAN_WINDOW; i++) sum += sums[y + i][x];
  target.pixels[at] = min(max(result(pixels[at], sum) + 128, 0), 255);
}

constexpr int MEAN_AREA = MEAN_WINDOW * MEAN_WINDOW;

extern "C" __global__ void remove_mean(const u8* pixels, const Pyramid target) {
  auto centred = [](int value, int sum) { return value - (sum + MEAN_AREA / 2) / MEAN_AREA; };
  filter(pixels, target, [](int value) { return value; }, centred);
}

// Also completes the pyramid: with the grey image, and its description 256 bytes before its pixels.
extern "C" __global__ void even_contrast(const u8* pixels, const u8* grey, const Pyramid* made) {
  const Pyramid& target = *made;
  const Level plain = target.levels[LEVELS];
  const auto [x, y] = thread_pixel();
  if (blockIdx.z == 0 && x < plain.width && y < plain.height)
    target.pixels[plain.offset + y * plain.width + x] = grey[y * plain.width + x];
  if (blockIdx.z == 0 && x == 0 && y == 0) *(Pyramid*)(target.pixels - 256) = target;
  auto scaled = [](int value, int sum) {
    float spread = max(sum, LEAST_CONTRAST * MEAN_AREA);
    return __float2int_rn((value - 128) * (CONTRAST * MEAN_AREA) / spread);
  };
  filter(pixels, target, [](int value) { return abs(value - 128); }, scaled);
}
