// What the flow kernels are asked, and what they answer.
#pragma once
#include "backend/cuda/image.cuh"

struct Pyramid;

struct __align__(8) Found {  // the results in SEARCH, in method.py
  float2 point;
  float warp[4], correlation;
  float3 spread;
};

struct Search {  // SEARCH in method.py. With no `source`, `follow` finds nothing.
  const Pyramid *source, *last, *target;
  float2 point;
  float4 warp, last_warp;
  float2 last_point, likely, rough;
  Found found;
};

struct Scan {  // SCAN in method.py. One with no `source` is skipped.
  const Pyramid *source, *target;
  float4 warp;
  float2 point, curve[SCAN_KNOTS], found;
  float correlation, rival;
};

struct Batches {  // BATCHES in cuda.py: a run of records for each camera
  void* records;
  int bounds[MAX_CAMERAS + 1];
  float shifts[MAX_CAMERAS][2];

  __device__ int count() const { return bounds[MAX_CAMERAS]; }
  __device__ Search& search(int row) const { return ((Search*)records)[row]; }
  __device__ Scan& scan(int row) const { return ((Scan*)records)[row]; }
  __device__ int batch_of(int row) const {
    int batch = 0;
    while (row >= bounds[batch + 1]) batch++;
    return batch;
  }
};
static_assert(sizeof(Search) == 128 && sizeof(Scan) == 192 && sizeof(Batches) == 112, "layouts");

#define LOST make_float2(__uint_as_float(0x7fc00000), __uint_as_float(0x7fc00000))
