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

constexpr int MEAN_AREA = MEAN_WINDOW * MEAN_WINDOW, MARGIN = MEAN_WINDOW - 1, RUN = 8;

template <int SIDE, class At, class Put>
__device__ inline void slide(int first, At at, Put put) {
  int sum = 0;
#pragma unroll
  for (int i = 0; i < MARGIN; i++) sum += at(first + i);
#pragma unroll
  for (int i = first; i < first + RUN; i++)
    if (i < SIDE) put(i, sum += at(i + MARGIN)), sum -= at(i);
}

// The block gives `take(x, y, sum)` the sum over the window from each place of a square of SIDE.
// A thread slides along a run of places, first across and then down.
template <int SIDE, class Value, class Take>
__device__ void sum_windows(Value value, Take take) {
  constexpr int RUNS = (SIDE + RUN - 1) / RUN, ROWS = SIDE + MARGIN;
  __shared__ int across[ROWS][SIDE + 1];
  __syncthreads();
  for (int n = threadIdx.x, y = n % ROWS; n < ROWS * RUNS; n += blockDim.x, y = n % ROWS)
    slide<SIDE>(n / ROWS * RUN, [&](int x) { return value(x, y); },
          [&](int x, int sum) { across[y][x] = sum; });
  __syncthreads();
  for (int n = threadIdx.x, x = n % SIDE; n < SIDE * RUNS; n += blockDim.x, x = n % SIDE)
    slide<SIDE>(n / SIDE * RUN, [&](int y) { return across[y][x]; },
          [&](int y, int sum) { take(x, y, sum); });
}

// A block evens out one tile of level blockIdx.z. This also completes the pyramid: with the grey
// image, and with its description 256 bytes before its pixels.
extern "C" __global__ void __launch_bounds__(CONTRAST_THREADS)
    even_contrast(const u8* __restrict__ pixels, const Pyramid* __restrict__ made) {
  constexpr int TILE = CONTRAST_TILE, INNER = TILE + MARGIN, OUTER = INNER + MARGIN;
  __shared__ int grey[OUTER][OUTER + 1], centred[INNER][INNER + 1];
  const Level level = made->levels[blockIdx.z];
  const int left = blockIdx.x * TILE, top = blockIdx.y * TILE;
  if (left >= level.width || top >= level.height) return;
  u8 *target = made->pixels + level.offset, *plain = made->pixels + made->levels[LEVELS].offset;
  if (!(left || top || blockIdx.z || threadIdx.x)) *(Pyramid*)(made->pixels - 256) = *made;
  const Plane source(pixels, level);
#pragma unroll
  for (int first = 0; first < OUTER * OUTER; first += CONTRAST_THREADS)
    if (const int n = first + threadIdx.x; n < OUTER * OUTER)
      grey[n / OUTER][n % OUTER] = source.at(left + n % OUTER - MARGIN, top + n / OUTER - MARGIN);
  sum_windows<INNER>([&](int x, int y) { return grey[y][x]; },
                     [&](int x, int y, int sum) {
                       const int mean = (sum + MEAN_AREA / 2) / MEAN_AREA;
                       centred[y][x] =
                           min(max(grey[y + MARGIN / 2][x + MARGIN / 2] - mean, -128), 127);
                     });
  sum_windows<TILE>([&](int x, int y) { return abs(centred[y][x]); },
                    [&](int x, int y, int sum) {
                      if (left + x >= level.width || top + y >= level.height) return;
                      const float spread = max(sum, LEAST_CONTRAST * MEAN_AREA);
                      const int value =
                          centred[y + MARGIN / 2][x + MARGIN / 2] * (CONTRAST * MEAN_AREA);
                      const int at = (top + y) * level.width + left + x;
                      target[at] = min(max(__float2int_rn(value / spread) + 128, 0), 255);
                      if (!blockIdx.z) plain[at] = grey[y + MARGIN][x + MARGIN];
                    });
}
