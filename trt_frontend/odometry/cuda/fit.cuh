// One pose's fit: the twin of locating/. A camera's second view of a landmark counts as an outlier.
#pragma once
#include "odometry/cuda/landmarks.cuh"
#include "odometry/cuda/model.cuh"
#include "geometry/sums.cuh"

struct Prior {
  Pose frame;
  Vector mean;
  Symmetric information;
};

struct Point {  // its parameters, their own step, and how they follow a step of the pose
  Vector parameters, step, follows[6];
};

struct Link {  // for each measurement: its landmark's row or -1, and that's next measurement or -1
  int row, camera, next, is_first;
};

struct Fitted {  // _FITTED in fit.py
  double pose[16], covariance[6][6], tracked, inliers, tried, noise_px, support, sensitivity[1];
};

struct Fit {  // FIT in fit.py. All but `cells` and `result` have an entry for each measurement.
  Landmarks landmarks;
  long long count, cameras, steps;
  double start[16], prior[6][6], pull[6], scales_px[MOST_STEPS], max_error_px, sigma_px;
  const double* mounts;
  Fitted* result;
  bool* agrees;
  int* cells;  // for each landmark and camera, `count` less its first measurement, or 0
  Link* links;
  float* errors;
  Rows<Sight> sights;
  Rows<Prior> priors;
  Rows<Point> points;

  __device__ Pose mount(int camera) const {
    return moved(pose_at(mounts + 16 * camera), landmarks.corrections + CALIBRATION * camera);
  }
};
static_assert(sizeof(Fit) == FIT_BYTES && sizeof(Sight) == 8 * SIGHT && sizeof(Prior) == 8 * PRIOR &&
                  sizeof(Point) == 8 * POINT,
              "see fit.py");

__device__ inline void enter(const Fit& fit, int m, long long label, int camera,
                             const double* measured) {
  const Landmarks& known = fit.landmarks;
  const int row = known.row_of(label);
  fit.links[m] = {row, camera}, fit.errors[m] = NOT_A_NUMBER;
  if (row < 0) return;
  atomicMax(fit.cells + row * fit.cameras + camera, int(fit.count) - m);
  const double *corrections = known.corrections + CALIBRATION * camera;
  const double* h = known.information + 9 * row;
  const Vector mean = vector_at(known.parameters + 3 * row);
  fit.sights.store(fit.count, m, sight_of(measured, fit.mount(camera), corrections));
  fit.priors.store(fit.count, m,
                   {pose_at(known.frames + 12 * row), mean, {h[0], h[3], h[4], h[6], h[7], h[8]}});
}

__device__ inline void link(const Fit& fit, int m) {
  Link own = fit.links[m];
  if (own.row < 0) return;
  const int* cells = fit.cells + own.row * fit.cameras;
  int next = 0, first = 0;
  for (int camera = 0; camera < fit.cameras; camera++) {
    first = max(first, cells[camera]);
    if (cells[camera] < fit.count - m) next = max(next, cells[camera]);
  }
  own.next = next ? fit.count - next : -1, own.is_first = first == fit.count - m;
  fit.links[m] = own;
}

// What is summed over the landmarks, after the lower triangle of the pose's Hessian.
constexpr int GRADIENT = 21, GAIN = 27, USED = 28, SUMS = 29;

// Moves a landmark as the pose's last `step` asks, if any. Then adds its terms, and eliminates it.
__device__ inline void add_landmark(const Fit& fit, int first, const Pose& pose, const double* step,
                                    double scale_px, double (&sums)[SUMS]) {
  const Prior prior = fit.priors.load(fit.count, first);
  Point point = {prior.mean};
  if (step) {
    const Point last = fit.points.load(fit.count, first);
    point.parameters = plus(last.parameters, 1, last.step);
#pragma unroll
    for (int i = 0; i < 6; i++) point.parameters = plus(point.parameters, step[i], last.follows[i]);
  }
  const Geometry geometry(prior.frame, point.parameters, pose);
  Symmetric information = prior.information;
  Vector pull = information * (point.parameters - prior.mean), couplings[6] = {};
  const auto add = [&](int, const Line& line) {
    information.add_square(line.by_point), pull = plus(pull, line.residual, line.by_point);
#pragma unroll
    for (int i = 0, at = 0; i < 6; i++) {
      couplings[i] = plus(couplings[i], line.by_pose(i), line.by_point);
      sums[GRADIENT + i] = fma(line.by_pose(i), line.residual, sums[GRADIENT + i]);
#pragma unroll
      for (int j = 0; j <= i; j++, at++) sums[at] = fma(line.by_pose(i), line.by_pose(j), sums[at]);
    }
  };
  for (int m = first; m >= 0; m = fit.links[m].next)
    fit.errors[m] =
        for_each_line(fit.sights.load(fit.count, m), geometry, scale_px, fit.sigma_px, add).image;
  const Whitener whitener = Whitener::of(information);
  pull = whitener * pull, point.step = whitener.step_for(pull);
  sums[GAIN] += dot(pull, pull), sums[USED] += 1;
#pragma unroll
  for (int i = 0, at = 0; i < 6; i++) {
    couplings[i] = whitener * couplings[i], point.follows[i] = whitener.step_for(couplings[i]);
    sums[GRADIENT + i] -= dot(couplings[i], pull);
#pragma unroll
    for (int j = 0; j <= i; j++, at++) sums[at] -= dot(couplings[i], couplings[j]);
  }
  fit.points.store(fit.count, first, point);
}

struct Descent {
  Pose pose;
  double step[6], taken[6];
  bool is_settled, is_over;

  __device__ void advance(const Fit& fit, const double* sums, bool is_narrowest) {
    double matrix[6][6], descent[6], change[6];
#pragma unroll
    for (int i = 0, at = 0; i < 6; i++) {
      descent[i] = -fit.pull[i] - sums[GRADIENT + i];
#pragma unroll
      for (int j = 0; j < 6; j++) descent[i] -= fit.prior[i][j] * taken[j];
#pragma unroll
      for (int j = 0; j <= i; j++, at++) matrix[i][j] = sums[at] + fit.prior[i][j];
      matrix[i][i] += DAMPING * (matrix[i][i] + 1), change[i] = descent[i];
    }
    if ((is_over = !factorise(matrix))) return;
    substitute(matrix, change);
    double gain = sums[GAIN] * 6 / fmax(sums[USED], 1.);
#pragma unroll
    for (int i = 0; i < 6; i++) gain += change[i] * descent[i], taken[i] += step[i] = change[i];
    pose = moved(pose, change), is_settled = is_narrowest && gain < SETTLED * 6;
  }
};

// The upper median of the errors below `limit`, found bit by bit; or 0.
__device__ inline float median_error(const Fit& fit, float limit) {
  const auto count_below = [&](float bound) {
    int count = 0;
    for (int first = 0; first < fit.count; first += THREADS) {
      const int m = first + threadIdx.x;
      count += __syncthreads_count(m < fit.count && fit.errors[m] < bound);
    }
    return count;
  };
  const int total = count_below(limit);
  unsigned median = 0;
  for (unsigned bit = 1u << 30; total && bit >= 1 << 8; bit >>= 1)
    if (count_below(fminf(__uint_as_float(median | bit), limit)) <= total / 2) median |= bit;
  return __uint_as_float(median);
}

__device__ inline void judge(const Fit& fit, double noise_px) {
  const double widened = OUTLIER * fmin(noise_px, 2 * fit.sigma_px);
  const double limit = fmin(fmax(fit.max_error_px, widened), WIDEST * fit.max_error_px);
  double counts[4] = {};
  for (int m = threadIdx.x; m < fit.count; m += THREADS) {
    const Link own = fit.links[m];
    const bool agrees = fit.agrees[m] = own.row < 0 || fit.errors[m] <= limit;
    if (!own.is_first) continue;
    const double scaled = fit.errors[m] / (ROBUST_SCALE * fit.sigma_px);
    counts[0] += agrees;
    if (fit.landmarks.has_depth[own.row])
      counts[1] += agrees, counts[2] += 1, counts[3] += 1 / (1 + scaled * scaled);
  }
  const double* sums = block_sums(counts);
  if (threadIdx.x) return;
  Fitted& result = *fit.result;
  result.tracked = sums[0], result.inliers = sums[1], result.tried = sums[2];
  result.support = sums[3], result.noise_px = noise_px;
}

// As `inverse_of`, times a factor. Each of six threads finds one column.
__device__ inline void put_covariance(const double* hessian, double factor, double* column) {
  double matrix[6][6], unit[6], ridge = RIDGE;
  for (int tries = 0; tries < MOST_RIDGES; tries++, ridge *= 100) {
#pragma unroll
    for (int i = 0, at = 0; i < 6; i++) {
#pragma unroll
      for (int j = 0; j <= i; j++, at++) matrix[i][j] = hessian[at] + (i == j ? NO_PRIOR : 0);
      matrix[i][i] += ridge * (fabs(matrix[i][i]) + RIDGE), unit[i] = i == threadIdx.x;
    }
    if (factorise(matrix)) break;
  }
  substitute(matrix, unit);
#pragma unroll
  for (int i = 0; i < 6; i++) column[i] = factor * unit[i];
}

__device__ inline double covariance_factor(const Fit& fit, double noise_px) {
  const double ratio = NOISE_FACTOR * noise_px / fit.sigma_px;
  return ratio * ratio;
}

// One block takes all the steps, since they are too short for a launch each.
extern "C" __global__ void __launch_bounds__(THREADS) solve_pose(const Fit* job) {
  __shared__ Fit fit;
  __shared__ Descent descent;
  if (threadIdx.x < sizeof(Fit) / 8) ((double*)&fit)[threadIdx.x] = ((double*)job)[threadIdx.x];
  if (threadIdx.x == 0) descent = {pose_at(job->start)};
  __syncthreads();
  for (int m = threadIdx.x; m < fit.count; m += THREADS) link(fit, m);
  __syncthreads();
  const double* sums;
  for (int n = 0; !descent.is_over; n++) {
    const double scale_px = fit.scales_px[min(n, int(fit.steps) - 1)];
    double own[SUMS] = {};
    for (int m = threadIdx.x; m < fit.count; m += THREADS)
      if (fit.links[m].is_first)
        add_landmark(fit, m, descent.pose, n ? descent.step : nullptr, scale_px, own);
    sums = block_sums(own);
    if (threadIdx.x == 0 && !(descent.is_over = descent.is_settled || n == fit.steps))
      descent.advance(fit, sums, scale_px == fit.scales_px[fit.steps - 1]);
    __syncthreads();
  }
  const double median_px = median_error(fit, WIDEST * fit.max_error_px);
  const double noise_px = fmax(median_px / MEDIAN_IN_SIGMAS, LEAST_SHOWN_PX);
  judge(fit, noise_px);
  if (threadIdx.x < 6)
    put_covariance(sums, covariance_factor(fit, noise_px), fit.result->covariance[threadIdx.x]);
  if (threadIdx.x == 32) put_pose(descent.pose, fit.result->pose);
}

// How the pose follows one error of the calibration, blockIdx.x, of the camera blockIdx.y.
extern "C" __global__ void __launch_bounds__(THREADS) find_sensitivity(const Fit* job) {
  const Fit& fit = *job;
  const Landmarks& known = fit.landmarks;
  const int error = blockIdx.x, camera = blockIdx.y, columns = CALIBRATION * fit.cameras;
  const int column = CALIBRATION * camera + error;
  if (camera >= fit.cameras) return;
  const Pose pose = pose_at(fit.result->pose), mount = fit.mount(camera);
  double hessian[6] = {};
  for (int first = threadIdx.x; first < fit.count; first += THREADS) {
    const Link own = fit.links[first];
    if (!own.is_first) continue;
    const Prior prior = fit.priors.load(fit.count, first);
    const Point point = fit.points.load(fit.count, first);
    Vector pull = {};
    if (own.row < known.adjusted) {
      const Rows<Vector> rows = {const_cast<double*>(known.sensitivities)};
      const Vector follows = rows.part(known.stride, column).load(known.stride, known.places[own.row]);
      pull = -1 * (prior.information * follows);
    }
    const auto add = [&](int, const Line& line) {
      const double slope = line.by_calibration(error, mount);
      pull = plus(pull, slope, line.by_point);
#pragma unroll
      for (int i = 0; i < 6; i++) hessian[i] = fma(slope, line.by_pose(i), hessian[i]);
    };
    if (const int cell = fit.cells[own.row * fit.cameras + camera])
      for_each_line(fit.sights.load(fit.count, fit.count - cell),
                    Geometry(prior.frame, point.parameters, pose), fit.scales_px[fit.steps - 1],
                    fit.sigma_px, add);
#pragma unroll
    for (int i = 0; i < 6; i++) hessian[i] += dot(point.follows[i], pull);
  }
  const double* sums = block_sums(hessian);
  if (threadIdx.x >= 6) return;
  double sum = 0;
  for (int j = 0; j < 6; j++) sum -= fit.result->covariance[threadIdx.x][j] * sums[j];
  fit.result->sensitivity[threadIdx.x * columns + column] =
      sum / covariance_factor(fit, fit.result->noise_px);
}
