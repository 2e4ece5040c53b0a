// What lies between the scans and the flow of a stereo search: the twin of stereo.py.
// A thread takes one scan or one track at a time.
#include "tracking/flow/tracks.cuh"

struct Across {  // _ACROSS in cuda_stereo.py
  Batches ahead, back, searches;
  const Track* tracks;
  const double* inverse_ranges;
  const long long* unknown;  // the row of each scan's track
  int* scans;                // for each track, its scan's number from 1
  Lens lenses[2];
  const Pyramid* pyramids[2];
  double second_from_first[16], turns[2][3][3], baseline_m, nearest;
};
static_assert(sizeof(Across) == 688, "see cuda_stereo.py");

// A curve that is out of sight is NaN, as is that of a fan of NaN.
__device__ inline void aim_scan(Scan& scan, const Across& job, int side, float2 point,
                                const Fan& fan) {
  const Pose ahead = pose_at(job.second_from_first);
  const Pose motion = side ? between(ahead, {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}) : ahead;
  const Lens lens = job.lenses[1 - side];
  const double share = double(threadIdx.x) / (SCAN_KNOTS - 1);
  const float2 knot =
      lens.project(plus(motion.out_of(fan.centre), share * share * job.nearest, motion.at));
  const bool is_in_sight = __any_sync(~0u, threadIdx.x < SCAN_KNOTS && lens.shows(knot));
  if (threadIdx.x < SCAN_KNOTS) scan.curve[threadIdx.x] = is_in_sight ? knot : LOST;
  if (threadIdx.x) return;
  scan.source = job.pyramids[side], scan.target = job.pyramids[1 - side], scan.point = point;
  lens.moved_patch(fan, 0, motion, scan.warp);
}

__device__ inline float2 if_clear(const Scan& scan) {
  return scan.correlation - scan.rival >= SCAN_MARGIN ? scan.found : LOST;
}

// In these two, a block is one warp, whose lanes are the knots of one scan.
extern "C" __global__ void aim_ahead(const Across* job) {
  for (int n = blockIdx.x; n < job->ahead.count(); n += gridDim.x) {
    const Track& track = job->tracks[job->unknown[n]];
    if (threadIdx.x == 0) job->scans[job->unknown[n]] = n + 1;
    aim_scan(job->ahead.scan(n), *job, 0, make_float2(track.keypoint[0], track.keypoint[1]),
             track.fan);
  }
}

extern "C" __global__ void aim_back(const Across* job) {
  for (int n = blockIdx.x; n < job->ahead.count(); n += gridDim.x) {
    const float2 match = if_clear(job->ahead.scan(n));
    aim_scan(job->back.scan(n), *job, 1, match, job->lenses[1].fan(match));
  }
}

// NaN unless the scan back returns to the track.
__device__ inline double scanned_inverse_range(const Across& job, const Track& track, int scan) {
  const float2 end = if_clear(job.back.scan(scan));
  const float dx = track.keypoint[0] - end.x, dy = track.keypoint[1] - end.y;
  if (!(dx * dx + dy * dy <= SAME_PLACE_PX * SAME_PLACE_PX)) return NOT_A_NUMBER;
  const auto turned = [&](int side, Vector v) {
    const auto& rows = job.turns[side];
    return Vector{dot(vector_at(rows[0]), v), dot(vector_at(rows[1]), v), dot(vector_at(rows[2]), v)};
  };
  const Vector a = turned(0, track.fan.centre);
  const Vector b = turned(1, job.lenses[1].fan(job.back.scan(scan).point).centre);
  return (a.x - b.x * sqrt((a.y * a.y + a.z * a.z) / (b.y * b.y + b.z * b.z))) / job.baseline_m;
}

extern "C" __global__ void aim_across(const Across* job) {
  const int threads = gridDim.x * blockDim.x;
  for (int n = blockIdx.x * blockDim.x + threadIdx.x; n < job->searches.count(); n += threads) {
    const Track& track = job->tracks[n];
    const int scan = job->scans[n] - 1;
    const double inverse = scan < 0 ? job->inverse_ranges[n] : scanned_inverse_range(*job, track, scan);
    job->searches.search(n) = aimed(track, inverse, pose_at(job->second_from_first), job->lenses[1],
                                    job->pyramids[1], false);
  }
}
