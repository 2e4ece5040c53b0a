// The first and the last kernel of a job; see jobs.py.
#include "backend/cuda/image.cuh"

struct Extents {  // _EXTENTS in jobs.py. They count in 16 bytes, and none exceeds the buffers.
  int sent, cleared, first_result, last_result;
};

// Blocks are few, since their reads of the extents cross the bus one after another.
extern "C" __global__ void fetch(uint4* device, const uint4* host) {
  __shared__ uint4 first;
  if (threadIdx.x == 0) first = host[0];
  __syncthreads();
  const Extents extents = (const Extents&)first;
  const int thread = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
  copy_across_bus(device, host, extents.sent);
  for (int i = extents.sent + thread; i < extents.cleared; i += threads) device[i] = {};
}

extern "C" __global__ void deliver(const uint4* device, uint4* host) {
  const Extents extents = *(const Extents*)device;
  const int thread = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
  for (int i = extents.first_result + thread; i < extents.last_result; i += threads)
    host[i] = device[i];
}
