// A window's normal equations, with the landmarks eliminated: the twin of normal_equations.py.
// A camera's second view of a landmark in one keyframe is left out.
#pragma once
#include "geometry/sums.cuh"
#include "odometry/resident/kernels/map.cuh"

constexpr int POSED = 6 * SLOTS;
// The columns of a measurement's lines begin with its pose's.
constexpr int RESIDUAL = 6, BY_CALIBRATION = 7, BY_POINT = BY_CALIBRATION + CALIBRATION;

// The unknowns are the poses', the calibration's, and those that only the prior has. The columns of
// the `couplings` are the poses', then the landmark's pull, and then the calibration's.
struct Bundle {
  long long landmarks, measurements, cameras, unknowns;
  double noise_px;
  const double *mounts, *frames, *prior, *pull;
  double *rows, *poses, *corrections, *parameters, *taken;
  int* cells;  // for each view and landmark, `measurements` less its own, or 0
  int* slots;  // for each landmark, a bit for each that sees it
  Errors* errors;
  Rows<Vector> lines, couplings;  // a column has three residuals, or three parameters
  Rows<Eliminated> eliminated;
  double *products, *moments, *system;
  Pose* corrected;  // each view's mount

  __device__ int columns(bool with_calibration) const {
    return POSED + 1 + with_calibration * CALIBRATION * cameras;
  }
  __device__ int measurement(int view, int landmark) const {
    const int cell = cells[view * landmarks + landmark];
    return cell ? measurements - cell : -1;
  }
  __device__ void correct_mount(int view) const {
    corrected[view] =
        moved(pose_at(mounts + 16 * view), corrections + view % cameras * CALIBRATION);
  }
  __device__ Vector coupling(int column, int landmark) const {
    return couplings.part(landmarks, column).load(landmarks, landmark);
  }
};

// In these blocks, threadIdx.x is one of 32 landmarks, and threadIdx.y a slot.
template <class T>
__device__ inline T sum_over_slots(const T& own) {
  constexpr int SIZE = sizeof(T) / sizeof(double);
  __shared__ double parts[SIZE][SLOTS][32], sums[SIZE * 32];
#pragma unroll
  for (int i = 0; i < SIZE; i++) parts[i][threadIdx.y][threadIdx.x] = ((const double*)&own)[i];
  __syncthreads();
  if (threadIdx.y < SIZE) {
    double sum = 0;
    for (int slot = 0; slot < SLOTS; slot++) sum += parts[threadIdx.y][slot][threadIdx.x];
    sums[32 * threadIdx.y + threadIdx.x] = sum;
  }
  __syncthreads();
  return Rows<T>{sums}.load(32, threadIdx.x);
}

// Returns a landmark's parameters after a `step` of the unknowns of the last linearisation, if any.
__device__ inline Vector take(const Bundle& b, int n, const double* step, bool with_calibration) {
  const bool exists = n < b.landmarks;
  const Vector parameters = exists ? vector_at(b.parameters + 3 * n) : Vector{};
  if (!step) return parameters;
  Vector pull = {};
  if (exists && b.slots[n] >> threadIdx.y & 1)
    for (int i = 6 * threadIdx.y; i < 6 * threadIdx.y + 6; i++)
      pull = plus(pull, step[i], b.coupling(i, n));
  if (exists)
    for (int i = POSED + threadIdx.y; i < b.columns(with_calibration); i += SLOTS)
      pull = plus(pull, i == POSED ? 1 : step[i - 1], b.coupling(i, n));
  const Whitener whitener = exists ? b.eliminated.load(b.landmarks, n).whitener : Whitener{};
  const Vector moved = plus(parameters, 1, whitener.step_for(sum_over_slots(pull)));
  if (exists && threadIdx.y == 0) *(Vector*)(b.parameters + 3 * n) = moved;
  return moved;
}

// Writes the lines of a landmark's measurements, and its whitened couplings.
__device__ inline void linearise(const Bundle& b, int n, Vector parameters, double scale_px,
                                 bool with_calibration) {
  struct Own {
    Symmetric information;
    Vector pull;
    double bit;
  } own = {};
  const int slot = threadIdx.y, cameras = n < b.landmarks ? b.cameras : 0;
  const long long count = b.measurements;
  Vector couplings[6] = {};
  for (int camera = 0; camera < cameras; camera++) {
    const int view = slot * cameras + camera, m = b.measurement(view, n);
    if (m < 0) continue;
    const double* corrections = b.corrections + CALIBRATION * camera;
    const Pose mount = b.corrected[view];
    const auto add = [&](int r, const Line& line) {
      const auto put = [&](int i, double value) {
        b.lines.values[(3 * i + r) * count + m] = value;
      };
      own.information.add_square(line.by_point);
      own.pull = plus(own.pull, line.residual, line.by_point), put(RESIDUAL, line.residual);
#pragma unroll
      for (int i = 0; i < 6; i++)
        couplings[i] = plus(couplings[i], line.by_pose(i), line.by_point), put(i, line.by_pose(i));
      if (!with_calibration) return;
#pragma unroll
      for (int j = 0; j < CALIBRATION; j++) put(BY_CALIBRATION + j, line.by_calibration(j, mount));
#pragma unroll
      for (int k = 0; k < 3; k++) put(BY_POINT + k, line.by_point[k]);
    };
    const Sight sight = sight_of(b.rows + ROW * m, mount, corrections);
    const Geometry geometry(pose_at(b.frames + 12 * n), parameters, pose_at(b.poses + 16 * slot));
    b.errors[m] = for_each_line(sight, geometry, scale_px, b.noise_px, add), own.bit = 1 << slot;
    if (!sight.depth_weight) add(2, {});
  }
  auto [information, pull, bits] = sum_over_slots(own);
  information.xx += UNKNOWN_ANGLE, information.yy += UNKNOWN_ANGLE, information.zz += UNKNOWN_RANGE;
  const Whitener whitener = Whitener::of(information);
  const auto put = [&](int column, Vector coupling) {
    if (cameras) b.couplings.part(b.landmarks, column).store(b.landmarks, n, whitener * coupling);
  };
#pragma unroll
  for (int i = 0; i < 6; i++)
    if (own.bit) put(6 * slot + i, couplings[i]);
  if (cameras && slot == SLOTS - 1) {
    const Vector step = whitener.step_for(whitener * pull);
    const Vector diagonal = {information.xx, information.yy, information.zz};
    const double gain = dot(diagonal, {step.x * step.x, step.y * step.y, step.z * step.z});
    b.eliminated.store(b.landmarks, n, {information, whitener, gain});
    b.slots[n] = bits, put(POSED, pull);
  }
  // The lines are read back for the calibration, whose sums would not have fitted the registers.
  for (int camera = 0; with_calibration && camera < b.cameras; camera++) {
    const int m = cameras ? b.measurement(slot * cameras + camera, n) : -1;
    Vector columns[CALIBRATION + 3] = {};
    if (m >= 0)
#pragma unroll
      for (int j = 0; j < CALIBRATION + 3; j++)
        columns[j] = b.lines.part(count, BY_CALIBRATION + j).load(count, m);
    const Vector* by_point = columns + CALIBRATION;
#pragma unroll
    for (int j = 0; j < CALIBRATION; j++) {
      const Vector sum =
          sum_over_slots(Vector{dot(columns[j], by_point[0]), dot(columns[j], by_point[1]),
                                dot(columns[j], by_point[2])});
      if (slot == j) put(POSED + 1 + CALIBRATION * camera + j, sum);
    }
  }
}

// Sums the products of six columns with six others, over the items that `item_of` gives for the
// landmarks. `sums` is a square of all the `columns`.
template <class Item>
__device__ inline void multiply(const Bundle& b, Rows<Vector> rows, long long count, int columns,
                                int first, int second, double* sums, Item item_of) {
  double own[36] = {};
  for (int n = threadIdx.x; n < b.landmarks; n += THREADS) {
    const int item = item_of(n);
    if (item < 0) continue;
    const auto column = [&](int i) {
      return i < columns ? rows.part(count, i).load(count, item) : Vector{};
    };
    Vector others[6];
#pragma unroll
    for (int j = 0; j < 6; j++) others[j] = column(second + j);
#pragma unroll
    for (int i = 0; i < 6; i++) {
      const Vector one = column(first + i);
#pragma unroll
      for (int j = 0; j < 6; j++) own[6 * i + j] = dot(one, others[j], own[6 * i + j]);
    }
  }
  const double* totals = block_sums(own);
  const int i = first + threadIdx.x / 6, j = second + threadIdx.x % 6;
  if (threadIdx.x < 36 && i < columns && j < columns) sums[i * columns + j] = totals[threadIdx.x];
}

// A block takes one tile of a lower triangle: of a view's lines, or after those, of the couplings.
__device__ inline void multiply_tiles(const Bundle& b, bool with_calibration) {
  const int per_view = with_calibration ? 6 : 3, views = SLOTS * b.cameras;
  const int view = min(int(blockIdx.x) / per_view, views);
  int row = 0, column = blockIdx.x - view * per_view;
  while (column > row) column -= ++row;
  const int columns = with_calibration ? BY_POINT : BY_CALIBRATION;
  const int needed = (1 << row | 1 << column) & (1 << SLOTS) - 1;
  const bool is_view = view < views;
  multiply(b, is_view ? b.lines : b.couplings, is_view ? b.measurements : b.landmarks,
           is_view ? columns : b.columns(with_calibration), 6 * row, 6 * column,
           is_view ? b.moments + view * columns * columns : b.products, [&](int n) {
             if (is_view) return b.measurement(view, n);
             return b.slots[n] && (b.slots[n] & needed) == needed ? n : -1;
           });
}

// The measurements' term for two columns of the couplings.
__device__ inline double term(const Bundle& b, int first, int second, bool with_calibration) {
  const int i = max(first, second), j = min(first, second), all = b.columns(with_calibration);
  if (i >= all) return 0;
  int slots[] = {0, SLOTS}, cameras[] = {0, int(b.cameras)};
  const auto narrow = [](int (&range)[2], int only) {
    range[0] = max(range[0], only), range[1] = min(range[1], only + 1);
  };
  const auto in_a_view = [&](int column) {
    if (column == POSED) return RESIDUAL;
    if (column < POSED) return narrow(slots, column / 6), column % 6;
    narrow(cameras, (column - POSED - 1) / CALIBRATION);
    return BY_CALIBRATION + (column - POSED - 1) % CALIBRATION;
  };
  const int columns = with_calibration ? BY_POINT : BY_CALIBRATION;
  const int at = in_a_view(i) * columns + in_a_view(j);
  double sum = -b.products[i * all + j];
  for (int camera = cameras[0]; camera < cameras[1]; camera++)
#pragma unroll 4
    for (int slot = slots[0]; slot < slots[1]; slot++)
      sum += b.moments[(slot * b.cameras + camera) * columns * columns + at];
  return sum;
}

// A block writes the row of one of `size` unknowns, which ends with its gradient.
__device__ inline void assemble(const Bundle& b, int size, bool with_calibration, bool with_prior,
                                double* system) {
  const int i = blockIdx.x, j = threadIdx.x;
  if (i >= size) return;
  const double prior = with_prior && j < size ? b.prior[i * size + j] : 0;
  const double pulled[] = {j < size ? prior * b.taken[j] : 0};
  const int column = j == size ? POSED : j + (j >= POSED);
  const double own = j <= size ? term(b, i + (i >= POSED), column, with_calibration) : 0;
  const double pull = with_prior ? *block_sums(pulled) + b.pull[i] : 0;
  if (j <= size) system[i * (size + 1) + j] = own + (j == size ? pull : prior);
}
