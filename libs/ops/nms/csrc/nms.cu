// NMS on a GPU: one block for each video. A thread alone reads and writes the current scores of its own candidates, so
// the threads meet only to agree on the best one.
#include "nms.h"

#ifndef THREADS
#define THREADS 256  // a power of two
#endif

__global__ void __launch_bounds__(THREADS) select_videos(Problem p, Rule rule, double* current) {
  __shared__ Candidate leaders[THREADS];
  const int thread = threadIdx.x;
  const int64_t first = p.offsets[blockIdx.x], last = p.offsets[blockIdx.x + 1];

  Candidate pick{DROPPED, -1};
  int64_t row = first;
  for (; row - first < rule.max_count; ++row) {
    Candidate best{DROPPED, -1};
    for (int64_t i = first + thread; i < last; i += THREADS) {
      if (row == first) {
        current[i] = rule.admit(p.scores[i]);
      } else if (i == pick.index) {
        current[i] = DROPPED;
      } else if (p.groups[i] == p.groups[pick.index] && current[i] != DROPPED) {
        current[i] = rule.suppress(current[i], p.bounds[i], p.bounds[pick.index]);
      }
      const Candidate own{current[i], i};
      if (own.beats(best)) best = own;
    }

    leaders[thread] = best;
    __syncthreads();
    for (int half = THREADS / 2; half > 0; half /= 2) {
      if (thread < half && leaders[thread + half].beats(leaders[thread])) leaders[thread] = leaders[thread + half];
      __syncthreads();
    }
    pick = leaders[0];
    __syncthreads();  // all have read it before the next round writes it

    if (pick.index < 0) break;  // the same in every thread
    if (thread == (row - first) % THREADS) {  // the thread that votes for this row below
      p.picked[row] = pick.index;
      p.picked_scores[row] = pick.score;
    }
  }

  for (int64_t i = first + thread; i < row; i += THREADS) {
    p.picked_bounds[i] = rule.vote(p.bounds[p.picked[i]], p.bounds, p.scores, first, last);
  }
}

// As in nms.cpp, and then room for N scores and the stream.
API nms(const Segment* bounds, const double* scores, const int64_t* groups, const int64_t* offsets, int64_t videos,
        int64_t soft, double iou_threshold, double min_score, double sigma, int64_t max_count, double voting_threshold,
        int64_t* picked, double* picked_scores, Segment* picked_bounds, double* current, int64_t stream) {
  Problem problem{bounds, scores, groups, offsets, picked, picked_scores, picked_bounds};
  Rule rule{soft, iou_threshold, min_score, sigma, max_count, voting_threshold};
  void* arguments[] = {&problem, &rule, &current};
  return cudaLaunchKernel(select_videos, dim3(static_cast<unsigned>(videos)), dim3(THREADS), arguments, 0,
                          reinterpret_cast<cudaStream_t>(stream));
}
