// The ways into a fit: from given measurements, or from the last frame's tracks through flow.
// A thread takes one measurement or track at a time.
#include "odometry/cuda/fit.cuh"
#include "tracking/flow/tracks.cuh"

#define FOR_EACH(n, count) \
  for (int n = blockIdx.x * blockDim.x + threadIdx.x; n < (count); n += gridDim.x * blockDim.x)

struct Measured {  // _MEASURED in locator.py
  Fit fit;
  const long long *labels, *cameras;
  const double* rows;
};

extern "C" __global__ void enter_measurements(const Measured* job) {
  FOR_EACH(m, job->fit.count) enter(job->fit, m, job->labels[m], job->cameras[m], job->rows + ROW * m);
}

struct View {  // _VIEW in locator.py: one camera's batch
  const Track* tracks;
  const int* rows;  // of those that go on, or null for all
  Lens lens;
  const Pyramid* target;
  long long camera;
};

struct Onwards {  // _ONWARDS in locator.py
  Batches batches;
  Fit fit;
  double last_pose[16];
  const double* last_mounts;
  Track *tracks, *kept;  // the result, and its copy that stays on the device
  View views[MAX_CAMERAS];
};

// As `aiming.onwards`.
extern "C" __global__ void aim_onwards(const Onwards* job) {
  FOR_EACH(n, job->batches.count()) {
    const int batch = job->batches.batch_of(n), own = n - job->batches.bounds[batch];
    const View& view = job->views[batch];
    const Track track = job->tracks[n] = view.tracks[view.rows ? view.rows[own] : own];
    const Pose then = pose_at(job->last_pose) * pose_at(job->last_mounts + 16 * view.camera);
    const Pose now = pose_at(job->fit.start) * pose_at(job->fit.mounts + 16 * view.camera);
    const double inverse_range = job->fit.landmarks.inverse_range(track.label, then.at);
    job->batches.search(n) =
        aimed(track, inverse_range, between(now, then), view.lens, view.target, true);
  }
}

// As `measuring.measure` and `bundle.set_row`, for a track that flow has placed.
__device__ inline void measure(const Track& track, Vector offset, double (&row)[ROW]) {
  constexpr double UNIT = 1 / (BEST_PX * BEST_PX);
  const double sxx = track.spread[0] * UNIT + 1, sxy = track.spread[1] * UNIT;
  const double syy = track.spread[2] * UNIT + 1, root = sqrt(sxx * syy - sxy * sxy);
  const double whitening = rsqrt(sxx + syy + 2 * root) / root;
  const double a = (syy + root) * whitening, b = -sxy * whitening, c = (sxx + root) * whitening;
  const auto [bearing, next_right, next_below] = track.fan;
  const Vector right = plus(next_right, -dot(bearing, next_right), bearing);
  const Vector below = plus(next_below, -dot(bearing, next_below), bearing);
  const double xx = dot(right, right), xy = dot(right, below), yy = dot(below, below);
  const double scale = 1 / (xx * yy - xy * xy);
  const Vector x = scale * plus(yy * right, -xy, below), y = scale * plus(xx * below, -xy, right);
  *(Vector*)row = plus(a * x, b, y), *(Vector*)(row + 3) = plus(b * x, c, y);
  *(Vector*)(row + 6) = bearing, *(Vector*)(row + WEIGHTS) = {a, b, c};
  row[9] = a * offset.x + b * offset.y, row[10] = b * offset.x + c * offset.y;
  row[INVERSE_RANGE] = NOT_A_NUMBER, row[INVERSE_RANGE + 1] = 0;
}

// As `following.moved`, but a track that is lost keeps its row, with a keypoint of NaN.
extern "C" __global__ void arrive(const Onwards* job, int is_fitted) {
  FOR_EACH(n, job->batches.count()) {
    const View& view = job->views[job->batches.batch_of(n)];
    const auto [point, warp, correlation, spread] = job->batches.search(n).found;
    Track track = job->tracks[n];
    track.image = view.target, track.age++, track.is_described = 0, track.likeness = correlation;
    track.step[0] = point.x - track.keypoint[0], track.step[1] = point.y - track.keypoint[1];
    track.keypoint[0] = point.x, track.keypoint[1] = point.y, track.fan = view.lens.fan(point);
    track.spread[0] = spread.x, track.spread[1] = spread.y, track.spread[2] = spread.z;
    for (int i = 0; i < 4; i++) track.warp[i] = warp[i];
    track.view = n;
    job->tracks[n] = job->kept[n] = track;
    if (!is_fitted) continue;
    double row[ROW];
    measure(track, view.lens.from_centre(point), row);
    enter(job->fit, n, isnan(row[0]) ? -1 : track.label, view.camera, row);
  }
}
