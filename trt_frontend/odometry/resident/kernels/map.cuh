// All that the odometry keeps on the device, and what the host says with each job.
#pragma once
#include "odometry/resident/kernels/blocks.cuh"
#include "odometry/resident/kernels/model.cuh"
#include "tracking/flow/tracks.cuh"

struct Fitted {
  double pose[16], covariance[6][6], tracked, inliers, tried, noise_px, support;
};

struct State {  // STATE in memory.py
  double sensitivity[6 * CALIBRATION * MAX_CAMERAS];  // the fit's, which only the host's copy has
  Fitted fit;
  double median_inverse_range, corrections[MAX_CAMERAS][CALIBRATION];
  // Of the last frame's tracks: those with depth, and the newest keyframe's that are inliers now.
  int expected, left;
  int landmarks, adjusted, lent, free_keypoints, started, unused;
  // For each camera. The first of a keyframe's own tracks have been `named` before.
  int own[2][MAX_CAMERAS], borrowed[MAX_CAMERAS], named[MAX_CAMERAS], failures[RING][MAX_CAMERAS];
};

struct Landmarks {  // as in window/landmarks.py, with each one's sighting
  long long* labels;
  double *frames, *parameters, *information, *sensitivities, *sigmas;
  bool* has_depth;
  long long* rejected;  // the number of the frame in which its track strayed, or 0
  Track* sightings;     // as in sightings.py. A `view` of -1 marks a landmark that has none.
  u8* descriptors;
};

// A landmark in the pose's fit: its prior, and then its parameters with the steps that they take.
struct Prior {
  Pose frame;
  Vector mean;
  Symmetric information;
};
struct Point {
  Vector parameters, step, follows[6];
};
struct Link {  // for a measurement: its landmark's row or -1, and that's next measurement or -1
  int row, camera, next, is_first;
};

// A landmark in the adjustment.
struct Eliminated {
  Symmetric information;
  Whitener whitener;
  double gain;  // as `solver.take` sums it
};

// The arrays are those of memory.py, in its order, which also gives their sizes.
struct Map {
  long long cameras, room, landmark_room, slot_room, descriptor_bytes, cell_room, index_size;
  Lens lenses[MAX_CAMERAS];
  State* report;  // these three are in pinned memory
  float2* pixels;
  const float* inverse_depths;

  State* state;
  Landmarks sets[2];
  u64* index_entries;
  // The window's measurements. Each slot has `slot_room` of them, and label -1 where it has none.
  long long *view_labels, *view_cameras;
  double* view_rows;
  // A camera has `room` for its own tracks in each of two tables, and for their descriptors too.
  // There, a track's `view` is the row of its descriptor, and of whether it is the keyframe's.
  Track *tables, *borrowed_tables;
  u8* descriptors;
  bool* is_keyframes;
  float2* failures;

  // The rest holds only within a frame. Marks for each landmark are that frame's number.
  long long *tracked, *is_lent, *sighted;
  int* sighted_by;
  Batches* batches;
  Search* searches;
  Scan* scans;
  Track *moved, *lent, *candidates;
  int *lenders, *orders, *verdicts;
  double2* stereo;
  u64* thinning;
  const u8** sources;
  int* fit_cells;
  Link* links;
  float* fit_errors;
  bool* agrees;
  Rows<Sight> sights;
  Rows<Prior> priors;
  Rows<Point> points;
  int *cells, *slots;
  bool* stays;
  Errors* errors;
  Rows<Vector> lines, couplings;
  Rows<Eliminated> eliminated;
  double *products, *moments, *system, *step, *swept;
  Pose* corrected;

  __device__ Index index() const { return {index_entries, index_size}; }
  __device__ Track* own(int table, int camera) const {
    return tables + (table * cameras + camera) * room;
  }
  __device__ Track* borrowed(int camera) const { return borrowed_tables + camera * cameras * room; }
  __device__ float2* failures_of(int ring, int camera) const {
    return failures + (ring * cameras + camera) * room;
  }
};
#define MAP const __grid_constant__ Map map

struct Step {  // _STEP in steps.py. Every job's header begins with it.
  long long number;
  // Which of the two tables of tracks, sets of landmarks and tables of descriptors are the present
  // ones, and where this frame's failures go.
  int table, side, described, ring;
  int has_depth, gives_ranges;
  double pose[16], last_pose[16], max_error_px, sigma_px, min_depth_m, min_distance_px;
  const Pyramid* targets[MAX_CAMERAS];
  u8* snapshot;
  double mounts[MAX_CAMERAS][16], last_mounts[MAX_CAMERAS][16];

  __device__ Pose camera(int n) const { return pose_at(pose) * pose_at(mounts[n]); }
  __device__ double outlier_limit(double shown_px) const {
    const double widened = OUTLIER * fmin(shown_px, 2 * sigma_px);
    return fmin(fmax(max_error_px, widened), WIDEST * max_error_px);
  }
};
static_assert(sizeof(Map) == MAP_BYTES && sizeof(State) == STATE_BYTES &&
                  sizeof(Step) == STEP_BYTES && sizeof(Sight) == SIGHT_BYTES &&
                  sizeof(Prior) == PRIOR_BYTES && sizeof(Point) == POINT_BYTES &&
                  sizeof(Eliminated) == ELIMINATED_BYTES,
              "see memory.py and steps.py");

// An item of lists that follow each other, one for each camera.
struct Place {
  int camera, row;

  __device__ Place(const int* counts, int n) : camera(0), row(n) {
    while (row >= counts[camera]) row -= counts[camera++];
  }
};

__device__ inline int sum_of(const int* counts, int cameras = MAX_CAMERAS) {
  int sum = 0;
  for (int n = 0; n < cameras; n++) sum += counts[n];
  return sum;
}

template <class Count>
__device__ inline void set_batches(Batches& batches, void* records, Count count_of) {
  batches.records = records, batches.bounds[0] = 0;
  for (int n = 0; n < MAX_CAMERAS; n++) batches.bounds[n + 1] = batches.bounds[n] + count_of(n);
}

struct InverseRange {
  double value, sigma;
};

// As `landmarks.inverse_range`, by a row that may be -1.
__device__ inline InverseRange inverse_range(const Map& map, const Step& step, int row,
                                             Vector from) {
  if (row < 0) return {map.state->median_inverse_range, 1e300};
  const Landmarks& known = map.sets[step.side];
  const Pose frame = pose_at(known.frames + 12 * row);
  const auto [a, b, rho] = vector_at(known.parameters + 3 * row);
  const Vector q = plus(frame.out_of({a, b, 1}), rho, frame.at - from);
  const double inverse = rsqrt(dot(q, q));
  return {rho * inverse, known.sigmas[row] * inverse * inverse};
}

// As `renewal._spacing`.
__device__ inline double spacing_in(const Map& map, const Step& step, int camera) {
  const float2 size = map.lenses[camera].size();
  if (step.min_distance_px) return step.min_distance_px;
  return fmax(FILL * sqrt(double(size.x) * size.y / map.room), 1.);
}

// The block copies tracks, with the threads of a warp on neighbouring bytes.
template <class Source>
__device__ inline void copy_tracks(Track* to, int count, Source source) {
  constexpr int PARTS = sizeof(Track) / sizeof(uint4);
  IN_BLOCK(i, count * PARTS) ((uint4*)to)[i] = ((const uint4*)source(i / PARTS))[i % PARTS];
  __syncthreads();
}

// The same for one track, by a warp, with its descriptor.
__device__ inline void copy_described(const Map& map, Track& to, u8* descriptor, const Track& from,
                                      const u8* source) {
  IN_WARP(i, sizeof(Track) / 8) ((u64*)&to)[i] = ((const u64*)&from)[i];
  IN_WARP(i, map.descriptor_bytes) descriptor[i] = source[i];
  __syncwarp();
}

struct Measured {  // a row of `measuring.measure`, for a track that flow has placed
  double row[ROW];

  __device__ Measured(const Track& track, Lens lens, double inverse_depth, double min_depth_m) {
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
    const Vector offset = lens.from_centre(track.pixel());
    *(Vector*)row = plus(a * x, b, y), *(Vector*)(row + 3) = plus(b * x, c, y);
    *(Vector*)(row + 6) = bearing, *(Vector*)(row + WEIGHTS) = {a, b, c};
    row[9] = a * offset.x + b * offset.y, row[10] = b * offset.x + c * offset.y;
    const bool has_depth = inverse_depth * min_depth_m <= 1;
    row[INVERSE_RANGE] = has_depth ? inverse_depth * bearing.z : NOT_A_NUMBER;
    row[INVERSE_RANGE + 1] = has_depth ? DEPTH_CAMERA_PX_M : 0;
  }

  // A pixel with no bearing stays a track, and counts for nothing.
  __device__ bool counts() const { return !isnan(row[0]); }
};
