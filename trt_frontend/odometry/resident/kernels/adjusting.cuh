// A window's adjustment: the twin of adjusting/task.py. adjuster.py has the order of the kernels.
// They take the number of their pass: one for each step, then FINAL, and then LEAVING.
#pragma once
#include "odometry/resident/kernels/normal_equations.cuh"
#include "odometry/resident/kernels/sweep.cuh"

struct Task {  // _TASK in adjuster.py
  Step frame;
  long long unknowns, steps, free, corrected, relative, oldest, newest, pyramid_count;
  double scales_px[MOST_STEPS], noise_px, limit_px;
  const double *mounts, *prior, *pull;
  // The `free` unknowns and then the `corrected`; the `relative` and then the calibration's.
  const long long *moving, *uncertain;
  const double *sigmas, *moved;  // of the corrected
  const Pyramid* const* pyramids;
  double *poses, *taken, *uncertainty, *leaving;
  bool *is_needed, *is_settled;  // for each of the `pyramids`; and of the steps

  __device__ bool skips(int pass) const { return pass >= 0 && *is_settled; }
  __device__ double scale_px(int pass) const { return scales_px[pass < 0 ? steps - 1 : pass]; }
};
static_assert(sizeof(Task) == TASK_BYTES, "see adjuster.py");

__device__ inline Bundle bundle_of(const Map& map, const Task& task) {
  const Landmarks& known = map.sets[task.frame.side];
  return {map.state->landmarks, SLOTS * map.slot_room, map.cameras, task.unknowns, task.noise_px,
          task.mounts, known.frames, task.prior, task.pull, map.view_rows, task.poses,
          map.state->corrections[0], known.parameters, task.taken, map.cells, map.slots, map.errors,
          map.lines, map.couplings, map.eliminated, map.products, map.moments, map.system,
          map.corrected};
}

// The cells are empty before: `move_landmarks` leaves them so.
extern "C" __global__ void fill_cells(const Task* __restrict__ task, MAP) {
  const Bundle b = bundle_of(map, *task);
  FOR_EACH(view, SLOTS * b.cameras) b.correct_mount(view);
  FOR_EACH(m, b.measurements) {
    if (map.view_labels[m] < 0) continue;
    const int row = map.index().row_of(map.view_labels[m]);
    const int view = m / map.slot_room * b.cameras + map.view_cameras[m];
    if (row < 0) map.view_labels[m] = -1;
    else atomicMax(b.cells + view * b.landmarks + row, int(b.measurements) - m);
  }
}

#define FOR_EACH_LANDMARK(n, bundle) \
  for (int n = 32 * blockIdx.x + threadIdx.x; n / 32 * 32 < bundle.landmarks; n += 32 * gridDim.x)

extern "C" __global__ void __launch_bounds__(32 * SLOTS)
    linearise_landmarks(const Task* __restrict__ task, MAP, int pass) {
  if (task->skips(pass)) return;
  const Bundle b = bundle_of(map, *task);
  FOR_EACH_LANDMARK(n, b) {
    const Vector parameters = take(b, n, pass ? map.step : nullptr, false);
    linearise(b, n, parameters, task->scale_px(pass), pass < 0);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    sum_products(const Task* __restrict__ task, MAP, int pass) {
  if (!task->skips(pass)) multiply_tiles(bundle_of(map, *task), pass < 0);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    assemble_system(const Task* __restrict__ task, MAP, int pass) {
  const Bundle b = bundle_of(map, *task);
  if (pass == LEAVING) assemble(b, b.columns(true) - 1, true, false, task->leaving);
  else if (!task->skips(pass)) assemble(b, b.unknowns, pass < 0, true, b.system);
}

// Copies the rows and columns of these unknowns, and perhaps the gradient, with `changed` entries.
template <class Change>
__device__ inline void gather(const Bundle& b, const long long* unknowns, int count, int size,
                              double* __restrict__ matrix, Change changed) {
  __shared__ int order[THREADS];
  __syncthreads();
  order[threadIdx.x] = threadIdx.x < count ? unknowns[threadIdx.x] : b.unknowns;
  __syncthreads();
  const double* __restrict__ system = b.system;
  const int stride = b.unknowns + 1;
#pragma unroll 8
  for (int at = threadIdx.x; at < size * size; at += THREADS) {
    const int i = min(at / size, at % size), j = max(at / size, at % size);
    matrix[at] = i < count ? changed(i, j, system[order[i] * stride + order[j]]) : 0;
  }
}

// Moves the poses, and with `corrected` the calibration too. Returns the fall in chi squared.
__device__ inline double take_step(const Map& map, const Task& task, int corrected) {
  const Bundle b = bundle_of(map, task);
  const int free = task.free, count = free + corrected, size = count + 1, own = threadIdx.x;
  gather(b, task.moving, count, size, map.swept, [&](int i, int j, double value) {
    if (i == j) value += corrected ? RIDGE * (fabs(value) + RIDGE) : DAMPING * (value + 1);
    if (i < free || (i != j && j != count)) return value;
    const double sigma = task.sigmas[i - free];
    return value + (i == j ? 1 : task.moved[i - free]) / (sigma * sigma);
  });
  if (own < b.unknowns) map.step[own] = 0;
  if (!sweep(map.swept, size, count)) return 0;
  if (own < count) {
    const int unknown = task.moving[own];
    const double step = map.step[unknown] = -map.swept[count * size + own];
    b.taken[unknown] += step;
    if (own >= free) b.corrections[unknown - POSED] += step;
  }
  __syncthreads();
  if (corrected && own < SLOTS * b.cameras) b.correct_mount(own);
  if (double* pose = b.poses + 16 * own; own < SLOTS)
    put_pose(moved(pose_at(pose), map.step + 6 * own), pose);
  return -map.swept[size * size - 1];
}

// As a round of `solver.descend`, in one block.
extern "C" __global__ void __launch_bounds__(THREADS) descend(const Task* task, MAP, int pass) {
  if (task->skips(pass)) return;
  const Bundle b = bundle_of(map, *task);
  double own[2] = {};
  for (int n = threadIdx.x; n < b.landmarks; n += THREADS)
    own[0] += b.eliminated.load(b.landmarks, n).gain, own[1] += b.slots[n] != 0;
  const double* sums = block_sums(own);
  const double gain = sums[0] / fmax(sums[1], 1.) * task->free + take_step(map, *task, 0);
  if (threadIdx.x == 0)
    *task->is_settled =
        task->scale_px(pass) == task->scale_px(FINAL) && gain < SETTLED * task->free;
}

// One block takes the `correcting_step`, while another finds the `uncertainty`.
extern "C" __global__ void __launch_bounds__(THREADS) correct_and_assess(const Task* task, MAP) {
  if (blockIdx.x) {
    if (task->corrected) take_step(map, *task, task->corrected);
    return;
  }
  const int relative = task->relative, size = relative + CALIBRATION * map.cameras;
  double ridge = RIDGE;
  for (int tries = 0; tries < MOST_RIDGES; tries++, ridge *= 100) {
    gather(bundle_of(map, *task), task->uncertain, size, size, task->uncertainty,
           [&](int i, int j, double value) {
             return i == j && i < relative ? value + ridge * (fabs(value) + RIDGE) : value;
           });
    if (sweep(task->uncertainty, size, relative)) break;
  }
}

// As `landmark_moves`. Here threadIdx.y takes some of the calibration's errors.
__device__ inline void put_sensitivities(const Map& map, const Task& task, int n) {
  const Bundle b = bundle_of(map, task);
  const int relative = task.relative, errors = CALIBRATION * b.cameras, slots = b.slots[n];
  const Eliminated own = b.eliminated.load(b.landmarks, n);
  const Landmarks& known = map.sets[task.frame.side];
  if (const auto [xx, xy, yy, xz, yz, zz] = own.information; threadIdx.y < 3)
    ((Vector*)known.information)[3 * n + threadIdx.y] = threadIdx.y == 0   ? Vector{xx, xy, xz}
                                                        : threadIdx.y == 1 ? Vector{xy, yy, yz}
                                                                           : Vector{xz, yz, zz};
  for (int j = threadIdx.y; j < errors; j += SLOTS) {
    const double* follows = task.uncertainty + (relative + j) * (relative + errors);
    Vector pull = b.coupling(POSED + 1 + j, n);
    // The poses come first among the unknowns, six at a time.
    for (int first = 0; first < relative && task.uncertain[first] < POSED; first += 6) {
      const int column = task.uncertain[first];
#pragma unroll
      for (int i = 0; i < 6; i++)
        if (slots >> column / 6 & 1)
          pull = plus(pull, -follows[first + i], b.coupling(column + i, n));
    }
    Rows<Vector>{known.sensitivities + 3 * errors * n}.store(errors, j,
                                                             own.whitener.step_for(pull));
  }
}

// As `task._sort_out`: only the inliers of the landmarks that leave keep their cells.
__device__ inline void sort_out(const Map& map, const Task& task, int n) {
  const Bundle b = bundle_of(map, task);
  const int cameras = n < b.landmarks ? b.cameras : 0, first = threadIdx.y * cameras;
  double bit = 0;
  for (int view = first; view < first + cameras; view++)
    if (const int m = b.measurement(view, n); m >= 0 && b.errors[m].image <= task.limit_px)
      bit = 1 << threadIdx.y;
  const int seen_in = sum_over_slots(bit);
  const bool leaves = task.oldest >= 0 && seen_in >> task.oldest & 1 && ~seen_in >> task.newest & 1;
  if (cameras && threadIdx.y == 0) map.stays[n] = seen_in && !leaves;
  for (int view = first; view < first + cameras; view++) {
    const int m = b.measurement(view, n);
    if (m < 0) continue;
    const bool fits = b.errors[m].image <= task.limit_px;
    const bool depth_fails = b.errors[m].depth > task.limit_px;
    if (depth_fails) b.rows[ROW * m + INVERSE_RANGE] = NOT_A_NUMBER;
    if (!fits || leaves || threadIdx.y == task.oldest) map.view_labels[m] = -1;
    if (!fits || !leaves) b.cells[view * b.landmarks + n] = 0;
  }
}

extern "C" __global__ void __launch_bounds__(32 * SLOTS)
    conclude(const Task* __restrict__ task, MAP) {
  const Bundle b = bundle_of(map, *task);
  FOR_EACH_LANDMARK(n, b) {
    const Vector parameters = take(b, n, task->corrected ? map.step : nullptr, true);
    if (n < b.landmarks) put_sensitivities(map, *task, n);
    sort_out(map, *task, n);
    linearise(b, n, parameters, task->scale_px(LEAVING), true);
  }
}
