#include <algorithm>

#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/teams.cuh"
#include "kernels/vision/box_iou.h"
#include "kernels/vision/read_box.h"

namespace opwheel::kernels::cuda {
namespace {

// Both sets, one after the other.
template <class Box, class T>
__global__ void read_boxes(BoxPairs pairs, Box* boxes) {
  const int64_t first_set = pairs.batches * pairs.count1;
  for (const int64_t i : each_thread(first_set + pairs.batches * pairs.count2)) {
    boxes[i] = i < first_set ? read_box<Box, T>(pairs.boxes1, i)
                             : read_box<Box, T>(pairs.boxes2, i - first_set);
  }
}

// Aligned, and with each angle's sine and cosine taken once.
template <class Box, class T>
class ReadyBoxes {
 public:
  explicit ReadyBoxes(const BoxPairs& pairs)
      : boxes_(pairs.batches, pairs.count1 + pairs.count2),
        first_set_(pairs.batches * pairs.count1) {
    launch_threads(read_boxes<Box, T>, pairs.batches * (pairs.count1 + pairs.count2), pairs,
                   boxes_.get());
  }

  const Box* first() const { return boxes_.get(); }
  const Box* second() const { return boxes_.get() + first_set_; }

 private:
  Scratch<Box> boxes_;
  int64_t first_set_;
};

template <class T>
__device__ T iou_of_any(const UprightBox<T>& box, const UprightBox<T>& other) {
  return iou_at_any_size(box, other);
}

__device__ double iou_of_any(const ExactBox<double>& box, const ExactBox<double>& other) {
  return iou(box, other);
}

__device__ double iou_of_any(const RotatedBox& box, const RotatedBox& other) {
  return may_overlap(box, other) ? iou(box, other) : 0;
}

// Where an IoU lies. Dividing costs more than an upright IoU, so a thread does that only once.
struct Pair {
  OPWHEEL_PORTABLE Pair(int64_t position, const BoxPairs& pairs)
      : batch(position / pairs.count2 / pairs.count1),
        row(position / pairs.count2 % pairs.count1),
        column(position % pairs.count2) {}

  __device__ void advance(const Pair& step, const BoxPairs& pairs) {
    batch += step.batch;
    row += step.row;
    column += step.column;
    if (column >= pairs.count2) {
      column -= pairs.count2;
      ++row;
    }
    if (row >= pairs.count1) {
      row -= pairs.count1;
      ++batch;
    }
  }

  int64_t batch, row, column;
};

// Neighbouring lanes write neighbouring IoUs, however short the rows are. `step` is as many IoUs as
// the grid has threads.
template <class Box, class T>
__global__ void fill_ious(BoxPairs pairs, const Box* boxes1, const Box* boxes2, Pair step,
                          T* ious) {
  const Strided positions = each_thread(pairs.batches * pairs.count1 * pairs.count2);
  Pair pair(positions.first, pairs);
  for (const int64_t position : positions) {
    const Box box = boxes1[pair.batch * pairs.count1 + pair.row];
    const Box other = boxes2[pair.batch * pairs.count2 + pair.column];
    ious[position] = static_cast<T>(iou_of_any(box, other));
    pair.advance(step, pairs);
  }
}

template <class Box, class T>
void find_ious(const BoxPairs& pairs, void* ious) {
  constexpr int kPairsPerThread = std::is_same_v<Box, RotatedBox> ? 2 : 8;
  const ReadyBoxes<Box, T> boxes(pairs);
  const int64_t count = pairs.batches * pairs.count1 * pairs.count2;
  const int64_t blocks = grid_size(divide_up(count, kBlock * kPairsPerThread), kBlock);
  launch_blocks(fill_ious<Box, T>, blocks, kBlock, pairs, boxes.first(), boxes.second(),
                Pair(blocks * kBlock, pairs), ious);
}

// The IoU is symmetric, so one kernel serves both sets. It sees the IoUs' gradient as
// [outer, other_count, inner] and a set as [outer, inner]: inner is 1 for the first set, and outer
// counts the batches for the second.
template <class Box>
struct OneSet {
  const Box* boxes;
  const Box* others;
  int64_t count, other_count;  // in each batch
  int64_t outer, inner;
};

// A team sums over one chunk of the other boxes. With one chunk that is the gradient, and else it
// goes to `parts`, which is [chunks, boxes, fields].
template <class Box, class T>
__global__ void sum_gradients(OneSet<Box> set, Teams teams, int64_t chunk_size, const T* iou_grad,
                              double* parts, T* grad) {
  for (const int64_t warp : each_warp(teams.warps())) {
    const Seat seat = teams.seat(warp);
    const int64_t chunk = seat.group / set.outer, outer = seat.group - chunk * set.outer;
    const int64_t own = outer * set.inner + seat.column;
    double sums[Box::kFields] = {};
    if (seat.active) {
      const Box box = set.boxes[own];
      const Box* others = set.others + own / set.count * set.other_count;
      const T* weights = iou_grad + outer * set.other_count * set.inner + seat.column;
      const int64_t end = std::min((chunk + 1) * chunk_size, set.other_count);
      for (int64_t i = chunk * chunk_size + seat.slice; i < end; i += teams.slices) {
        const Box other = others[i];
        if (!may_overlap(box, other)) continue;
        const T weight = weights[i * set.inner];
        if (weight == 0) continue;
        const auto gradient = iou_gradient(box, other);
        OPWHEEL_CUDA_UNROLL
        for (int field = 0; field < Box::kFields; ++field) sums[field] += weight * gradient[field];
      }
    }
    OPWHEEL_CUDA_UNROLL
    for (int field = 0; field < Box::kFields; ++field) {
      const double sum = teams.across_slices(sums[field], Plus{});
      if (!seat.active || seat.slice != 0) continue;
      if (parts) {
        parts[(chunk * set.outer * set.inner + own) * Box::kFields + field] = sum;
      } else {
        grad[own * Box::kFields + field] = static_cast<T>(sum);
      }
    }
  }
}

template <class T>
__global__ void sum_parts(Teams teams, const double* parts, int64_t chunks, T* grad) {
  for (const int64_t warp : each_warp(teams.warps())) {
    const Seat seat = teams.seat(warp);
    double sum = 0;
    for (int64_t chunk = seat.slice; seat.active && chunk < chunks; chunk += teams.slices) {
      sum += parts[chunk * teams.groups + seat.group];
    }
    sum = teams.across_slices(sum, Plus{});
    if (seat.active && seat.slice == 0) grad[seat.group] = static_cast<T>(sum);
  }
}

// Few boxes cannot fill the device, so their sums are cut into chunks. Only the shapes decide how.
template <class Box, class T>
void gradient_of_one_set(const OneSet<Box>& set, const void* iou_grad, void* grad) {
  constexpr int64_t kEnoughWarps = 8192, kFewestPairsPerLane = 32;
  const int64_t values = set.outer * set.inner * Box::kFields;
  if (values == 0) return;
  Teams teams(set.outer, set.inner, set.other_count / 4);
  const int64_t most_chunks = set.other_count / (teams.slices * kFewestPairsPerLane);
  const int64_t chunks = std::max<int64_t>(std::min(kEnoughWarps / teams.warps(), most_chunks), 1);
  teams.groups *= chunks;

  const Scratch<double> parts(chunks > 1 ? chunks : 0, values);
  launch_warps(sum_gradients<Box, T>, teams.warps(), set, teams, divide_up(set.other_count, chunks),
               iou_grad, parts.get(), grad);
  if (chunks == 1) return;
  const Teams adders(values, 1, chunks / 4);
  launch_warps(sum_parts<T>, adders.warps(), adders, parts.get(), chunks, grad);
}

template <class Box, class T>
void find_gradients(const BoxPairs& pairs, const void* iou_grad, void* grad1, void* grad2) {
  const ReadyBoxes<Box, T> boxes(pairs);
  const int64_t batches = pairs.batches, count1 = pairs.count1, count2 = pairs.count2;
  gradient_of_one_set<Box, T>({boxes.first(), boxes.second(), count1, count2, batches * count1, 1},
                              iou_grad, grad1);
  gradient_of_one_set<Box, T>({boxes.second(), boxes.first(), count2, count1, batches, count2},
                              iou_grad, grad2);
}

}  // namespace

void box_iou(const BoxPairs& pairs, void* ious) {
  if (pairs.batches == 0 || pairs.count1 == 0 || pairs.count2 == 0) return;
  if (!pairs.rotated && (pairs.boxes1.integers || pairs.boxes2.integers)) {
    return find_ious<ExactBox<double>, double>(pairs, ious);
  }
  visit_wide_floating(pairs.dtype, [&](auto element) {
    using T = decltype(element);
    const auto run = pairs.rotated ? find_ious<RotatedBox, T> : find_ious<UprightBox<T>, T>;
    run(pairs, ious);
  });
}
OPWHEEL_CUDA_TWIN(box_iou);

void box_iou_backward(const BoxPairs& pairs, const void* iou_grad, void* grad1, void* grad2) {
  visit_wide_floating(pairs.dtype, [&](auto element) {
    using T = decltype(element);
    const auto run =
        pairs.rotated ? find_gradients<RotatedBox, T> : find_gradients<BoxForGradients<T>, T>;
    run(pairs, iou_grad, grad1, grad2);
  });
}
OPWHEEL_CUDA_TWIN(box_iou_backward);

}  // namespace opwheel::kernels::cuda
