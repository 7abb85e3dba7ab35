// The rules of NMS, shared by the C++ and CUDA versions. plain.py describes the arguments.
#pragma once

#include <cmath>

#include "api.h"

#ifdef __CUDACC__
#define PORTABLE __host__ __device__ inline
#else
#define PORTABLE inline
#endif

#define DROPPED (-HUGE_VAL)

struct Segment {
  double start, end;
};

PORTABLE double iou(Segment a, Segment b, double padding) {
  const double overlap = (a.end < b.end ? a.end : b.end) - (a.start > b.start ? a.start : b.start);
  return overlap > 0 ? overlap / ((a.end - a.start) + (b.end - b.start) + 2 * padding - overlap) : 0;
}

struct Candidate {
  double score;
  int64_t index;

  PORTABLE bool beats(Candidate other) const {
    return score > other.score || (score == other.score && index < other.index);
  }
};

struct Rule {
  int64_t soft;
  double iou_threshold, min_score, sigma;
  int64_t max_count;
  double voting_threshold;

  PORTABLE double admit(double score) const { return !soft && min_score > 0 && score <= min_score ? DROPPED : score; }

  // What is left of a score once `pick` has been taken from the same group.
  PORTABLE double suppress(double score, Segment own, Segment pick) const {
    const double overlap = iou(pick, own, 1e-6);
    if (!soft) return overlap >= iou_threshold ? DROPPED : score;
    if (overlap > 0) score *= exp(-overlap * overlap / sigma);
    return score < min_score ? DROPPED : score;
  }

  // Where `pick` ends up, given all the candidates of its video.
  PORTABLE Segment vote(Segment pick, const Segment* bounds, const double* scores, int64_t first, int64_t last) const {
    if (voting_threshold <= 0) return pick;
    double total = 0, start = 0, end = 0;
    for (int64_t i = first; i < last; ++i) {
      const double overlap = iou(pick, bounds[i], 0);
      if (overlap < voting_threshold) continue;
      const double weight = scores[i] * overlap;
      total += weight;
      start += weight * bounds[i].start;
      end += weight * bounds[i].end;
    }
    return total > 0 ? Segment{start / total, end / total} : pick;
  }
};

struct Problem {
  const Segment* bounds;
  const double* scores;
  const int64_t *groups, *offsets;
  int64_t* picked;
  double* picked_scores;
  Segment* picked_bounds;
};
