#include "kernels/points/neighbors.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "kernels/common/parallel.h"
#include "kernels/points/unit_vector.h"

namespace opwheel::kernels {
namespace {

// For fewer, a pass over all points costs less than sorting them.
constexpr int64_t kFewestQueriesForBoxes = 64;
// It pays to take neighbouring queries in turn where a tree outgrows the cache, and where each
// query's reach is guessed from the last one's.
constexpr int64_t kMostSourcesInCache = 1 << 16;
constexpr int64_t kFewestNeighborsForOrder = 8;
// Bounds a thread's workspace.
constexpr int64_t kMostNeighborsInBunch = 1 << 20;

bool are_the_same(const Clouds& a, const Clouds& b) {
  return a.points == b.points && std::equal(a.ptr, a.ptr + a.count + 1, b.ptr);
}

class Neighbors {
 public:
  Neighbors(const Clouds& sources, const Clouds& queries, const Search& search);

  int64_t pair_count() const { return starts_.back(); }
  // In the order of the queries. `query_ids` is optional.
  void write(int64_t* query_ids, int64_t* source_ids) const;

 private:
  // Some queries of one cloud, which are searched together.
  struct Bunch {
    int64_t cloud, first, count;  // `first` counts in order_
    std::vector<int64_t> found;
  };

  std::vector<int64_t> order_;   // of the queries
  std::vector<int64_t> starts_;  // by id
  std::vector<Bunch> bunches_;
};

Neighbors::Neighbors(const Clouds& sources, const Clouds& queries, const Search& search)
    : starts_(queries.ptr[queries.count] + 1) {
  std::vector<bool> has_boxes(sources.count), sorts_queries(sources.count);
  int64_t largest = 0, largest_bunch = 0;
  for (int64_t cloud = 0; cloud < sources.count; ++cloud) {
    const int64_t size = sources.size(cloud), wanted = std::min(search.wanted, size);
    if (wanted == 0) continue;
    has_boxes[cloud] =
        queries.size(cloud) >= kFewestQueriesForBoxes && boxes_can_prune(size, sources.dims);
    const bool guesses = !search.has_radius && wanted >= kFewestNeighborsForOrder;
    sorts_queries[cloud] = has_boxes[cloud] && (guesses || size > kMostSourcesInCache);
    const int64_t bunch = std::clamp<int64_t>(kMostNeighborsInBunch / wanted, 1, kLargestBunch);
    for (int64_t first = queries.ptr[cloud], last = queries.ptr[cloud + 1]; first < last;
         first += bunch) {
      bunches_.push_back({cloud, first - queries.ptr[0], std::min(bunch, last - first), {}});
    }
    largest = std::max(largest, size);
    largest_bunch = std::max(largest_bunch, bunch * wanted);
  }
  if (bunches_.empty()) return;

  std::vector<int64_t> source_order = kd_order(sources, has_boxes);
  std::vector<PointTree> trees(sources.count);
  parallel_for(sources.count, 4 * sources.dims * source_order.size() / sources.count,
               [&](int64_t begin, int64_t end) {
                 for (int64_t cloud = begin; cloud < end; ++cloud) {
                   if (sources.size(cloud) == 0 || queries.size(cloud) == 0) continue;
                   trees[cloud] =
                       PointTree(sources, &source_order[sources.ptr[cloud] - sources.ptr[0]],
                                 sources.size(cloud), has_boxes[cloud]);
                 }
               });
  order_ =
      are_the_same(sources, queries) ? std::move(source_order) : kd_order(queries, sorts_queries);

  const auto search_one = OPWHEEL_FOR_CPU(search_bunch);
  parallel_for(
      bunches_.size(), bunches_[0].count * (largest * sources.dims + 64),
      [&](int64_t begin, int64_t end) {
        const auto workspace = scratch<char>(largest_bunch, kWorkspacePerNeighbor);
        const auto found = scratch<int64_t>(largest_bunch);
        int64_t counts[kLargestBunch];
        double reach = -1;
        for (int64_t i = begin; i < end; ++i) {
          Bunch& bunch = bunches_[i];
          Search own = search;
          own.wanted = std::min(search.wanted, sources.size(bunch.cloud));
          const int64_t* ids = &order_[bunch.first];
          search_one(trees[bunch.cloud].view(), own,
                     {queries.points, ids, bunch.count, workspace.get(), found.get(), counts,
                      &reach, sources.points, sources.ptr[bunch.cloud], sources.size(bunch.cloud)});
          for (int64_t q = 0; q < bunch.count; ++q) starts_[ids[q] + 1] = counts[q];
          bunch.found.assign(
              found.get(), found.get() + std::accumulate(counts, counts + bunch.count, int64_t{0}));
        }
      });
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
}

void Neighbors::write(int64_t* query_ids, int64_t* source_ids) const {
  parallel_for(
      bunches_.size(), 2 * pair_count() / (bunches_.size() + 1), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const int64_t* found = bunches_[i].found.data();
          for (int64_t q = 0; q < bunches_[i].count; ++q) {
            const int64_t id = order_[bunches_[i].first + q], count = starts_[id + 1] - starts_[id];
            if (query_ids) std::fill_n(query_ids + starts_[id], count, id);
            std::copy_n(found, count, source_ids + starts_[id]);
            found += count;
          }
        }
      });
}

void write_pairs(const NeighborLists& lists, const PairAllocator& allocator) {
  int64_t pairs = 0;
  for (const auto& list : lists) pairs += list.size();
  int64_t* ids = allocator.allocate(pairs, allocator.owner);
  for (size_t query = 0; ids && query < lists.size(); ++query) {
    std::copy(lists[query].begin(), lists[query].end(), ids + pairs);
    ids = std::fill_n(ids, lists[query].size(), query);
  }
}

}  // namespace

void find_pairs(const Clouds& sources, const Clouds& queries, const Search& search,
                const PairAllocator& allocator) {
  if (sources.is_extreme)
    return write_pairs(find_extreme_neighbors(sources, queries, search), allocator);
  const Neighbors neighbors(sources, queries, search);
  int64_t* const ids = allocator.allocate(neighbors.pair_count(), allocator.owner);
  if (ids) neighbors.write(ids, ids + neighbors.pair_count());
}

void find_nearest(const Clouds& sources, const Clouds& queries, int64_t* source_ids) {
  const Search search{1, false, false};
  if (!sources.is_extreme) return Neighbors(sources, queries, search).write(nullptr, source_ids);
  for (const auto& list : find_extreme_neighbors(sources, queries, search)) *source_ids++ = list[0];
}

void unit_vectors(DType dtype, int64_t rows, int64_t dims, const void* points, void* out) {
  visit_wide_floating(dtype, [&](auto element) {
    using T = decltype(element);
    parallel_for(rows, 4 * dims, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        write_unit_vector(static_cast<const T*>(points) + row * dims, dims,
                          static_cast<T*>(out) + row * (dims + 1));
      }
    });
  });
}

}  // namespace opwheel::kernels
