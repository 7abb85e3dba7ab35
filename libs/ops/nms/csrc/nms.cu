// NMS on a GPU: one block for each video. The input is sorted and scores only ever fall, so candidates join the contest
// THREADS at a time, and only when the first of them could win. Most never do. A thread alone reads and writes the
// current scores of its own candidates, so the threads meet only to agree on the best one.
#include "nms.h"

#ifndef THREADS
#define THREADS 256  // a power of two
#endif

// The best of all threads' candidates. Every thread of the block must call it.
__device__ Candidate best_of_block(Candidate own) {
  __shared__ Candidate leaders[THREADS];
  const int thread = threadIdx.x;
  leaders[thread] = own;
  __syncthreads();
  for (int half = THREADS / 2; half > 0; half /= 2) {
    if (thread < half && leaders[thread + half].beats(leaders[thread])) leaders[thread] = leaders[thread + half];
    __syncthreads();
  }
  const Candidate leader = leaders[0];
  __syncthreads();  // all have read it before the next call writes it
  return leader;
}

__global__ void __launch_bounds__(THREADS) select_videos(Problem p, Rule rule, double* current) {
  const int thread = threadIdx.x;
  const int64_t first = p.offsets[blockIdx.x], last = p.offsets[blockIdx.x + 1];

  // `next`, `row` and `leader` are the same in every thread, so all take the same branches.
  int64_t next = first;  // the first candidate that has not joined
  int64_t row = first;
  Candidate best{DROPPED, -1};  // of this thread's own
  while (row - first < rule.max_count) {
    const Candidate leader = best_of_block(best);

    if (next < last && Candidate{rule.admit(p.scores[next]), next}.beats(leader)) {
      const int64_t i = next + thread;
      if (i < last) {  // it catches up with the picks so far
        Candidate own{rule.admit(p.scores[i]), i};
        for (int64_t earlier = first; earlier < row && own.score != DROPPED; ++earlier) {
          const int64_t pick = p.picked[earlier];
          if (p.groups[pick] == p.groups[i]) own.score = rule.suppress(own.score, p.bounds[i], p.bounds[pick]);
        }
        current[i] = own.score;
        if (own.beats(best)) best = own;
      }
      next = next + THREADS < last ? next + THREADS : last;
      continue;
    }
    if (leader.index < 0) break;

    if (thread == (row - first) % THREADS) {  // the thread that votes for this row below
      p.picked[row] = leader.index;
      p.picked_scores[row] = leader.score;
    }
    ++row;
    best = Candidate{DROPPED, -1};
    for (int64_t i = first + thread; i < next; i += THREADS) {
      if (i == leader.index) {
        current[i] = DROPPED;
      } else if (p.groups[i] == p.groups[leader.index] && current[i] != DROPPED) {
        current[i] = rule.suppress(current[i], p.bounds[i], p.bounds[leader.index]);
      }
      const Candidate own{current[i], i};
      if (own.beats(best)) best = own;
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
