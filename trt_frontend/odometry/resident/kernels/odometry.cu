// The kernels of all the odometry's jobs. Each gets its job's header and the `Map`.
#include "odometry/resident/kernels/finding_again.cuh"
#include "odometry/resident/kernels/following.cuh"
#include "odometry/resident/kernels/keeping.cuh"
#include "odometry/resident/kernels/landmarks.cuh"
#include "odometry/resident/kernels/renewal.cuh"
#include "odometry/resident/kernels/stereo.cuh"

struct Copies {  // see handover.py
  const long long (*items)[3];  // to, from and bytes. All addresses are multiples of 8.
  long long count;
};

extern "C" __global__ void copy_arrays(const Copies* job, MAP) {
  for (int n = blockIdx.y; n < job->count; n += gridDim.y) {
    const auto& [to, from, bytes] = job->items[n];
    FOR_EACH(i, (bytes + 7) / 8) ((u64*)to)[i] = ((const u64*)from)[i];
  }
}
