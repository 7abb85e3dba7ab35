// NMS on the CPU. Scores only ever fall, so a candidate is brought up to date only when it is about to win, and most
// are never looked at.
#include "nms.h"

#include <new>
#include <queue>
#include <unordered_map>
#include <vector>

namespace {

struct Waiting {
  Candidate candidate;
  size_t seen;  // how many of its group's picks its score reflects

  bool operator<(const Waiting& other) const { return other.candidate.beats(candidate); }
};

void select_video(const Problem& p, const Rule& rule, int64_t first, int64_t last) {
  std::unordered_map<int64_t, std::vector<Segment>> picks;
  std::priority_queue<Waiting> queue;
  int64_t next = first;  // the input is sorted, so the rest need not be in the queue yet

  for (int64_t row = first; row - first < rule.max_count;) {
    if (next < last && (queue.empty() || Candidate{p.scores[next], next}.beats(queue.top().candidate))) {
      queue.push({{rule.admit(p.scores[next]), next}, 0});
      ++next;
    }
    if (queue.empty()) return;
    auto [best, seen] = queue.top();
    queue.pop();
    if (best.score == DROPPED) continue;

    const Segment own = p.bounds[best.index];
    std::vector<Segment>& rivals = picks[p.groups[best.index]];
    if (seen < rivals.size()) {
      while (seen < rivals.size() && best.score != DROPPED) best.score = rule.suppress(best.score, own, rivals[seen++]);
      if (best.score != DROPPED) queue.push({best, seen});
      continue;
    }
    rivals.push_back(own);
    p.picked[row] = best.index;
    p.picked_scores[row] = best.score;
    p.picked_bounds[row++] = rule.vote(own, p.bounds, p.scores, first, last);
  }
}

}  // namespace

API nms(const Segment* bounds, const double* scores, const int64_t* groups, const int64_t* offsets, int64_t videos,
        int64_t soft, double iou_threshold, double min_score, double sigma, int64_t max_count, double voting_threshold,
        int64_t* picked, double* picked_scores, Segment* picked_bounds) try {
  const Problem problem{bounds, scores, groups, offsets, picked, picked_scores, picked_bounds};
  const Rule rule{soft, iou_threshold, min_score, sigma, max_count, voting_threshold};
  for (int64_t video = 0; video < videos; ++video) select_video(problem, rule, offsets[video], offsets[video + 1]);
  return 0;
} catch (const std::bad_alloc&) {
  return OUT_OF_MEMORY;
}
