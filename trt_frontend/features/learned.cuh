// What the learned extractors give. OUTPUT names the element type of their descriptors.
#pragma once
#include "backend/cuda/tensor.cuh"

typedef signed char int8;
__device__ inline void store(int8* to, float value) { *to = __float2int_rn(value * INT8_SCALE); }

struct Results {
  int* count;
  float2* keypoints;
  float* scores;
  OUTPUT* descriptors;
};
