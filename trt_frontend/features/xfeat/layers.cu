// The layers of XFeat that are too small for TensorRT, which spends a launch on each and pads their
// few channels to eight. They compute in float32. TRUNK names the element type of the engine's
// input and output, and backbone.py lays out the weights.
#include "backend/cuda/tensor.cuh"

template <int TERMS, int OUTPUTS>
struct alignas(16) Layer {
  float weights[TERMS][OUTPUTS], bias[OUTPUTS];
};

__device__ inline void add_scaled(float (&sums)[4], float factor, const float* aligned) {
  const float4 values = *(const float4*)aligned;
  sums[0] = fmaf(factor, values.x, sums[0]), sums[1] = fmaf(factor, values.y, sums[1]);
  sums[2] = fmaf(factor, values.z, sums[2]), sums[3] = fmaf(factor, values.w, sums[3]);
}

// A block's copy to shared memory, whose loads are in flight from its creation until `finish`.
template <int THREADS, class T>
struct Copy {
  static constexpr int COUNT = sizeof(T) / 16, SHARE = (COUNT + THREADS - 1) / THREADS;
  float4 held[SHARE];

  __device__ Copy(const T* from) {
#pragma unroll
    for (int i = 0; i < SHARE; ++i)
      held[i] = __ldg((const float4*)from + min(i * THREADS + (int)threadIdx.x, COUNT - 1));
  }
  __device__ void finish(T& to) const {
#pragma unroll
    for (int i = 0; i < SHARE; ++i)
      if (i * THREADS + threadIdx.x < COUNT) ((float4*)&to)[i * THREADS + threadIdx.x] = held[i];
    __syncthreads();
  }
};

constexpr int STEM_THREADS = 384, TILE = 8, STEM_CHANNELS = 24;

// These are a kernel argument, and so in constant memory, from which a multiplication reads for free.
struct EarlyWeights {
  Layer<9, 4> first;
  Layer<9 * 4, 8> second;
  Layer<9 * 8, 8> third;
};

// Arguments may take only 4 kB.
struct LateWeights {
  Layer<9 * 8, STEM_CHANNELS> fourth;
  Layer<1, STEM_CHANNELS> skip;
};

// A 3x3 convolution and its ReLU, from planes in shared memory to SIDE x SIDE pixels. A thread
// takes GROUP channels of a pixel, and calls `emit(channel, x, y, value)` for each.
template <int SIDE, int STRIDE, int GROUP, int TERMS, int OUTPUTS, class Emit>
__device__ inline void convolve(const float* planes, const Layer<TERMS, OUTPUTS>& layer,
                                Emit emit) {
  constexpr int SOURCE = (SIDE - 1) * STRIDE + 3, GROUPS = OUTPUTS / GROUP;
#pragma unroll 1
  for (int item = threadIdx.x; item < SIDE * SIDE * GROUPS; item += STEM_THREADS) {
    const int first = item % GROUPS * GROUP, x = item / GROUPS % SIDE, y = item / GROUPS / SIDE;
    const float* corner = planes + (y * SOURCE + x) * STRIDE;
    float sums[GROUP / 4][4] = {};
#pragma unroll
    for (int term = 0; term < TERMS; ++term) {
      const float value = corner[(term / 9 * SOURCE + term / 3 % 3) * SOURCE + term % 3];
#pragma unroll
      for (int i = 0; i < GROUP / 4; ++i)
        add_scaled(sums[i], value, &layer.weights[term][first + 4 * i]);
    }
#pragma unroll
    for (int i = 0; i < GROUP; ++i)
      emit(first + i, x, y, fmaxf(sums[i / 4][i % 4] + layer.bias[first + i], 0));
  }
  __syncthreads();
}

// Stores a tile of a map of `size`, from `corner` on, with the next layer's zeros outside the map.
template <int SIDE>
struct Planes {
  float* values;
  int2 corner, size;

  __device__ void operator()(int channel, int x, int y, float value) const {
    const bool inside = (unsigned)(corner.x + x) < size.x && (unsigned)(corner.y + y) < size.y;
    values[(channel * SIDE + y) * SIDE + x] = inside ? value : 0;
  }
};

// The first block and its skip connection. A block makes TILE x TILE pixels of `output`, whose
// sides are a quarter of the image's. Reads are tested against `size`, and writes against `layout`.
extern "C" __global__ void __launch_bounds__(STEM_THREADS, 3)
    stem(const float* image, int2 size, const __grid_constant__ EarlyWeights early,
         const LateWeights* stored, TRUNK* output, MapLayout layout) {
  constexpr int THIRD = 2 * TILE + 1, SECOND = THIRD + 2, FIRST = 2 * SECOND + 1, INPUT = FIRST + 2;
  constexpr int MARGIN = 6;
  __shared__ LateWeights late;
  __shared__ float odd[4 * FIRST * FIRST], even[8 * SECOND * SECOND], pooled[TILE * TILE];
  const int thread = threadIdx.x, left = blockIdx.x * TILE, top = blockIdx.y * TILE;
  Copy<STEM_THREADS, LateWeights> copy(stored);
#pragma unroll
  for (int round = 0; round <= INPUT * INPUT / STEM_THREADS; ++round) {
    const int i = round * STEM_THREADS + thread;
    const unsigned x = 4 * left - MARGIN + i % INPUT, y = 4 * top - MARGIN + i / INPUT;
    if (i < INPUT * INPUT) even[i] = x < size.x && y < size.y ? __ldg(image + y * size.x + x) : 0;
  }
  copy.finish(late);
  if (thread < TILE * TILE) {
    const float* corner = even + (MARGIN + thread / TILE * 4) * INPUT + MARGIN + thread % TILE * 4;
    float sum = 0;
    for (int i = 0; i < 16; ++i) sum += corner[i / 4 * INPUT + i % 4];
    pooled[thread] = sum / 16;
  }

  const int2 half = {size.x / 2, size.y / 2};
  convolve<FIRST, 1, 4>(even, early.first, Planes<FIRST>{odd, {4 * left - 5, 4 * top - 5}, size});
  convolve<SECOND, 2, 8>(odd, early.second,
                         Planes<SECOND>{even, {2 * left - 2, 2 * top - 2}, half});
  convolve<THIRD, 1, 8>(even, early.third, Planes<THIRD>{odd, {2 * left - 1, 2 * top - 1}, half});
  convolve<TILE, 2, 8>(odd, late.fourth, [&](int channel, int x, int y, float value) {
    const float skipped = pooled[y * TILE + x] * late.skip.weights[0][channel];
    even[(y * TILE + x) * STEM_CHANNELS + channel] = value + skipped + late.skip.bias[channel];
  });
  for (int i = thread; i < TILE * TILE * STEM_CHANNELS; i += STEM_THREADS) {
    const int x = left + i / STEM_CHANNELS % TILE, y = top + i / STEM_CHANNELS / TILE;
    if (x < layout.width && y < layout.height)
      store(output + layout.offset(i % STEM_CHANNELS, x, y), even[i]);
  }
}

// The heads work on each cell alone. A block takes CELLS of them, in reading order.
constexpr int HEAD_THREADS = 128, CELLS = 32, WIDTH = 64, CELL = 8;
constexpr int ROUNDS = WIDTH * CELLS / HEAD_THREADS;

typedef Layer<WIDTH, WIDTH> Square;
typedef float Features[WIDTH][CELLS + 4];  // the spare four spread a cell's channels over banks

// 1x1 convolutions, and one more with a single output.
template <int DEPTH>
struct Head {
  Square layers[DEPTH];
  float single[WIDTH], single_bias;
};

// A thread makes four channels of four cells.
__device__ inline void project(const Features& from, const Square& layer, bool relu, Features& to) {
  const int cell = threadIdx.x % (CELLS / 4) * 4, channel = threadIdx.x / (CELLS / 4) * 4;
  float sums[4][4] = {};
#pragma unroll 8
  for (int term = 0; term < WIDTH; ++term) {
    const float4 weights = *(const float4*)&layer.weights[term][channel];
    add_scaled(sums[0], weights.x, &from[term][cell]);
    add_scaled(sums[1], weights.y, &from[term][cell]);
    add_scaled(sums[2], weights.z, &from[term][cell]);
    add_scaled(sums[3], weights.w, &from[term][cell]);
  }
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const float sum = sums[i / 4][i % 4] + layer.bias[channel + i / 4];
    to[channel + i / 4][cell + i % 4] = relu ? fmaxf(sum, 0) : sum;
  }
  __syncthreads();
}

// Layer PLAIN has no ReLU, and its results go to `write(channel, cell, value)`. The single output
// reads the third layer's, and goes to `write_single(cell, value)`. These, like
// `read(channel, cell)`, are called only for cells below `cells`.
template <int PLAIN, int DEPTH, class Read, class Write, class WriteSingle>
__device__ inline void run_head(const Head<DEPTH>* head, int cells, Read read, Write write,
                                WriteSingle write_single) {
  __shared__ __align__(16) Features features[2];
  __shared__ Square layer;
  __shared__ float single[WIDTH + 1];
  const int thread = threadIdx.x, channel = thread % WIDTH, first = blockIdx.x * CELLS;
  const auto own = [&](int round) { return (round * HEAD_THREADS + thread) / WIDTH; };
  Copy<HEAD_THREADS, Square> next(head->layers);
  float values[ROUNDS];
#pragma unroll
  for (int i = 0; i < ROUNDS; ++i) values[i] = read(channel, min(first + own(i), cells - 1));
  if (thread <= WIDTH) single[thread] = thread < WIDTH ? head->single[thread] : head->single_bias;
#pragma unroll
  for (int i = 0; i < ROUNDS; ++i) features[0][channel][own(i)] = values[i];

#pragma unroll 1
  for (int index = 0; index < DEPTH; ++index) {
    next.finish(layer);
    next = {head->layers + min(index + 1, DEPTH - 1)};
    Features& results = features[1 - index % 2];
    project(features[index % 2], layer, index != PLAIN, results);
    if (index == PLAIN)
#pragma unroll
      for (int i = 0; i < ROUNDS; ++i)
        if (first + own(i) < cells) write(channel, first + own(i), results[channel][own(i)]);
  }
  if (thread >= CELLS || first + thread >= cells) return;
  float sum = single[WIDTH];
#pragma unroll 16
  for (int i = 0; i < WIDTH; ++i) sum = fmaf(features[1][i][thread], single[i], sum);
  write_single(first + thread, sum);
}

// From the image, whose sides are whole cells, to 65 logits a cell, channels last.
extern "C" __global__ void __launch_bounds__(HEAD_THREADS)
    keypoint_head(const float* image, int2 size, const Head<4>* head, float* logits) {
  const unsigned columns = size.x / CELL;
  const auto write = [&](int channel, int cell, float value) {
    logits[(size_t)cell * (WIDTH + 1) + channel] = value;
  };
  const auto read = [&](int channel, int cell) {
    const int y = cell / columns * CELL + channel / CELL;
    return image[y * size.x + cell % columns * CELL + channel % CELL];
  };
  run_head<3>(head, columns * (size.y / CELL), read, write,
              [&](int cell, float value) { write(WIDTH, cell, value); });
}

// From the trunk's map, whose rows follow each other with no gap, to a descriptor and a
// reliability for each cell, channels last.
extern "C" __global__ void __launch_bounds__(HEAD_THREADS)
    descriptor_head(const TRUNK* fused, MapLayout layout, const Head<3>* head, float* descriptors,
                    float* reliability) {
  run_head<0>(
      head, layout.width * layout.height,
      [&](int channel, int cell) { return load(fused + layout.offset(channel, cell, 0)); },
      [&](int channel, int cell, float value) { descriptors[cell * WIDTH + channel] = value; },
      [&](int cell, float value) { reliability[cell] = 1 / (1 + expf(-value)); });
}
