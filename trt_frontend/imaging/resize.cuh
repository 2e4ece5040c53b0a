// Bilinear resizing in fixed point, bit for bit as in resize.py.
#pragma once

// One row of resize_taps: two source indices, clamped to [0, source), and their weights.
__device__ inline int4 resize_tap(int index, int source, int target) {
  const float position = (index + 0.5) * (1 / ((double)target / source)) - 0.5;
  const int first = floorf(position);
  const float fraction = position - first;
  return make_int4(min(max(first, 0), source - 1), min(max(first + 1, 0), source - 1),
                   __float2int_rn((1 - fraction) * 2048), __float2int_rn(fraction * 2048));
}

// `pixel(x, y)` is called only at the taps' indices.
template <class Pixel>
__device__ inline int blend(int4 column, int4 row, Pixel pixel) {
  const auto weighted_row = [&](int y, int weight) {
    return ((pixel(column.x, y) * column.z + pixel(column.y, y) * column.w) >> 4) * weight >> 16;
  };
  return (weighted_row(row.x, row.z) + weighted_row(row.y, row.w) + 2) >> 2;
}
