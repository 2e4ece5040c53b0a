// Vectors, poses and small systems for kernels: the twin of vectors.py and algebra.py.
#pragma once

#define NOT_A_NUMBER __longlong_as_double(0x7ff8000000000000)

struct Vector {
  double x, y, z;

  __device__ double operator[](int i) const { return i == 0 ? x : i == 1 ? y : z; }
};

__device__ inline Vector vector_at(const double* values) {
  return {values[0], values[1], values[2]};
}
__device__ inline Vector operator*(double k, Vector a) { return {k * a.x, k * a.y, k * a.z}; }
__device__ inline Vector operator-(Vector a, Vector b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
__device__ inline Vector plus(Vector a, double k, Vector b) {
  return {fma(k, b.x, a.x), fma(k, b.y, a.y), fma(k, b.z, a.z)};
}
__device__ inline double dot(Vector a, Vector b, double sum = 0) {
  return fma(a.x, b.x, fma(a.y, b.y, fma(a.z, b.z, sum)));
}
__device__ inline Vector cross(Vector a, Vector b) {
  return {fma(a.y, b.z, -a.z * b.y), fma(a.z, b.x, -a.x * b.z), fma(a.x, b.y, -a.y * b.x)};
}

// The columns of a 3 x 4 matrix: its axes, and its position.
struct Pose {
  Vector x, y, z, at;

  __device__ Vector into(Vector v) const { return {dot(x, v), dot(y, v), dot(z, v)}; }
  __device__ Vector out_of(Vector v) const { return plus(plus(v.x * x, v.y, y), v.z, z); }
  __device__ Pose operator*(const Pose& b) const {
    return {out_of(b.x), out_of(b.y), out_of(b.z), plus(at, 1, out_of(b.at))};
  }
};

// From the rows of a matrix that has four columns.
__device__ inline Pose pose_at(const double* m) {
  return {{m[0], m[4], m[8]}, {m[1], m[5], m[9]}, {m[2], m[6], m[10]}, {m[3], m[7], m[11]}};
}

__device__ inline void put_pose(const Pose& pose, double* m) {
#pragma unroll
  for (int i = 0; i < 3; i++)
    m[4 * i] = pose.x[i], m[4 * i + 1] = pose.y[i], m[4 * i + 2] = pose.z[i],
          m[4 * i + 3] = pose.at[i];
  m[12] = m[13] = m[14] = 0, m[15] = 1;
}

__device__ inline Pose between(const Pose& a, const Pose& b) {
  return {a.into(b.x), a.into(b.y), a.into(b.z), a.into(b.at - a.at)};
}

// After a small step in its own frame: x, y, z and a rotation vector.
__device__ inline Pose moved(const Pose& pose, const double* step) {
  const auto [x, y, z] = vector_at(step + 3);
  const double squared = fmax(x * x + y * y + z * z, 1e-24), inverse = rsqrt(squared);
  double sine, cosine;
  sincos(squared * inverse / 2, &sine, &cosine);
  const double a = 2 * sine * cosine * inverse, b = 2 * sine * sine * inverse * inverse;
  return pose * Pose{{1 - b * (y * y + z * z), b * x * y + a * z, b * x * z - a * y},
                     {b * x * y - a * z, 1 - b * (x * x + z * z), b * y * z + a * x},
                     {b * x * z + a * y, b * y * z - a * x, 1 - b * (x * x + y * y)},
                     vector_at(step)};
}

// Cholesky's factor replaces the lower triangle, with its diagonal inverted. False unless positive
// definite.
template <class Real, int N>
__device__ inline bool factorise(Real (&matrix)[N][N]) {
  bool is_positive = true;
#pragma unroll
  for (int i = 0; i < N; i++)
#pragma unroll
    for (int j = 0; j <= i; j++) {
      Real rest = matrix[i][j];
#pragma unroll
      for (int k = 0; k < j; k++) rest = fma(-matrix[i][k], matrix[j][k], rest);
      is_positive &= i != j || rest > 0;
      matrix[i][j] = i == j ? rsqrt(rest) : rest * matrix[j][j];
    }
  return is_positive;
}

template <class Real, int N>
__device__ inline void substitute(const Real (&factor)[N][N], Real (&vector)[N]) {
#pragma unroll
  for (int i = 0; i < N; i++) {
#pragma unroll
    for (int k = 0; k < i; k++) vector[i] = fma(-factor[i][k], vector[k], vector[i]);
    vector[i] *= factor[i][i];
  }
#pragma unroll
  for (int i = N - 1; i >= 0; i--) {
    vector[i] *= factor[i][i];
#pragma unroll
    for (int k = 0; k < i; k++) vector[k] = fma(-factor[i][k], vector[i], vector[k]);
  }
}
