// A warp searches for a query: in a tree where boxes can prune, and else in all of its cloud. The
// length of each query's list is known first, from the sizes of the clouds or, within a radius,
// from a search that only counts.
#include <algorithm>
#include <optional>

#include "kernels/common/indices.cuh"
#include "kernels/cuda/sort.cuh"
#include "kernels/points/neighbors.h"
#include "kernels/points/shortlist.cuh"
#include "kernels/points/unit_vector.h"
#include "kernels/points/upload.cuh"

namespace opwheel::kernels::cuda {
namespace {

// Which sources each query may pair with.
struct Pairing {
  const int64_t *source_ptr, *query_ptr;
  int64_t clouds, first_query, queries;
  bool ignore_same_index;
};

template <class T>
struct Task : Pairing {
  const T* query_points;
  bool has_radius;
  T squared_radius;

  // Of a box, this is no higher than that of any point inside.
  __device__ Rank<T> rank(T distance, int64_t id) const {
    if (!has_radius) return {distance, id};
    return distance < squared_radius ? Rank<T>{0, id} : Rank<T>::after_all();
  }

  __device__ Rank<T> rank_of_point(T distance, int64_t id, int64_t query) const {
    return ignore_same_index && id == query ? Rank<T>::after_all() : rank(distance, id);
  }
};

// They share each load of a source.
constexpr int kQueriesPerScan = 4;

// For the queries from `query` up to `last_query`, and the sources from `begin` up to `end`.
template <class T, class Keeper>
__device__ void scan_sources(const Task<T>& task, const Columns<T>& sources, int64_t query,
                             int64_t last_query, int part, int64_t begin, int64_t end,
                             const typename Keeper::Output& out, Desk<T>& desk) {
  constexpr int Q = kQueriesPerScan;
  const auto errand = [&](int q) {
    return Errand{std::min(query + q, last_query - 1), part, q, Q, query + q >= last_query};
  };
  Keeper keepers[Q];
  const T* points[Q];
  OPWHEEL_CUDA_UNROLL
  for (int q = 0; q < Q; ++q) {
    keepers[q] = Keeper(out, errand(q), desk);
    points[q] = task.query_points + errand(q).query * sources.dims;
  }
  for (int64_t first = begin; first < end; first += kWarp) {
    bool is_open = false;
    OPWHEEL_CUDA_UNROLL
    for (int q = 0; q < Q; ++q) is_open |= keepers[q].would_take({0, first});
    if (!is_open) break;

    const int64_t id = first + lane();
    const T* value = sources.values + std::min(id, end - 1);
    T distances[Q] = {};
    OPWHEEL_CUDA_UNROLL_4
    for (int64_t dim = 0; dim < sources.dims; ++dim, value += sources.stride) {
      OPWHEEL_CUDA_UNROLL
      for (int q = 0; q < Q; ++q) {
        const T gap = *value - points[q][dim];
        distances[q] += gap * gap;
      }
    }
    OPWHEEL_CUDA_UNROLL
    for (int q = 0; q < Q; ++q) {
      keepers[q].offer(
          id < end ? task.rank_of_point(distances[q], id, query + q) : Rank<T>::after_all(), desk);
    }
  }
  OPWHEEL_CUDA_UNROLL
  for (int q = 0; q < Q; ++q) keepers[q].finish(out, errand(q));
}

// Neighbouring warps take the same part for neighbouring queries, and so share it in the cache.
template <class T, class Keeper>
__global__ void scan(Task<T> task, Columns<T> sources, int parts, typename Keeper::Output out) {
  __shared__ Desk<T> desks[kWarpsPerBlock];
  const int64_t bunches = divide_up(task.queries, kQueriesPerScan);
  for (const int64_t item : each_warp(bunches * parts)) {
    const int part = static_cast<int>(item / bunches);
    int64_t query = task.first_query + item % bunches * kQueriesPerScan;
    const int64_t last = std::min(query + kQueriesPerScan, task.first_query + task.queries);
    while (query < last) {
      const int64_t cloud = group_of(task.query_ptr, task.clouds, query);
      const int64_t last_in_cloud = std::min(last, task.query_ptr[cloud + 1]);
      const int64_t first = task.source_ptr[cloud], end = task.source_ptr[cloud + 1];
      const int64_t length = divide_up(end - first, parts), begin = first + part * length;
      scan_sources<T, Keeper>(task, sources, query, last_in_cloud, part, begin,
                              std::min(begin + length, end), out, desks[threadIdx.x / kWarp]);
      query = last_in_cloud;
    }
  }
}

template <class T>
__global__ void merge_parts(Pairing pairing, typename Shortlist<T>::Output out) {
  __shared__ Desk<T> desks[kWarpsPerBlock];
  Desk<T>& desk = desks[threadIdx.x / kWarp];
  for (const int64_t item : each_warp(pairing.queries)) {
    const Errand errand{pairing.first_query + item, 0, 0, 1, false};
    Shortlist<T>(out, errand, desk).merge_parts(out, errand, desk);
  }
}

// The open lane of about the lowest cost, or -1. No cost is negative, so their bits order alike.
__device__ int cheapest_lane(bool is_open, float cost) {
  const unsigned open = ballot(is_open);
  if (__popc(open) <= 1) return __ffs(open) - 1;
  const unsigned key = is_open ? (__float_as_uint(cost) & ~(kWarp - 1u)) | lane() : ~0u;
  return warp_reduce(key, [](unsigned a, unsigned b) { return a < b ? a : b; }) % kWarp;
}

// Searches the places from `begin` up to `end`, the most promising box first. There is no stack: a
// lane notes the levels at which its box is done, and measures the box again on the way up.
template <class T, class Keeper>
__device__ void descend(const Task<T>& task, const Tree<T>& tree, int64_t query, int64_t begin,
                        int64_t end, Keeper& keeper, Desk<T>& desk) {
  const T* point = task.query_points + query * tree.points.dims;
  const auto first_at = [&](int level) { return begin >> kLevelBits * level; };
  const auto last_at = [&](int level) { return (end - 1) >> kLevelBits * level; };
  int top = 1;
  while (last_at(top) - first_at(top) >= kWarp) ++top;

  unsigned done = 0;
  int64_t first = first_at(top);
  for (int level = top; level <= top;) {
    const int64_t node = first + lane();
    Rank<T> rank = Rank<T>::after_all();
    if (!(done >> level & 1) && node >= first_at(level) && node <= last_at(level)) {
      const int64_t box = tree.levels.first_box(level) + node;
      rank = task.rank(tree.squared_distance_to_box(box, point), tree.lowest_ids[box]);
    }
    const float cost =
        task.has_radius ? static_cast<float>(rank.id) : static_cast<float>(rank.distance);
    int chosen;
    while ((chosen = cheapest_lane(!(done >> level & 1) && keeper.would_take(rank), cost)) >= 0) {
      if (lane() == chosen) done |= 1u << level;
      if (level > 1) break;
      const int64_t place = (first + chosen) * kWarp + lane();
      keeper.offer(place >= begin && place < end
                       ? task.rank_of_point(tree.points.squared_distance(place, point),
                                            tree.ids[place], query)
                       : Rank<T>::after_all(),
                   desk);
    }
    if (chosen >= 0) {
      first = (first + chosen) * kWarp;
      --level;
    } else {
      done &= ~(1u << level);
      ++level;
      first = level == top ? first_at(top) : first / (kWarp * kWarp) * kWarp;
    }
  }
}

template <class T, class Keeper>
__global__ void search_tree(Task<T> task, Tree<T> tree, typename Keeper::Output out) {
  __shared__ Desk<T> desks[kWarpsPerBlock];
  Desk<T>& desk = desks[threadIdx.x / kWarp];
  for (const int64_t item : each_warp(task.queries)) {
    const Errand errand{task.first_query + item, 0, 0, 1, false};
    const int64_t cloud = group_of(task.query_ptr, task.clouds, errand.query);
    const int64_t begin = task.source_ptr[cloud], end = task.source_ptr[cloud + 1];
    Keeper keeper(out, errand, desk);
    if (begin < end) descend(task, tree, errand.query, begin, end, keeper, desk);
    keeper.finish(out, errand);
  }
}

// `counts` holds those within the radius, if there is one.
__global__ void settle_counts(Pairing pairing, bool has_radius, int64_t wanted, int64_t* counts) {
  for (const int64_t query : each_thread(pairing.first_query + pairing.queries)) {
    int64_t count = 0;
    if (has_radius) {
      count = counts[query];
    } else if (query >= pairing.first_query) {
      const int64_t cloud = group_of(pairing.query_ptr, pairing.clouds, query);
      const int64_t begin = pairing.source_ptr[cloud], end = pairing.source_ptr[cloud + 1];
      count = end - begin - (pairing.ignore_same_index && query >= begin && query < end);
    }
    counts[query] = std::min(count, wanted);
  }
}

// What the sizes of the clouds tell.
struct Census {
  Census(const Clouds& sources, const Clouds& queries, const Search& search) {
    for (int64_t cloud = 0; cloud < sources.count; ++cloud) {
      const int64_t size = sources.size(cloud);
      if (queries.size(cloud) == 0) continue;
      largest = std::max(largest, size);
      meetings += static_cast<double>(size) * queries.size(cloud);
      most_pairs += static_cast<double>(std::min(search.wanted, size)) * queries.size(cloud);
      if (search.ignore_same_index && search.wanted >= size) {
        const int64_t in_both = std::min(sources.ptr[cloud + 1], queries.ptr[cloud + 1]) -
                                std::max(sources.ptr[cloud], queries.ptr[cloud]);
        most_pairs -= std::max<int64_t>(in_both, 0);
      }
    }
  }

  int64_t largest = 0;
  // Without a radius, `most_pairs` is the count of pairs. It is exact wherever they fit in memory.
  double meetings = 0, most_pairs = 0;
};

template <class T>
class Searcher {
 public:
  // There is a pair to find, unless a radius rules it out.
  Searcher(const Clouds& sources, const Clouds& queries, const Search& search, const Census& census)
      : census_(census),
        wanted_(std::min(search.wanted, census.largest)),
        source_values_(sources.ptr[sources.count] * sources.dims),
        source_ptr_(upload(sources.ptr, sources.count + 1)),
        query_ptr_(upload(queries.ptr, queries.count + 1)),
        starts_(queries.ptr[queries.count] + 1),
        task_{{source_ptr_.get(), query_ptr_.get(), sources.count, queries.ptr[0],
               queries.ptr[queries.count] - queries.ptr[0], search.ignore_same_index},
              static_cast<const T*>(queries.points),
              search.has_radius,
              static_cast<T>(search.squared_radius)} {
    if (tree_pays(sources)) {
      tree_.emplace(sources, source_ptr_.get());
    } else {
      columns_.emplace(sources);
    }
  }

  // Within a radius, this waits for the stream.
  int64_t count_pairs() const {
    const int64_t rows = task_.first_query + task_.queries;
    if (task_.has_radius) {
      cuda::fill_zero(starts_.get(), rows * sizeof(int64_t));
      search<Tally<T>>(parts_for(task_.queries), {wanted_, starts_.get()});
    }
    launch_threads(settle_counts, rows, task_, task_.has_radius, wanted_, starts_.get());
    prefix_sums(starts_.get(), rows, starts_.get());
    if (task_.has_radius) return read(starts_.get() + rows);
    return static_cast<int64_t>(std::min(census_.most_pairs, 0x1p62));
  }

  // After count_pairs.
  void write(int64_t pairs, int64_t* query_ids, int64_t* source_ids) const {
    const int parts = parts_for(pairs);
    const bool lists_fit = wanted_ <= kRanksPerWarp / (tree_ ? 1 : kQueriesPerScan);
    const Scratch<Rank<T>> ranks(parts == 1 && lists_fit ? 0 : pairs, parts);
    const typename Shortlist<T>::Output out{starts_.get(), parts, ranks.get(), query_ids,
                                            source_ids};
    search<Shortlist<T>>(parts, out);
    if (parts > 1) launch_warps(merge_parts<T>, task_.queries, task_, out);
  }

 private:
  // The sort takes dozens of launches, and about as long as a hundred queries' scans. In many
  // dimensions every box of a small cloud is near every query.
  bool tree_pays(const Clouds& sources) const {
    if (sources.dims < 1 || sources.dims > kMostDimsOfTree) return false;
    const int64_t smallest_cloud = std::max<int64_t>(512, int64_t{128} << sources.dims);
    return census_.meetings >= std::max({0x1p23, 128.0 * sources.ptr[sources.count],
                                         static_cast<double>(smallest_cloud) * task_.queries});
  }

  // Few queries cannot fill the device, so then several warps share each scan. A part is much
  // longer than its list, and all the lists have no more items than the input, give or take.
  int parts_for(int64_t pairs) const {
    constexpr int64_t kEnoughWarps = 4096, kMostParts = 1024, kShortestPart = 256;
    if (tree_) return 1;
    const int64_t length = std::max(kShortestPart, 16 * divide_up(pairs, task_.queries));
    const int64_t parts =
        std::min({kEnoughWarps / divide_up(task_.queries, kQueriesPerScan),
                  census_.largest / length, (source_values_ + (1 << 16)) / pairs});
    return static_cast<int>(std::clamp<int64_t>(parts, 1, kMostParts));
  }

  template <class Keeper>
  void search(int parts, const typename Keeper::Output& out) const {
    if (tree_) {
      launch_warps(search_tree<T, Keeper>, task_.queries, task_, tree_->view<T>(), out);
    } else {
      launch_warps(scan<T, Keeper>, divide_up(task_.queries, kQueriesPerScan) * parts, task_,
                   columns_->view<T>(), parts, out);
    }
  }

  Census census_;
  int64_t wanted_, source_values_;
  Scratch<int64_t> source_ptr_, query_ptr_, starts_;
  Task<T> task_;
  std::optional<BoxTree> tree_;
  std::optional<PointColumns> columns_;
};

template <class T>
__global__ void scale_rows(const T* points, int64_t rows, int64_t dims, T* out) {
  for (const int64_t row : each_thread(rows)) {
    write_unit_vector(points + row * dims, dims, out + row * (dims + 1));
  }
}

}  // namespace

void find_pairs(const Clouds& sources, const Clouds& queries, const Search& search,
                const PairAllocator& allocator) {
  const Census census(sources, queries, search);
  if (census.most_pairs == 0) {
    allocator.allocate(0, allocator.owner);
    return;
  }
  visit_wide_floating(sources.dtype, [&](auto element) {
    const Searcher<decltype(element)> searcher(sources, queries, search, census);
    const int64_t pairs = searcher.count_pairs();
    int64_t* const ids = allocator.allocate(pairs, allocator.owner);
    if (ids && pairs > 0) searcher.write(pairs, ids, ids + pairs);
  });
}
OPWHEEL_CUDA_TWIN(find_pairs);

void find_nearest(const Clouds& sources, const Clouds& queries, int64_t* source_ids) {
  const Search search{1, false, false};
  const Census census(sources, queries, search);
  if (census.most_pairs == 0) return;
  visit_wide_floating(sources.dtype, [&](auto element) {
    const Searcher<decltype(element)> searcher(sources, queries, search, census);
    searcher.write(searcher.count_pairs(), nullptr, source_ids);
  });
}
OPWHEEL_CUDA_TWIN(find_nearest);

// A thread for each row, since its sum must run in order.
void unit_vectors(DType dtype, int64_t rows, int64_t dims, const void* points, void* out) {
  visit_wide_floating(dtype, [&](auto element) {
    launch_threads(scale_rows<decltype(element)>, rows, points, rows, dims, out);
  });
}
OPWHEEL_CUDA_TWIN(unit_vectors);

}  // namespace opwheel::kernels::cuda
