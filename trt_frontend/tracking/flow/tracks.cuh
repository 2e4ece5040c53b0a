// Tracks and lenses for kernels: the twin of table.py, lens.py and transfer.py.
#pragma once
#include "geometry/algebra.cuh"
#include "tracking/flow/records.cuh"

struct Fan {  // the bearings of a pixel, of the next to its right, and of the next below
  Vector centre, right, below;
};

struct __align__(16) Track {  // TRACK in table.py
  long long id, label;
  const Pyramid *image, *anchor;
  Fan fan;
  float anchor_point[2];
  int anchor_age;
  float warp[4], likeness, spread[3], step[2];
  int age, is_described;
  float keypoint[2], score, angle, size;
  int octave, view;

  __device__ float2 pixel() const { return make_float2(keypoint[0], keypoint[1]); }
  __device__ void anchor_here() {
    anchor = image, anchor_age = 0, anchor_point[0] = keypoint[0], anchor_point[1] = keypoint[1];
    warp[0] = warp[3] = 1, warp[1] = warp[2] = 0;
  }
};
static_assert(sizeof(Track) == 192, "see table.py");

struct Lens {
  static constexpr int TABLE = 4 + 4 * LENS_NODES * LENS_NODES;
  const float* values;

  struct Sample {
    Vector value, by_u, by_v;
  };

  // Lagrange's four cubics, and their slopes.
  __device__ static void cubics(double t, double (&weights)[4], double (&slopes)[4]) {
    const double terms[4][4] = {{-1. / 6, .5, -1. / 3, 0},
                                {.5, -1, -.5, 1},
                                {-.5, .5, 1, 0},
                                {1. / 6, 0, -1. / 6, 0}};
#pragma unroll
    for (int i = 0; i < 4; i++) {
      weights[i] = fma(fma(fma(terms[i][0], t, terms[i][1]), t, terms[i][2]), t, terms[i][3]);
      slopes[i] = fma(fma(3 * terms[i][0], t, 2 * terms[i][1]), t, terms[i][2]);
    }
  }

  // Any place is safe: one outside the table reads its first cell, and gives NaN.
  __device__ static Sample interpolated(const float* table, double u, double v) {
    const double x = (u - table[0]) * table[2] - 1, y = (v - table[1]) * table[3] - 1;
    const bool is_inside = x >= 0 && x < LENS_NODES - 3 && y >= 0 && y < LENS_NODES - 3;
    const int left = is_inside ? int(x) : 0, top = is_inside ? int(y) : 0;
    const float4* nodes = (const float4*)table + 1 + top * LENS_NODES + left;
    const double one = is_inside ? 1. + nodes->w : NOT_A_NUMBER;
    double across[4], by_x[4], down[4], by_y[4];
    cubics(x - left, across, by_x), cubics(y - top, down, by_y);
    Sample sum = {};
#pragma unroll
    for (int i = 0; i < 4; i++) {
      Vector row = {}, slope = {};
#pragma unroll
      for (int j = 0; j < 4; j++) {
        const float4 node = nodes[i * LENS_NODES + j];
        row = plus(row, across[j], {node.x, node.y, node.z});
        slope = plus(slope, by_x[j], {node.x, node.y, node.z});
      }
      sum = {plus(sum.value, down[i], row), plus(sum.by_u, down[i], slope),
             plus(sum.by_v, by_y[i], row)};
    }
    return {one * sum.value, one * table[2] * sum.by_u, one * table[3] * sum.by_v};
  }

  __device__ static Vector stereographic(Vector point) {
    return 1 / (sqrt(dot(point, point)) + point.z) * Vector{point.x, point.y, 0};
  }

  __device__ Fan fan(float2 pixel) const {
    const auto [value, across, down] = interpolated(values, pixel.x, pixel.y);
    const Vector bearing = rsqrt(dot(value, value)) * value;
    return {bearing, plus(bearing, 1, across), plus(bearing, 1, down)};
  }

  __device__ float2 project(Vector point) const {
    const Vector place = stereographic(point);
    const Vector pixel = interpolated(values + TABLE, place.x, place.y).value;
    return make_float2(pixel.x, pixel.y);
  }

  // Returns the pixel, and the warp that takes offsets there back to the fan's image.
  __device__ float2 moved_patch(const Fan& fan, double inverse_range, const Pose& motion,
                                float4& warp) const {
    const auto place = [&](Vector bearing) {
      return stereographic(plus(motion.out_of(bearing), inverse_range, motion.at));
    };
    const Vector centre = place(fan.centre);
    const Vector right = place(fan.right) - centre, below = place(fan.below) - centre;
    const auto [pixel, by_u, by_v] = interpolated(values + TABLE, centre.x, centre.y);
    const Vector a = plus(right.x * by_u, right.y, by_v), b = plus(below.x * by_u, below.y, by_v);
    const double scale = 1 / (a.x * b.y - b.x * a.y);
    warp = make_float4(b.y * scale, -b.x * scale, -a.y * scale, a.x * scale);
    return make_float2(pixel.x, pixel.y);
  }

  __device__ float2 size() const { return make_float2(values[2 * TABLE], values[2 * TABLE + 1]); }

  __device__ bool shows(float2 pixel) const {
    return pixel.x >= 0 && pixel.x < size().x && pixel.y >= 0 && pixel.y < size().y;
  }

  __device__ Vector from_centre(float2 pixel) const {
    return Vector{pixel.x, pixel.y, 0} - Vector{values[2 * TABLE + 2], values[2 * TABLE + 3], 0};
  }
};

__device__ inline Search aimed(const Track& track, double inverse_range, const Pose& motion,
                               Lens lens, const Pyramid* target, bool by_anchor) {
  Search s = {track.image, track.image, target};
  s.likely = lens.moved_patch(track.fan, inverse_range, motion, s.last_warp), s.rough = LOST;
  s.point = s.last_point = track.pixel(), s.warp = s.last_warp;
  if (by_anchor) {
    const float* a = track.warp;
    const float4 b = s.last_warp;
    s.source = track.anchor ? track.anchor : track.image;
    s.point = make_float2(track.anchor_point[0], track.anchor_point[1]);
    s.warp = make_float4(a[0] * b.x + a[1] * b.z, a[0] * b.y + a[1] * b.w, a[2] * b.x + a[3] * b.z,
                         a[2] * b.y + a[3] * b.w);
  }
  return s;
}

// As `following.moved`. A track that is lost gets a keypoint of NaN.
__device__ inline Track moved(Track track, const Search& search, Lens lens) {
  const auto [point, warp, correlation, spread] = search.found;
  track.image = search.target, track.age++, track.is_described = 0, track.likeness = correlation;
  track.step[0] = point.x - track.keypoint[0], track.step[1] = point.y - track.keypoint[1];
  track.keypoint[0] = point.x, track.keypoint[1] = point.y, track.fan = lens.fan(point);
  track.spread[0] = spread.x, track.spread[1] = spread.y, track.spread[2] = spread.z;
  for (int i = 0; i < 4; i++) track.warp[i] = warp[i];
  return track;
}
