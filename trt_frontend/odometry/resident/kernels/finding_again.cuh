// Looks for the landmarks that have no track: the twin of `Finder.complete`. A thread takes one
// landmark in one camera.
#pragma once
#include "odometry/resident/kernels/fit.cuh"

struct Lost {  // _LOST in keyframes.py
  Step frame;
  long long cameras;  // a bit for each that looks
  const double *poses, *mounts;
};

enum Verdict { NOT_FOUND, STRAYS, AGREES };

extern "C" __global__ void aim_at_lost(const Lost* __restrict__ job, MAP) {
  const Step& step = job->frame;
  const Landmarks& known = map.sets[step.side];
  const int count = map.state->landmarks;
  if (leads_grid())
    set_batches(*map.batches, map.searches, [&](int n) { return n < map.cameras ? count : 0; });
  FOR_EACH(n, map.cameras * count) {
    const int camera = n / count, row = n % count;
    const Track& sighting = known.sightings[row];
    map.searches[n].source = nullptr;
    if (~job->cameras >> camera & 1 || sighting.view < 0) continue;
    if (known.rejected[row] || map.tracked[row] == step.number) continue;
    const Pose then = pose_at(job->poses + sighting.view / map.cameras * 16) *
                      pose_at(job->mounts + 16 * sighting.view);
    const Search search =
        aimed(sighting, inverse_range(map, step, row, then.at).value,
              between(step.camera(camera), then), map.lenses[camera], step.targets[camera], true);
    if (map.lenses[camera].shows(search.likely)) map.searches[n] = search;
  }
}

// As `fit.agreement`: the error that is left once the landmark has moved within its prior.
__device__ inline double error_of(const Map& map, const Step& step, const Track& track, int camera,
                                  int row) {
  const Measured measured(track, map.lenses[camera], NOT_A_NUMBER, 0);
  if (!measured.counts()) return 0;
  const Pose mount = corrected_mount(map, step, camera);
  const Sight sight = sight_of(measured.row, mount, map.state->corrections[camera]);
  const Prior prior = prior_of(map.sets[step.side], row);
  Vector parameters = prior.mean;
  for (int n = 0;; n++) {
    Symmetric information = prior.information;
    Vector pull = information * (parameters - prior.mean);
    const Errors errors =
        for_each_line(sight, Geometry(prior.frame, parameters, pose_at(step.pose)),
                      ROBUST_SCALE * step.sigma_px, step.sigma_px, [&](int, const Line& line) {
                        information.add_square(line.by_point);
                        pull = plus(pull, line.residual, line.by_point);
                      });
    if (n == AGREEMENT_STEPS) return errors.image;
    const Whitener whitener = Whitener::of(information);
    parameters = plus(parameters, 1, whitener.step_for(whitener * pull));
  }
}

// A landmark that several cameras find is the first one's.
extern "C" __global__ void judge_found_again(const Step* __restrict__ step, MAP) {
  const int count = map.state->landmarks;
  const auto is_sure = [&](int n) {
    return map.searches[n].found.correlation >= float(SURE_LIKENESS);
  };
  FOR_EACH(n, map.cameras * count) {
    const int camera = n / count, row = n % count;
    bool is_found = is_sure(n);
    for (int earlier = row; earlier < n; earlier += count) is_found &= !is_sure(earlier);
    map.verdicts[n] = NOT_FOUND;
    if (!is_found) continue;
    const Landmarks& known = map.sets[step->side];
    Track track = moved(known.sightings[row], map.searches[n], map.lenses[camera]);
    track.id = NO_ID, track.age = 1, track.step[0] = track.step[1] = 0;
    map.candidates[n] = track;
    const double limit_px = step->outlier_limit(map.state->fit.noise_px);
    map.verdicts[n] = error_of(map, *step, track, camera, row) <= limit_px ? AGREES : STRAYS;
    if (map.verdicts[n] == STRAYS) known.rejected[row] = step->number;
  }
}
