// SuperPoint before and after the network, as in cpu.py.
// INPUT, SCORES, DENSE and OUTPUT name the element types of the tensors and of the result.
#include "features/learned.cuh"
#include "features/selection.cuh"

constexpr int CELL = 8, THREADS = 256;

struct Settings {
  float threshold, masked_threshold;
  int radius, border, subpixel;
};

// The image, and its `content` size inside the network's input. The heat map has the same origin.
struct Geometry {
  int image_width, image_height, content_width, content_height, heat_width, heat_height;
  float scale_x, scale_y;  // image pixels per network pixel
};

struct Tally {
  int candidates, surplus;  // the latter beyond those that there would be with no mask
  int chosen, rows;
};

typedef FrameInputs<Results, Settings> Inputs;

// One thread writes one pixel of the network's input: the mean of the image area that it covers,
// which is one pixel unless the image shrinks. The area is clamped to the image.
extern "C" __global__ void prepare(const u8* grey, Geometry geometry, INPUT* input,
                                   MapLayout layout, float white) {
  const auto [x, y] = thread_pixel();
  if (x >= layout.width || y >= layout.height) return;
  const float left = min(x, geometry.content_width - 1) * geometry.scale_x;
  const float top = min(y, geometry.content_height - 1) * geometry.scale_y;
  const float right = fminf(left + geometry.scale_x, geometry.image_width);
  const float bottom = fminf(top + geometry.scale_y, geometry.image_height);
  float sum = 0;
  for (int row = top; row < bottom; ++row)
    for (int column = left; column < right; ++column)
      sum += grey[row * geometry.image_width + column] *
             (fminf(column + 1, right) - fmaxf(column, left)) *
             (fminf(row + 1, bottom) - fmaxf(row, top));
  const float value = sum / ((right - left) * (bottom - top)) / white;
  for (int channel = 0; channel < layout.channels; ++channel)
    store(input + layout.offset(channel, x, y), value);
}

// Whichever kernel makes the heat map also starts suppression afresh.
struct Heat {
  float* scores;
  u8* decided_in;
  Tally* tally;

  __device__ void write(const Geometry& geometry, int x, int y, float score) const {
    if (x >= geometry.heat_width || y >= geometry.heat_height) return;
    scores[y * geometry.heat_width + x] = score;
    decided_in[y * geometry.heat_width + x] = 0;
    if (x == 0 && y == 0) tally->candidates = tally->surplus = 0;
  }
};

// One thread copies one pixel of a network's own heat map, which is at least as large as ours.
extern "C" __global__ void copy_heat(const SCORES* scores, MapLayout layout, Geometry geometry,
                                     Heat heat) {
  const auto [x, y] = thread_pixel();
  if (x < geometry.heat_width && y < geometry.heat_height)
    heat.write(geometry, x, y, load(scores + layout.offset(0, x, y)));
}

// A block of 32x8 threads unfolds eight cells of row blockIdx.y, and one warp one cell, two pixels
// to a lane. Cells are tested against the map's width, and writes against the heat map's size.
extern "C" __global__ void unfold_heat(const SCORES* scores, MapLayout layout, Geometry geometry,
                                       Heat heat) {
  const int lane = threadIdx.x, cell_x = blockIdx.x * blockDim.y + threadIdx.y;
  if (cell_x >= layout.width) return;
  const auto channel = [&](int index) {
    return load(scores + layout.offset(index, cell_x, blockIdx.y));
  };
  float upper = channel(lane), lower = channel(32 + lane);

  if (layout.channels > CELL * CELL) {
    const float no_point = channel(CELL * CELL), total = warp_sum(upper + lower) + no_point;
    const bool is_probability = __all_sync(ALL_LANES, fminf(fminf(upper, lower), no_point) >= 0) &&
                                fabsf(total - 1) < 0.01f;
    float highest = fmaxf(fmaxf(upper, lower), no_point);
    for (int lanes = 16; lanes; lanes /= 2)
      highest = fmaxf(highest, __shfl_xor_sync(ALL_LANES, highest, lanes));
    if (!is_probability) {
      upper = expf(upper - highest), lower = expf(lower - highest);
      const float sum = warp_sum(upper + lower) + expf(no_point - highest);
      upper /= sum, lower /= sum;
    }
  }
  const int x = cell_x * CELL + lane % CELL, y = blockIdx.y * CELL + lane / CELL;
  heat.write(geometry, x, y, upper);
  heat.write(geometry, x, y + CELL / 2, lower);
}

// Scores are positive, so their bits sort as they do, and their sign bit can be dropped.
__device__ inline u64 make_key(float score, int x, int y) {
  return ((u64)__float_as_uint(score) << 32 | scramble(x, y)) << 1;
}

__device__ inline float score_of(u64 key) { return __uint_as_float(key >> 33); }

// The keypoint's position in network pixels. Neighbours are read only where both exist.
__device__ inline float2 refine(const float* heat, const Geometry& geometry, int x, int y,
                                bool subpixel) {
  const float* centre = heat + y * geometry.heat_width + x;
  const auto peak_offset = [&](int step, bool inside) {
    if (!subpixel || !inside) return 0.f;
    const float curvature = (*centre - centre[-step]) + (*centre - centre[step]);
    if (!(curvature > 0)) return 0.f;
    return fminf(fmaxf((centre[step] - centre[-step]) / (2 * curvature), -0.5f), 0.5f);
  };
  return make_float2(x + peak_offset(1, x > 0 && x < geometry.heat_width - 1),
                     y + peak_offset(geometry.heat_width, y > 0 && y < geometry.heat_height - 1));
}

__device__ inline float2 in_image(float2 point, const Geometry& geometry) {
  return make_float2(point.x * geometry.scale_x + (geometry.scale_x - 1) / 2,
                     point.y * geometry.scale_y + (geometry.scale_y - 1) / 2);
}

// One round (from 1) of suppression; one thread owns one pixel. A pixel that beats every undecided
// one in its window is kept, and marks the window in `decided_in` with this round. Marks of the
// current round read as undecided, so it does not matter whether they have landed yet. Windows are
// clamped to the heat map. A pixel is kept once at most, and `candidates` has a place for each.
extern "C" __global__ void suppress(const Inputs* inputs, Geometry geometry, const float* heat,
                                    u8* decided_in, int round, Tally* tally, u64* candidates) {
  const auto [x, y] = thread_pixel();
  const int width = geometry.heat_width, height = geometry.heat_height, lane = threadIdx.x;
  const Settings settings = inputs->settings;
  const float threshold = inputs->mask.data ? settings.masked_threshold : settings.threshold;
  const auto key_at = [&](int column, int row) -> u64 {
    const float score = heat[row * width + column];
    const int decided = decided_in[row * width + column];
    const bool competes = score > threshold && (decided == 0 || decided == round);
    return competes ? make_key(score, column, row) : 0;
  };

  const u64 key = x < width && y < height ? key_at(x, y) : 0;
  bool contends = key;
  if (key && settings.radius > 0) {
    u64 nearest = 0;
    for (int i = 0; i < 9; ++i)
      nearest = max(nearest, key_at(min(max(x + i % 3 - 1, 0), width - 1),
                                    min(max(y + i / 3 - 1, 0), height - 1)));
    contends = nearest == key;
  }

  // Few pixels get this far, so the warp (one row of the block) searches their windows together.
  bool kept = false;
  for (u32 waiting = __ballot_sync(ALL_LANES, contends); waiting; waiting &= waiting - 1) {
    const int owner = __ffs(waiting) - 1, centre = x - lane + owner;
    const u64 contender = __shfl_sync(ALL_LANES, key, owner);
    const int left = max(centre - settings.radius, 0), top = max(y - settings.radius, 0);
    const int columns = min(centre + settings.radius, width - 1) - left + 1;
    const int area = columns * (min(y + settings.radius, height - 1) - top + 1);
    bool beaten = false;
#pragma unroll 3
    for (int i = lane; i < area; i += 32)
      beaten |= key_at(left + i % columns, top + i / columns) > contender;
    if (__any_sync(ALL_LANES, beaten)) continue;
    for (int i = lane; i < area; i += 32) {
      u8& mark = decided_in[(top + i / columns) * width + left + i % columns];
      if (mark == 0) mark = round;
    }
    kept |= lane == owner;
  }

  if (!kept || min(min(x, width - 1 - x), min(y, height - 1 - y)) < settings.border) return;
  const float2 point = in_image(refine(heat, geometry, x, y, settings.subpixel), geometry);
  const bool is_wanted =
      unmasked(inputs->mask, point.x, point.y, geometry.image_width, geometry.image_height);
  if (is_wanted) candidates[atomicAdd(&tally->candidates, 1)] = key;
  if (const int surplus = is_wanted - (score_of(key) > settings.threshold))
    atomicAdd(&tally->surplus, surplus);
}

// One block writes at most `wanted` + SLACK keys to `chosen`, and the final count to `results`.
extern "C" __global__ void __launch_bounds__(SELECT_THREADS)
    select_keypoints(const Inputs* inputs, Tally* tally, const u64* candidates, int wanted,
                     u64* chosen) {
  wanted = min(wanted, tally->candidates - tally->surplus);
  const int written = gather_largest(candidates, tally->candidates, wanted, chosen);
  if (threadIdx.x == 0) {
    tally->chosen = written;
    *inputs->results.count = tally->rows = min(written, wanted);
  }
}

// The factor that gives a vector unit length, from each thread's share of its squared length.
__device__ inline float inverse_length(float squares) {
  return 1 / fmaxf(sqrtf(block_sum<THREADS>(squares)), 1e-12f);
}

// One block describes one chosen keypoint, and one thread every 256th channel. Cell positions are
// clamped to the map. The row is below `max_keypoints`, which `results` holds. `pca` is null, or
// the mean followed by the channels x dimensions basis.
extern "C" __global__ void __launch_bounds__(THREADS)
    describe(const Inputs* inputs, Geometry geometry, const float* heat, const Tally* tally,
             const u64* chosen, const DENSE* dense, MapLayout layout,
             float2 cells_per_pixel, const float* pca, int dimensions) {
  __shared__ float blended[CHANNELS];
  constexpr int SHARE = (CHANNELS + THREADS - 1) / THREADS;
  if (blockIdx.x >= tally->chosen) return;
  const Results& results = inputs->results;
  const u64 key = chosen[blockIdx.x];
  const int thread = threadIdx.x, row = count_larger<THREADS>(chosen, tally->chosen, key);
  if (row >= tally->rows) return;
  const int2 pixel = unscramble(key >> 1);
  const float2 point = refine(heat, geometry, pixel.x, pixel.y, inputs->settings.subpixel);
  if (thread == 0) {
    results.keypoints[row] = in_image(point, geometry);
    results.scores[row] = score_of(key);
  }

  constexpr float CELL_CENTRE = (CELL - 1) / 2.f;
  const float x = fminf(fmaxf((point.x - CELL_CENTRE) * cells_per_pixel.x, 0), layout.width - 1);
  const float y = fminf(fmaxf((point.y - CELL_CENTRE) * cells_per_pixel.y, 0), layout.height - 1);
  float corners[4][SHARE], values[SHARE] = {};
  for (int corner = 0; corner < 4; ++corner)
    for (int i = 0; i < SHARE; ++i) {
      const int channel = i * THREADS + thread;
      const int column = min((int)x + corner % 2, layout.width - 1);
      const int line = min((int)y + corner / 2, layout.height - 1);
      corners[corner][i] =
          channel < CHANNELS ? load(dense + layout.offset(channel, column, line)) : 0;
    }
  const auto normalise = [](float (&share)[SHARE]) {
    float squares = 0;
    for (float value : share) squares += value * value;
    const float factor = inverse_length(squares);
    for (float& value : share) value *= factor;
  };
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    const float weight =
        (1 - fabsf((int)x + corner % 2 - x)) * (1 - fabsf((int)y + corner / 2 - y));
    normalise(corners[corner]);
    for (int i = 0; i < SHARE; ++i) values[i] += weight * corners[corner][i];
  }
  normalise(values);

  if (pca) {
    for (int i = 0, channel = thread; i < SHARE && channel < CHANNELS; ++i, channel += THREADS)
      blended[channel] = values[i] - pca[channel];
    __syncthreads();
    for (int i = 0, output = thread; i < SHARE; ++i, output += THREADS) {
      values[i] = 0;
      if (output < dimensions)
        for (int channel = 0; channel < CHANNELS; ++channel)
          values[i] =
              fmaf(blended[channel], pca[CHANNELS + channel * dimensions + output], values[i]);
    }
    normalise(values);
  }
  for (int i = 0, output = thread; i < SHARE && output < dimensions; ++i, output += THREADS)
    store(results.descriptors + (size_t)row * dimensions + output, values[i]);
}
