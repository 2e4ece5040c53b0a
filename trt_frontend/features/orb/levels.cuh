// What ORB's kernels share. The structs are packed in cuda.py.
#pragma once
#include "features/selection.cuh"

constexpr int BORDER = 19, TILE = 32, THREADS = 256;

struct Settings {
  int fast_threshold, lowest_threshold;
};

// Fields named first_* index buffers that all levels share.
struct Level {
  int width, height, quota, keypoint_size, grid_columns, grid_rows, tile_columns;
  int first_pixel, first_tile, first_candidate, first_cell;
  float scale;

  __device__ int inner_width() const { return width - 2 * BORDER; }
  __device__ int inner_height() const { return height - 2 * BORDER; }
  __device__ int cell_of(u32 x, u32 y) const {
    return first_cell + y * grid_rows / inner_height() * grid_columns +
           x * grid_columns / inner_width();
  }
};

struct Levels {
  int count;
  Level at[MAX_LEVELS];
};

// A level's rows of the result, and how many keys compete for them in `chosen`.
struct __align__(16) Share {
  int first_row, rows, keys, first_key;
};

// Each frame leaves all but `shares` zeroed for the next.
struct Tally {
  int candidates[MAX_LEVELS];
  int surplus[MAX_LEVELS];  // candidates beyond those that there would be with no mask
  Share shares[MAX_LEVELS];
  u64 cell_best[1];  // for each grid cell of each level: a strength, above its place in the list
};

struct Results {
  int* count;
  float2* keypoints;
  float *scores, *angles, *sizes;
  int* octaves;
  u32* descriptors;
};
typedef FrameInputs<Results, Settings> Inputs;

// A corner's strength is its score above its scrambled position, and is never 0. Its key puts its
// tier (see corners.py) above that, in the top bits, where selection looks first.
constexpr int SPARE_TIER = 0, GRID_TIER = 6;
__device__ inline u64 make_key(int tier, u64 strength) { return (u64)tier << 61 | strength << 21; }
__device__ inline u64 strength_of(u64 key) { return key << 3 >> 24; }
