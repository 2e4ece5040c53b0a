// One pose's fit: the twin of locating/. A camera's second view of a landmark counts as an outlier.
#pragma once
#include "geometry/sums.cuh"
#include "odometry/resident/kernels/map.cuh"

// The measurements are the moved tracks, and then perhaps those that the first camera has lent.
__device__ inline int fit_room(const Map& map) { return (map.cameras + 1) * map.room; }

__device__ inline Pose corrected_mount(const Map& map, const Step& step, int camera) {
  return moved(pose_at(step.mounts[camera]), map.state->corrections[camera]);
}

__device__ inline Prior prior_of(const Landmarks& known, int row) {
  const double* h = known.information + 9 * row;
  return {pose_at(known.frames + 12 * row), vector_at(known.parameters + 3 * row),
          {h[0], h[3], h[4], h[6], h[7], h[8]}};
}

// A landmark's cell for a camera holds `fit_room` less its first measurement, or 0.
__device__ inline void enter(const Map& map, const Step& step, int m, const Track& track,
                             int camera, double inverse_depth) {
  const Measured measured(track, map.lenses[camera], inverse_depth, step.min_depth_m);
  const int row = measured.counts() ? map.index().row_of(track.label) : -1, room = fit_room(map);
  map.links[m] = {row, camera}, map.fit_errors[m] = NOT_A_NUMBER;
  if (row < 0) return;
  atomicMax(map.fit_cells + row * map.cameras + camera, room - m);
  const Pose mount = corrected_mount(map, step, camera);
  map.sights.store(room, m, sight_of(measured.row, mount, map.state->corrections[camera]));
  map.priors.store(room, m, prior_of(map.sets[step.side], row));
}

__device__ inline void link(const Map& map, int m) {
  Link own = map.links[m];
  if (own.row < 0) return;
  const int *cells = map.fit_cells + own.row * map.cameras, room = fit_room(map);
  int next = 0, first = 0;
  for (int camera = 0; camera < map.cameras; camera++) {
    first = max(first, cells[camera]);
    if (cells[camera] < room - m) next = max(next, cells[camera]);
  }
  own.next = next ? room - next : -1, own.is_first = first == room - m;
  map.links[m] = own;
}

// What is summed over the landmarks, after the lower triangle of the pose's Hessian.
constexpr int GRADIENT = 21, GAIN = 27, USED = 28, SUMS = 29;

// Moves a landmark as the pose's last `step` asks, if any. Then adds its terms, and eliminates it.
__device__ inline void add_landmark(const Map& map, int first, const Pose& pose, const double* step,
                                    double scale_px, double sigma_px, double (&sums)[SUMS]) {
  const int room = fit_room(map);
  const Prior prior = map.priors.load(room, first);
  Point point = {prior.mean};
  if (step) {
    const Point last = map.points.load(room, first);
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
  for (int m = first; m >= 0; m = map.links[m].next)
    map.fit_errors[m] =
        for_each_line(map.sights.load(room, m), geometry, scale_px, sigma_px, add).image;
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
  map.points.store(room, first, point);
}

struct Descent {
  Pose pose;
  double step[6], taken[6];
  bool is_settled, is_over;

  __device__ void advance(const double* sums, bool is_narrowest) {
    double matrix[6][6], descent[6], change[6];
#pragma unroll
    for (int i = 0, at = 0; i < 6; i++) {
      change[i] = descent[i] = -sums[GRADIENT + i] - NO_PRIOR * taken[i];
#pragma unroll
      for (int j = 0; j <= i; j++) matrix[i][j] = sums[at++];
      matrix[i][i] += NO_PRIOR, matrix[i][i] += DAMPING * (matrix[i][i] + 1);
    }
    if ((is_over = !factorise(matrix))) return;
    substitute(matrix, change);
    double gain = sums[GAIN] * 6 / fmax(sums[USED], 1.);
#pragma unroll
    for (int i = 0; i < 6; i++) gain += change[i] * descent[i], taken[i] += step[i] = change[i];
    pose = moved(pose, change), is_settled = is_narrowest && gain < SETTLED * 6;
  }
};

__device__ inline void judge(const Map& map, const Step& step, int count, double noise_px) {
  const double limit = step.outlier_limit(noise_px);
  double counts[4] = {};
  IN_BLOCK(m, count) {
    const Link own = map.links[m];
    const bool agrees = map.agrees[m] = own.row < 0 || map.fit_errors[m] <= limit;
    if (!own.is_first) continue;
    const double scaled = map.fit_errors[m] / (ROBUST_SCALE * step.sigma_px);
    counts[0] += agrees;
    if (map.sets[step.side].has_depth[own.row])
      counts[1] += agrees, counts[2] += 1, counts[3] += 1 / (1 + scaled * scaled);
  }
  const double* sums = block_sums(counts);
  if (threadIdx.x) return;
  Fitted& result = map.state->fit;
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

__device__ inline double covariance_factor(const Step& step, double noise_px) {
  const double ratio = NOISE_FACTOR * noise_px / step.sigma_px;
  return ratio * ratio;
}

__device__ inline int measurement_count(const Map& map, const Step& step) {
  return sum_of(map.state->own[step.table]) + map.state->lent;
}

// One block takes all the steps, since they are too short for a launch each.
extern "C" __global__ void __launch_bounds__(THREADS)
    solve_pose(const Step* __restrict__ step, MAP, int is_near) {
  __shared__ Descent descent;
  const int count = measurement_count(map, *step), steps = is_near ? NEAR_STEPS : AFAR_STEPS;
  const double sigma_px = step->sigma_px, narrowest_px = ROBUST_SCALE * sigma_px, *sums;
  if (threadIdx.x == 0) descent = {pose_at(step->pose)};
  IN_BLOCK(m, count) link(map, m);
  __syncthreads();
  for (int n = 0; !descent.is_over; n++) {
    const double least_px = is_near || n > 1 ? 0 : n ? SECOND_SCALE_PX : FIRST_SCALE_PX;
    const double scale_px = fmax(least_px, narrowest_px);
    double own[SUMS] = {};
    IN_BLOCK(m, count)
      if (map.links[m].is_first)
        add_landmark(map, m, descent.pose, n ? descent.step : nullptr, scale_px, sigma_px, own);
    sums = block_sums(own);
    if (threadIdx.x == 0 && !(descent.is_over = descent.is_settled || n == steps))
      descent.advance(sums, scale_px == narrowest_px);
    __syncthreads();
  }
  const float widest_px = WIDEST * step->max_error_px;
  const double median_px = median(count, [&](int m) {
    return map.fit_errors[m] < widest_px ? map.fit_errors[m] : float(NOT_A_NUMBER);
  });
  const double noise_px = fmax(median_px / MEDIAN_IN_SIGMAS, LEAST_SHOWN_PX);
  judge(map, *step, count, noise_px);
  Fitted& result = map.state->fit;
  if (threadIdx.x < 6)
    put_covariance(sums, covariance_factor(*step, noise_px), result.covariance[threadIdx.x]);
  if (threadIdx.x == 32) put_pose(descent.pose, result.pose);
}

// A block of THREADS tells the host how the pose follows one error of the calibration.
__device__ inline void report_sensitivity(const Map& map, const Step& step, int column) {
  const int camera = column / CALIBRATION, columns = CALIBRATION * map.cameras;
  const int room = fit_room(map), count = measurement_count(map, step);
  const Fitted& result = map.state->fit;
  const Pose pose = pose_at(result.pose), mount = corrected_mount(map, step, camera);
  double hessian[6] = {};
  IN_BLOCK(first, count) {
    const Link own = map.links[first];
    if (!own.is_first) continue;
    const Prior prior = map.priors.load(room, first);
    const Point point = map.points.load(room, first);
    const double* follows = map.sets[step.side].sensitivities + 3 * columns * own.row + column;
    Vector pull = prior.information * Vector{-follows[0], -follows[columns], -follows[2 * columns]};
    const auto add = [&](int, const Line& line) {
      const double slope = line.by_calibration(column % CALIBRATION, mount);
      pull = plus(pull, slope, line.by_point);
#pragma unroll
      for (int i = 0; i < 6; i++) hessian[i] = fma(slope, line.by_pose(i), hessian[i]);
    };
    if (const int cell = map.fit_cells[own.row * map.cameras + camera])
      for_each_line(map.sights.load(room, room - cell),
                    Geometry(prior.frame, point.parameters, pose), ROBUST_SCALE * step.sigma_px,
                    step.sigma_px, add);
#pragma unroll
    for (int i = 0; i < 6; i++) hessian[i] += dot(point.follows[i], pull);
  }
  const double* sums = block_sums(hessian);
  if (threadIdx.x >= 6) return;
  double sum = 0;
  for (int j = 0; j < 6; j++) sum -= result.covariance[threadIdx.x][j] * sums[j];
  map.report->sensitivity[threadIdx.x * columns + column] =
      sum / covariance_factor(step, result.noise_px);
}
