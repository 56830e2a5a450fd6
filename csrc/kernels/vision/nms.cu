// The boxes are sorted, and then taken a stripe at a time, in three steps:
//   1. find_rivals notes, as bits, which boxes of the stripe would suppress which later ones of it;
//   2. settle_stripe, in one block, works out from those bits which of them are kept;
//   3. sweep_later tests all later boxes against the kept ones.
// The bits of one stripe are all that is not linear in the boxes, and a box that has been
// suppressed is never tested again.
#include <algorithm>

#include "kernels/common/indices.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/sort.cuh"
#include "kernels/cuda/warp.cuh"
#include "kernels/vision/exact_box.h"
#include "kernels/vision/nms.h"
#include "kernels/vision/nms_rules.h"
#include "kernels/vision/rotated_box.h"

namespace opwheel::kernels::cuda {
namespace {

constexpr int kStripe = 1024;
constexpr int kStripeWords = kStripe / kWarp;

template <class T>
struct UprightRule {
  using Field = T;
  using Box = UprightBox<T>;

  __device__ bool suppresses(const Box& better, const Box& box) const {
    const T shared = shared_area(box, better), both = better.area() + box.area() - shared;
    if (!are_in_range(better, box, shared, both)) {
      return unbounded_iou(ExactBox<T>(better), ExactBox<T>(box)) > threshold;
    }
    if (threshold > 0 && !may_exceed(shared, both, threshold)) return false;
    return exceeds(shared, both, threshold);
  }

  T threshold;
};

template <class T>
struct RotatedRule {
  using Field = T;
  using Box = RotatedBox;

  __device__ bool suppresses(const Box& better, const Box& box) const {
    // Even boxes that lie apart exceed a negative threshold.
    if (threshold < 0) return true;
    return may_overlap(better, box) && static_cast<T>(iou(better, box)) > threshold;
  }

  T threshold;
};

// Classes are hashed into buckets, which one pass of a sort brings together. A stripe then has no
// bearing on the boxes beyond its last bucket.
constexpr int kBuckets = 256;

__device__ int bucket_of(uint64_t label) {
  for (int shift = 32; shift >= 8; shift /= 2) label ^= label >> shift;
  return label % kBuckets;
}

// The boxes in the order in which they are taken: by bucket, and then best first.
struct Queue {
  __device__ int64_t rank_at(int64_t place) const { return ranks ? ranks[place] : place; }
  __device__ int64_t label_at(int64_t place) const { return labels ? labels[place] : 0; }

  int64_t count;
  bool* alive;  // not suppressed by an earlier stripe
  // These are null without classes.
  int64_t* labels;
  const int64_t* ranks;
  const int64_t* bucket_ptr;
};

// What a stripe leaves for the boxes after it.
struct Outcome {
  int64_t reach;  // no box from this place on is of a class that the stripe has
  int kept_count;
  int kept[kStripe];  // counted from the stripe's first box
};

struct Stripe {
  OPWHEEL_PORTABLE int words() const { return (size + kWarp - 1) / kWarp; }

  int64_t first;
  int size;
  // [words, size]. Bit b of rivals[w][i] is set if box 32 w + b comes before box i and would
  // suppress it. Only the words that a live box needs are written.
  unsigned* rivals;
  Outcome* outcome;
};

template <class T>
__global__ void find_rank_keys(const T* scores, int64_t count, uint64_t* keys) {
  for (const int64_t box : each_thread(count)) keys[box] = rank_key(scores[box]);
}

__global__ void find_labels(const double* classes, int64_t count, int64_t* labels) {
  for (const int64_t box : each_thread(count)) labels[box] = canonical_bits(classes[box]);
}

__global__ void find_buckets(const int64_t* classes, const int64_t* ranked, int64_t count,
                             int64_t* buckets) {
  for (const int64_t rank : each_thread(count)) buckets[rank] = bucket_of(classes[ranked[rank]]);
}

template <class Box, class T>
__global__ void fill_queue(const T* rows, const int64_t* classes, const int64_t* ranked,
                           Queue queue, Box* boxes) {
  for (const int64_t place : each_thread(queue.count)) {
    const int64_t box = ranked[queue.rank_at(place)];
    boxes[place] = Box(rows + Box::kFields * box);
    queue.alive[place] = true;
    if (classes) queue.labels[place] = classes[box];
  }
}

// A lane holds one box, and the whole warp walks the same 32 earlier ones.
template <class Rule>
__global__ void find_rivals(Rule rule, const typename Rule::Box* boxes, Queue queue,
                            Stripe stripe) {
  for (const int64_t tile : each_warp(stripe.words() * stripe.words())) {
    const int word = static_cast<int>(tile) / stripe.words();
    const int own = static_cast<int>(tile) % stripe.words() * kWarp + lane();
    if (own < word * kWarp || own >= stripe.size || !queue.alive[stripe.first + own]) continue;

    const auto box = boxes[stripe.first + own];
    const int64_t label = queue.label_at(stripe.first + own);
    unsigned rivals = 0;
    for (int bit = 0; bit < kWarp && word * kWarp + bit < own; ++bit) {
      const int64_t better = stripe.first + word * kWarp + bit;
      if (!queue.alive[better] || queue.label_at(better) != label) continue;
      if (rule.suppresses(boxes[better], box)) rivals |= 1u << bit;
    }
    stripe.rivals[word * stripe.size + own] = rivals;
  }
}

// The lanes that are kept, if only rivals within the warp are left to consider. Each round settles
// at least the first lane that was still in doubt, and mostly a few rounds settle all.
__device__ unsigned settle_warp(bool alive, unsigned rivals) {
  unsigned kept = ballot(alive);
  for (unsigned assumed = 0; kept != assumed;) {
    assumed = kept;
    kept = ballot(alive && !(rivals & assumed));
  }
  return kept;
}

// One thread for each box. The warps take turns, with all their bits in registers beforehand.
__global__ void __launch_bounds__(kStripe)
    settle_stripe(Queue queue, Stripe stripe, int64_t* is_kept_by_rank) {
  __shared__ unsigned kept_of_warp[kStripeWords];
  const int own = threadIdx.x, warp = own / kWarp;
  bool alive = own < stripe.size && queue.alive[stripe.first + own];
  if (!__syncthreads_or(alive)) {
    if (own == 0) stripe.outcome->kept_count = 0;
    return;
  }

  unsigned rivals[kStripeWords];
  OPWHEEL_CUDA_UNROLL
  for (int word = 0; word < kStripeWords; ++word) {
    rivals[word] = alive && word <= warp ? stripe.rivals[word * stripe.size + own] : 0;
  }
  int kept_count = 0, kept_before = 0;
  OPWHEEL_CUDA_UNROLL
  for (int word = 0; word < kStripeWords; ++word) {
    if (word >= stripe.words()) break;
    if (word == warp) {
      const unsigned kept = settle_warp(alive, rivals[word]);
      if (lane() == 0) kept_of_warp[word] = kept;
      kept_before = kept_count + rank_in(kept);
    }
    __syncthreads();
    alive = alive && !(rivals[word] & kept_of_warp[word]);
    kept_count += __popc(kept_of_warp[word]);
  }

  if (alive) {
    stripe.outcome->kept[kept_before] = own;
    is_kept_by_rank[queue.rank_at(stripe.first + own)] = 1;
  }
  if (own == stripe.size - 1) {
    stripe.outcome->kept_count = kept_count;
    stripe.outcome->reach = queue.labels
                                ? queue.bucket_ptr[bucket_of(queue.labels[stripe.first + own]) + 1]
                                : queue.count;
  }
}

// About as many as a large GPU runs at once.
constexpr int64_t kSweepThreads = 1 << 18;

// Where later boxes are too few to fill the device, up to 32 lanes share one, and each of them
// takes a slice of the kept boxes.
template <class Rule>
__global__ void sweep_later(Rule rule, const typename Rule::Box* boxes, Queue queue,
                            Stripe stripe) {
  constexpr int kFewestTests = 8;
  const Outcome& outcome = *stripe.outcome;
  const int kept_count = outcome.kept_count;
  if (kept_count == 0) return;
  const int64_t first = stripe.first + stripe.size, later = outcome.reach - first;
  int slices = 1;
  while (slices < kWarp && 2 * slices * kFewestTests <= kept_count &&
         2 * slices * later <= kSweepThreads) {
    slices *= 2;
  }
  const int slice = lane() % slices;
  const unsigned team = kAllLanes >> (kWarp - slices) << (lane() - slice);

  for (const int64_t warp : each_warp(divide_up(later * slices, kWarp))) {
    const int64_t place = first + warp * (kWarp / slices) + lane() / slices;
    const bool leads = slice == 0 && place < first + later && queue.alive[place];
    bool is_suppressed = false;
    if (ballot(leads) & team) {
      const auto box = boxes[place];
      const int64_t label = queue.label_at(place);
      for (int i = slice; i < kept_count && !is_suppressed; i += slices) {
        const int64_t better = stripe.first + outcome.kept[i];
        is_suppressed = queue.label_at(better) == label && rule.suppresses(boxes[better], box);
      }
    }
    if ((ballot(is_suppressed) & team) && leads) queue.alive[place] = false;
  }
}

__global__ void collect_kept(const int64_t* ranked, const int64_t* kept_before, int64_t count,
                             int64_t* kept) {
  for (const int64_t rank : each_thread(count)) {
    if (kept_before[rank + 1] > kept_before[rank]) kept[kept_before[rank]] = ranked[rank];
  }
}

Scratch<int64_t> best_first(const Detections& detections) {
  const int64_t count = detections.count;
  const Scratch<uint64_t> keys(count), sorted_keys(count);
  Scratch<int64_t> ranked(count);
  visit_wide_floating(detections.score_dtype, [&](auto element) {
    launch_threads(find_rank_keys<decltype(element)>, count, detections.scores, count, keys.get());
  });
  stable_sort(keys.get(), nullptr, count, 8 * static_cast<int>(size_of(detections.score_dtype)),
              {sorted_keys.get(), ranked.get()});
  return ranked;
}

template <class Rule>
void mark_kept(Rule rule, const Detections& detections, const int64_t* ranked,
               int64_t* is_kept_by_rank) {
  using Box = typename Rule::Box;
  const int64_t count = detections.count, labelled = detections.classes ? count : 0;
  const Scratch<int64_t> labels(labelled), ranks(labelled), bucket_ptr(labelled ? kBuckets + 1 : 0);
  if (labelled) {
    const Scratch<int64_t> buckets(count);
    launch_threads(find_buckets, count, detections.classes, ranked, count, buckets.get());
    cuda::sort_by_group(buckets.get(), count, kBuckets, bucket_ptr.get(), ranks.get());
  }
  const Scratch<bool> alive(count);
  const Scratch<Box> boxes(count);
  const Queue queue{count, alive.get(), labels.get(), ranks.get(), bucket_ptr.get()};
  launch_threads(fill_queue<Box, typename Rule::Field>, count, detections.boxes, detections.classes,
                 ranked, queue, boxes.get());

  const int64_t longest = std::min(count, int64_t{kStripe});
  const Scratch<unsigned> rivals(divide_up(longest, kWarp), longest);
  const Scratch<Outcome> outcome(1);
  for (int64_t first = 0; first < count; first += kStripe) {
    const Stripe stripe{first, static_cast<int>(std::min(count - first, longest)), rivals.get(),
                        outcome.get()};
    // Small blocks spread these few warps over all multiprocessors.
    launch_blocks(find_rivals<Rule>, divide_up(stripe.words() * stripe.words(), 2), 2 * kWarp, rule,
                  boxes.get(), queue, stripe);
    launch_blocks(settle_stripe, 1, stripe.words() * kWarp, queue, stripe, is_kept_by_rank);
    const int64_t later = count - first - stripe.size;
    launch_threads(sweep_later<Rule>, std::min(later * kWarp, int64_t{kSweepThreads}), rule,
                   boxes.get(), queue, stripe);
  }
}

}  // namespace

void label_classes(const double* classes, int64_t count, int64_t* labels) {
  launch_threads(find_labels, count, classes, count, labels);
}
OPWHEEL_CUDA_TWIN(label_classes);

int64_t nms(const Detections& detections, double iou_threshold, int64_t* kept) {
  const int64_t count = detections.count;
  if (count == 0) return 0;
  const Scratch<int64_t> ranked = best_first(detections);
  // First 1 for each rank that is kept, and then the sums of those.
  const Scratch<int64_t> tally(count + 1);
  fill_zero(tally.get(), count * sizeof(int64_t));
  visit_wide_floating(detections.box_dtype, [&](auto element) {
    using T = decltype(element);
    const T threshold = rounded_down<T>(iou_threshold);
    if (detections.rotated) {
      mark_kept(RotatedRule<T>{threshold}, detections, ranked.get(), tally.get());
    } else {
      mark_kept(UprightRule<T>{threshold}, detections, ranked.get(), tally.get());
    }
  });
  prefix_sums(tally.get(), count, tally.get());
  launch_threads(collect_kept, count, ranked.get(), tally.get(), count, kept);
  return read(tally.get() + count);
}
OPWHEEL_CUDA_ENTRY(nms);

}  // namespace opwheel::kernels::cuda
