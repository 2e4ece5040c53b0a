// The residuals of window/bundle.py and their slopes, for the pose's fit and for the adjustment.
#pragma once
#include "geometry/algebra.cuh"

// A landmark in a body's frame: the point times its rho, and that's slopes by its parameters.
struct Geometry {
  Vector point, across, down, way;
  double rho;

  __device__ Geometry(const Pose& frame, Vector parameters, const Pose& body) {
    const Pose own = between(body, frame);
    across = own.x, down = own.y, way = own.at, rho = parameters.z;
    point = plus(plus(plus(own.z, parameters.x, across), parameters.y, down), rho, way);
  }
};

// A measurement in the body's frame. The third of the `offsets` is the depth's.
struct Sight {
  Vector w[2], lens[2], bearing, place;
  double offsets[3], depth, depth_weight;
};

__device__ inline Sight sight_of(const double* row, const Pose& mount, const double* corrections) {
  Sight sight;
#pragma unroll
  for (int r = 0; r < 2; r++) {
    sight.w[r] = mount.out_of(vector_at(row + 3 * r));
    sight.lens[r] = {row[9 + r], row[WEIGHTS + r], row[WEIGHTS + r + 1]};
    sight.offsets[r] = dot(sight.lens[r], vector_at(corrections + 6));
  }
  sight.bearing = mount.out_of(vector_at(row + 6)), sight.place = mount.at;
  const bool has_depth = isfinite(row[INVERSE_RANGE]);
  sight.depth_weight = has_depth ? row[INVERSE_RANGE + 1] : 0;
  sight.depth = has_depth ? row[INVERSE_RANGE] * sight.depth_weight : 0;
  sight.offsets[2] = sight.depth * (corrections[9] - 1);
  return sight;
}

// One residual with its slopes, all times the root of its weight.
struct Line {
  Vector by_point, by_step, by_turn, by_lens;
  double by_depth, residual;

  __device__ double by_pose(int i) const { return i < 3 ? by_step[i] : by_turn[i - 3]; }
  __device__ double by_calibration(int j, const Pose& mount) const {
    if (j >= 6) return j < 9 ? by_lens[j - 6] : by_depth;
    return mount.into(j < 3 ? by_step : plus(by_turn, 1, cross(by_step, mount.at)))[j % 3];
  }
};

struct Errors {  // in pixels
  double image, depth;
};

// Calls `take(r, line)` for each residual, weighed by Cauchy's function of that scale.
template <class Take>
__device__ inline Errors for_each_line(const Sight& sight, const Geometry& own, double scale_px,
                                       double noise_px, Take take) {
  const Vector q = plus(own.point, -own.rho, sight.place), by_rho = own.way - sight.place;
  const double inverse = rsqrt(dot(q, q, 1e-300)), ratio = noise_px / scale_px;
  const bool is_ahead = dot(q, sight.bearing) > 0;
  const auto root_of_weight = [&](double squared) {
    return is_ahead ? rsqrt(fma(squared, ratio * ratio, noise_px * noise_px)) : 0;
  };
  const auto line = [&](Vector w, double value, double direct, double root) {
    const Vector g = root * inverse * plus(w, -value * inverse, q);
    const Vector by_point = {dot(g, own.across), dot(g, own.down),
                             dot(g, by_rho, root * direct * inverse)};
    return Line{by_point, -own.rho * g, cross(g, own.point)};
  };
  const double values[] = {dot(sight.w[0], q) * inverse, dot(sight.w[1], q) * inverse};
  const double residuals[] = {values[0] + sight.offsets[0], values[1] + sight.offsets[1]};
  const double squared = residuals[0] * residuals[0] + residuals[1] * residuals[1];
  double root = root_of_weight(squared);
#pragma unroll
  for (int r = 0; r < 2; r++) {
    Line found = line(sight.w[r], values[r], 0, root);
    found.by_lens = root * sight.lens[r], found.residual = root * residuals[r];
    take(r, found);
  }
  Errors errors = {is_ahead ? sqrt(squared) : BEHIND_PX, 0};
  if (sight.depth_weight) {
    const double value = sight.depth_weight * own.rho * inverse;
    const double residual = value + sight.offsets[2];
    Line found = line({}, value, sight.depth_weight, root = root_of_weight(residual * residual));
    found.by_depth = root * sight.depth, found.residual = root * residual;
    take(2, found);
    errors.depth = is_ahead ? fabs(residual) : 0;
  }
  return errors;
}

struct Symmetric {  // the lower triangle of a 3 x 3 matrix
  double xx, xy, yy, xz, yz, zz;

  __device__ Vector operator*(Vector v) const {
    return {dot({xx, xy, xz}, v), dot({xy, yy, yz}, v), dot({xz, yz, zz}, v)};
  }
  __device__ void add_square(Vector v) {
    xx = fma(v.x, v.x, xx), xy = fma(v.x, v.y, xy), yy = fma(v.y, v.y, yy);
    xz = fma(v.x, v.z, xz), yz = fma(v.y, v.z, yz), zz = fma(v.z, v.z, zz);
  }
};

// The inverse of the Cholesky factor of a landmark's information, which includes its prior.
struct Whitener {
  double a, b, c, d, e, f;

  // Rounding takes a pivot below the prior's if a landmark is all but inside a camera.
  __device__ static Whitener of(const Symmetric& m) {
    const double a = rsqrt(m.xx), ba = m.xy * a, ca = m.xz * a;
    const double b = rsqrt(fmax(m.yy - ba * ba, UNKNOWN_ANGLE)), cb = (m.yz - ca * ba) * b;
    const double c = rsqrt(fmax(m.zz - ca * ca - cb * cb, UNKNOWN_RANGE)), below = -a * ba * b;
    return {a, below, b, -(ca * a + cb * below) * c, -cb * b * c, c};
  }
  __device__ Vector operator*(Vector v) const {
    return {a * v.x, fma(b, v.x, c * v.y), dot({d, e, f}, v)};
  }
  // The landmark's step, for a whitened gradient.
  __device__ Vector step_for(Vector v) const {
    return {-dot({a, b, d}, v), -fma(c, v.y, e * v.z), -f * v.z};
  }
};

// Structs of doubles, each member in a row of its own, so that a warp's accesses lie together.
template <class T>
struct Rows {
  static constexpr int SIZE = sizeof(T) / sizeof(double);
  double* values;

  __device__ T load(long long count, int at) const {
    T item;
#pragma unroll
    for (int i = 0; i < SIZE; i++) ((double*)&item)[i] = values[i * count + at];
    return item;
  }
  __device__ void store(long long count, int at, const T& item) const {
#pragma unroll
    for (int i = 0; i < SIZE; i++) values[i * count + at] = ((const double*)&item)[i];
  }
  // For several of them to an item.
  __device__ Rows part(long long count, int n) const { return {values + n * SIZE * count}; }
};
