// See Note [Coarse points].
#include <algorithm>

#include "kernels/common/simd.h"
#include "kernels/points/coarse_points.h"
#include "kernels/points/selection.h"

namespace opwheel::kernels {
namespace {

// The bounds of a bunch for so many sources stay in the cache, and their rows in different sets.
constexpr int64_t kSourcesTogether = 2048 + kCoarseStrip;

struct Source {
  double distance;  // squared; until it is measured, the key of its bound
  int64_t id;

  bool operator<(const Source& other) const {
    return distance < other.distance || (distance == other.distance && id < other.id);
  }
};

// Each sum takes its terms in order, as in a tree, so lanes are sources.
template <class T>
void measure_as(const Clouds& clouds, const void* queries, int64_t query_id, Source* sources,
                int64_t count) {
  constexpr int N = kLanes<T>, U = 2;
  const int64_t dims = clouds.dims;
  const T* const query = static_cast<const T*>(queries) + query_id * dims;
  for (int64_t first = 0; first < count; first += U * N) {
    const T* rows[U * N];
    for (int i = 0; i < U * N; ++i) {
      rows[i] = static_cast<const T*>(clouds.points) + sources[min(first + i, count - 1)].id * dims;
    }
    Vec<T, N> sums[U] = {};
    int64_t dim = 0;
    for (; dim + N <= dims; dim += N) {
      OPWHEEL_UNROLL
      for (int u = 0; u < U; ++u) {
        Vec<T, N> gaps[N];
        OPWHEEL_UNROLL
        for (int i = 0; i < N; ++i) gaps[i] = load<N>(rows[u * N + i] + dim) - load<N>(query + dim);
        transpose(gaps);
        OPWHEEL_UNROLL
        for (int k = 0; k < N; ++k) sums[u] += gaps[k] * gaps[k];
      }
    }
    T each[U * N];
    for (int u = 0; u < U; ++u) store<N>(each + u * N, sums[u]);
    for (int64_t i = 0; i < min<int64_t>(U * N, count - first); ++i) {
      for (int64_t k = dim; k < dims; ++k) {
        each[i] += (rows[i][k] - query[k]) * (rows[i][k] - query[k]);
      }
      sources[first + i].distance = each[i];
    }
  }
}

}  // namespace

class CoarseSearch {
 public:
  CoarseSearch(const CoarseCloud& cloud, const Search& search, const BunchTask& task)
      : cloud_(cloud),
        search_(search),
        task_(task),
        together_(min(kSourcesTogether, in_strips(cloud.size_))),
        needed_(search.wanted + search.ignore_same_index),
        most_waiting_(search.has_radius ? 0 : 6 * needed_ + 64),
        room_(min(search.wanted + most_waiting_ + together_, cloud.size_)),
        credit_(task.count * (2 * needed_ + 32)),
        radius_(is_float() ? static_cast<float>(search.squared_radius) : search.squared_radius),
        queries_(task.count, cloud.sources_->dims),
        sources_(scratch<Source>(task.count + 1, room_)),
        keys_(scratch<int32_t>(in_strips(room_))),
        places_(scratch<int32_t>(in_strips(room_))) {
    const auto row = scratch<float>(cloud.sources_->dims + 8);
    for (int64_t q = 0; q < task.count; ++q) {
      cloud.round(task.points, task.ids[q], queries_, q, row.get());
      lists_[q] = {q, &sources_[(q + 1) * room_], 0, 0,
                   cloud.limit_at(search.has_radius ? radius_ : __builtin_inf())};
    }
  }

  bool run() {
    const auto bounds = scratch<int32_t>(kCoarseStrip, together_);
    for (int64_t first = 0, open = task_.count; first < cloud_.size_ && open; first += together_) {
      const int64_t count = min(together_, in_strips(cloud_.size_) - first);
      OPWHEEL_FOR_CPU(bound_distances)(cloud_.points_.view(), first, count, queries_.view(),
                                       task_.count, bounds.get());
      // Measuring a source takes as long as a plain pass over this many.
      credit_ += task_.count * count / (8 + 240 / cloud_.sources_->dims);
      for (int64_t q = 0; q < task_.count; ++q) {
        List& list = lists_[q];
        if (is_finished(list)) continue;
        add(list, &bounds[q * count], first, count);
        search_.has_radius ? take_first(list) : take_nearest(list, first);
        if (credit_ < 0) return false;
        open -= is_finished(list);
      }
    }
    int64_t* found = task_.found;
    for (int64_t q = 0; q < task_.count; ++q) {
      task_.found_counts[q] = min(search_.wanted, lists_[q].measured);
      for (int64_t i = 0; i < task_.found_counts[q]; ++i) *found++ = lists_[q].sources[i].id;
    }
    return true;
  }

 private:
  // The sources that may be neighbours of one query. The measured ones come first.
  struct List {
    int64_t query;
    Source* sources;
    int64_t measured, count;
    int32_t limit;  // of the bounds
  };

  bool is_float() const { return cloud_.sources_->dtype == DType::Float32; }
  // Sources come by rising id, so the first within a radius stay.
  bool is_finished(const List& list) const {
    return search_.has_radius && list.measured >= search_.wanted;
  }

  void tighten(List& list, const int32_t* bounds, int64_t count) {
    if (count < needed_) return;
    const int32_t bound = OPWHEEL_FOR_CPU(limit_for_lowest)(bounds, count, needed_, places_.get());
    list.limit = min(list.limit, cloud_.limit_beyond(bound, queries_.view().squares[list.query]));
  }

  void add(List& list, const int32_t* bounds, int64_t first, int64_t count) {
    if (first == 0 && !search_.has_radius) tighten(list, bounds, count);
    const int64_t more = OPWHEEL_FOR_CPU(places_at_most)(bounds, count, list.limit, places_.get());
    Source* const next = list.sources + list.count;
    for (int64_t i = 0; i < more; ++i) {
      next[i] = {static_cast<double>(bounds[places_[i]]), cloud_.first_ + first + places_[i]};
    }
    list.count += more;
  }

  // Adds the sources from `first` to `last` to the measured ones, if they may be neighbours.
  void measure(List& list, int64_t first, int64_t last) {
    const int64_t id = task_.ids[list.query], ignored = search_.ignore_same_index ? id : -1;
    Source* const sources = list.sources;
    (is_float() ? measure_as<float> : measure_as<double>)(*cloud_.sources_, task_.points, id,
                                                          sources + first, last - first);
    credit_ -= last - first;
    int64_t kept = list.measured;
    for (int64_t i = first; i < last; ++i) {
      const Source source = sources[kept] = sources[i];
      kept += (source.id != ignored) & (!search_.has_radius | (source.distance < radius_));
    }
    list.measured = kept;
  }

  void take_first(List& list) {
    for (int64_t first = list.measured, last; first < list.count && !is_finished(list);
         first = last) {
      last = min(list.count, first + search_.wanted - list.measured + 8);
      measure(list, first, last);
    }
    list.count = list.measured;
  }

  // Sources wait, since later ones may make it needless to measure them.
  void take_nearest(List& list, int64_t first) {
    const bool is_last = first + together_ >= cloud_.size_;
    if (!is_last && list.count - list.measured <= most_waiting_) return;
    if (first > 0) drop_furthest(list);
    if (!is_last && list.count - list.measured <= most_waiting_ / 2) return;
    measure(list, list.measured, list.count);
    sort(list.sources, list.measured);
    list.count = list.measured = min(list.measured, search_.wanted);
    if (list.count < search_.wanted) return;
    list.limit = min(list.limit, cloud_.limit_at(list.sources[list.count - 1].distance));
  }

  void drop_furthest(List& list) {
    Source* const waiting = list.sources + list.measured;
    const int64_t count = list.count - list.measured;
    for (int64_t i = 0; i < count; ++i) keys_[i] = static_cast<int32_t>(waiting[i].distance);
    std::fill(keys_.get() + count, keys_.get() + in_strips(count), kInfiniteKey);
    tighten(list, keys_.get(), in_strips(count));
    int64_t kept = 0;
    for (int64_t i = 0; i < count; ++i) {
      waiting[kept] = waiting[i];
      kept += keys_[i] <= list.limit;
    }
    list.count = list.measured + kept;
  }

  // At least those that are wanted. A few are put in place by the high halves of their distances,
  // which takes no branch.
  void sort(Source* sources, int64_t count) {
    constexpr int64_t kMostCounted = 512;
    if (count <= kMostCounted) {
      Source* const copies = sources_.get();
      for (int64_t i = 0; i < count; ++i) {
        copies[i] = sources[i];
        keys_[i] = static_cast<int32_t>(bit_cast<int64_t>(sources[i].distance) >> 32);
      }
      OPWHEEL_FOR_CPU(count_lower)(keys_.get(), count, places_.get());
      int32_t* const ties = keys_.get();
      std::fill_n(ties, count, 0);
      for (int64_t i = 0; i < count; ++i) sources[places_[i] + ties[places_[i]]++] = copies[i];
    }
    if (std::is_sorted(sources, sources + count)) return;
    count > 8 * search_.wanted
        ? std::partial_sort(sources, sources + search_.wanted, sources + count)
        : std::sort(sources, sources + count);
  }

  const CoarseCloud& cloud_;
  const Search& search_;
  const BunchTask& task_;
  // The ignored source may be among the nearest, so one more is needed than is wanted.
  const int64_t together_, needed_, most_waiting_, room_;
  int64_t credit_;       // how many more sources it may measure
  const double radius_;  // squared
  CoarsePoints queries_;
  Scratch<Source> sources_;  // a spare list, and then each query's
  Scratch<int32_t> keys_, places_;
  List lists_[kLargestBunch];
};

bool CoarseCloud::search(const Search& search, const BunchTask& task) const {
  return CoarseSearch(*this, search, task).run();
}

}  // namespace opwheel::kernels
