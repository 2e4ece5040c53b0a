// The window's landmarks: the twin of window/landmarks.py.
#pragma once
#include "geometry/algebra.cuh"

struct Landmarks {  // LANDMARKS in landmarks.py
  const long long (*index)[2];  // as in tracking/labels.py. It is never full.
  const double *frames, *parameters, *information, *corrections;
  const bool* has_depth;
  // The first `adjusted` have sensitivities, at their `places` in rows that are `stride` long.
  const double* sensitivities;
  const long long* places;
  long long adjusted, stride, index_size;
  double median_inverse_range;

  __device__ int row_of(long long label) const {
    long long at = label * 37 & index_size - 1;
    while (index[at][1] && index[at][0] != label) at = at + 1 & index_size - 1;
    return index[at][1] - 1;
  }

  __device__ double inverse_range(long long label, Vector from) const {
    const int row = row_of(label);
    if (row < 0) return median_inverse_range;
    const Pose frame = pose_at(frames + 12 * row);
    const auto [a, b, rho] = vector_at(parameters + 3 * row);
    const Vector q = plus(frame.out_of({a, b, 1}), rho, frame.at - from);
    return rho * rsqrt(dot(q, q));
  }
};
