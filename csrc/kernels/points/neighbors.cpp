#include "kernels/points/neighbors.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "kernels/common/parallel.h"
#include "kernels/points/coarse_points.h"
#include "kernels/points/unit_vector.h"

namespace opwheel::kernels {
namespace {

// Bounds a thread's workspace.
constexpr int64_t kMostNeighborsInBunch = 1 << 20;
// Fewer are ranked whole.
constexpr int64_t kFewestSourcesForBoxes = 65;

bool are_the_same(const Clouds& a, const Clouds& b) {
  return a.points == b.points && std::equal(a.ptr, a.ptr + a.count + 1, b.ptr);
}

// Whether a tree would be cheap beside a pass over all pairs. Only a search tells if it prunes.
bool is_tree_worth_trying(int64_t sources, int64_t queries, int64_t dims) {
  const int64_t fewest =
      dims < kFewestCoarseDims ? kFewestSourcesForBoxes : std::min<int64_t>(24 * dims, 8192);
  return dims > 0 && std::min(sources, queries) >= fewest && sources <= kMostPointsInOrder;
}

// How many blocks of a tree a query can meet in the time that it would take with all sources. The
// costs are in rough cycles.
int64_t blocks_worth_a_pass(int64_t sources, int64_t dims, const Search& search, bool is_coarse) {
  const double in_pass = is_coarse ? dims / 4.0 + 2 : dims + 1;
  const double ranking = 100.0 * search.wanted + 1000, in_tree = 2.0 * dims + 12;
  return static_cast<int64_t>((blocks_for(sources) * in_pass + ranking) / in_tree);
}

class Neighbors {
 public:
  Neighbors(const Clouds& sources, const Clouds& queries, const Search& search);

  int64_t pair_count() const { return starts_.back(); }
  // In the order of the queries. `query_ids` is optional.
  void write(int64_t* query_ids, int64_t* source_ids) const;

 private:
  // A bunch tries those that suit its cloud in this order, until one does well enough. A tree that
  // was slower than the coarse search should have been may still beat the plain pass.
  enum class Way { Tree, Prefixes, Coarse, TreeAgain, AllPairs, Done };

  // Some queries of one cloud, which are searched together.
  struct Bunch {
    int64_t cloud, first, next, end;  // the last three count in the cloud's list of queries
    Way way;
    std::vector<int64_t> found;
  };

  struct Cloud {
    PointList queries;
    std::vector<PointTree> trees;
    CoarseCloud coarse;

    void forget_sources() { trees.clear(), coarse = {}; }
  };

  // Those that have a bunch for that way.
  std::vector<int64_t> clouds_for(Way way) const;
  Search search_in(int64_t cloud) const;
  void add_trees(Way way, const std::vector<int64_t>& chosen);
  Way way_after(Way failed, int64_t cloud) const;
  void prepare_pass(Way way, const std::vector<int64_t>& chosen);
  void search(Way way);

  const Clouds &sources_, &queries_;
  const Search& search_;
  std::vector<Cloud> clouds_;
  Scratch<int32_t> query_order_;
  std::vector<int64_t> starts_;  // by id
  std::vector<Bunch> bunches_;
};

Neighbors::Neighbors(const Clouds& sources, const Clouds& queries, const Search& search)
    : sources_(sources),
      queries_(queries),
      search_(search),
      clouds_(sources.count),
      starts_(queries.ptr[queries.count] + 1) {
  for (int64_t cloud = 0; cloud < sources.count; ++cloud) {
    const int64_t wanted = search_in(cloud).wanted, count = queries.size(cloud);
    if (wanted == 0) continue;
    clouds_[cloud].queries = {queries.ptr[cloud], count};
    const bool tries = is_tree_worth_trying(sources.size(cloud), count, sources.dims);
    const int64_t bunch = std::clamp<int64_t>(kMostNeighborsInBunch / wanted, 1, kLargestBunch);
    const Way way = tries ? Way::Tree : way_after(Way::Tree, cloud);
    for (int64_t first = 0; first < count; first += bunch) {
      bunches_.push_back({cloud, first, first, std::min(first + bunch, count), way, {}});
    }
  }
  for (const Way way : {Way::Tree, Way::Prefixes, Way::Coarse, Way::TreeAgain, Way::AllPairs}) {
    const std::vector<int64_t> chosen = clouds_for(way);
    if (chosen.empty()) continue;
    if (way == Way::Tree || way == Way::Prefixes) add_trees(way, chosen);
    if (way == Way::Coarse || way == Way::AllPairs) prepare_pass(way, chosen);
    this->search(way);
  }
  for (Cloud& cloud : clouds_) cloud.forget_sources();
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
}

std::vector<int64_t> Neighbors::clouds_for(Way way) const {
  std::vector<int64_t> found;
  for (const Bunch& bunch : bunches_) {
    if (bunch.way == way && (found.empty() || found.back() != bunch.cloud))
      found.push_back(bunch.cloud);
  }
  return found;
}

Search Neighbors::search_in(int64_t cloud) const {
  Search own = search_;
  own.wanted = std::min(own.wanted, sources_.size(cloud));
  return own;
}

void Neighbors::add_trees(Way way, const std::vector<int64_t>& chosen) {
  struct Planned {
    int64_t cloud, tree;
    PointList sources;
  };
  std::vector<Planned> plans;
  int64_t total = 0;
  for (const int64_t cloud : chosen) {
    int64_t tree = way == Way::Prefixes;
    do {
      plans.push_back({cloud, tree, {sources_.ptr[cloud], sources_.size(cloud) >> tree}});
      total += plans.back().sources.count;
    } while (++tree > 1 && plans.back().sources.count > most_in_ball(search_in(cloud).wanted));
    clouds_[cloud].trees.resize(tree);
  }
  std::vector<PointList*> lists(plans.size());
  for (size_t i = 0; i < plans.size(); ++i) lists[i] = &plans[i].sources;
  Scratch<int32_t> order = put_in_kd_order(sources_, lists);
  const int64_t cost = 4 * sources_.dims * total / plans.size();
  parallel_for(plans.size(), cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      clouds_[plans[i].cloud].trees[plans[i].tree] = PointTree(sources_, plans[i].sources, true);
    }
  });
  if (way != Way::Tree) return;

  // Neighbouring queries meet the same blocks, and each tells how far the next has to reach.
  const bool is_known = are_the_same(sources_, queries_);
  lists.clear();
  for (const Planned& plan : plans) {
    PointList& queries = clouds_[plan.cloud].queries;
    if (is_known) queries = plan.sources;
    if (!is_known && queries.count <= kMostPointsInOrder) lists.push_back(&queries);
  }
  query_order_ = is_known ? std::move(order) : put_in_kd_order(queries_, lists);
}

Neighbors::Way Neighbors::way_after(Way failed, int64_t cloud) const {
  if (failed < Way::Coarse &&
      CoarseCloud::suits(sources_.size(cloud), sources_.dims, search_in(cloud)))
    return Way::Coarse;
  return failed == Way::Coarse && !clouds_[cloud].trees.empty() ? Way::TreeAgain : Way::AllPairs;
}

void Neighbors::prepare_pass(Way way, const std::vector<int64_t>& chosen) {
  const int64_t rows = sources_.ptr[sources_.count] - sources_.ptr[0];
  const double largest = std::max(sources_.largest, queries_.largest);
  parallel_for(chosen.size(), 4 * sources_.dims * rows / sources_.count,
               [&](int64_t begin, int64_t end) {
                 for (int64_t i = begin; i < end; ++i) {
                   const int64_t number = chosen[i];
                   Cloud& cloud = clouds_[number];
                   if (way == Way::Coarse) {
                     cloud.coarse = CoarseCloud(sources_, number, largest);
                   } else {
                     cloud.forget_sources();
                     cloud.trees.emplace_back(
                         sources_, PointList{sources_.ptr[number], sources_.size(number)}, false);
                   }
                 }
               });
}

void Neighbors::search(Way way) {
  std::vector<Bunch*> chosen;
  int64_t cost = 0, most_found = 0, most_bytes = 0;
  for (Bunch& bunch : bunches_) {
    if (bunch.way != way) continue;
    chosen.push_back(&bunch);
    const int64_t count = bunch.end - bunch.next, wanted = search_in(bunch.cloud).wanted;
    cost = std::max(cost, count * (sources_.size(bunch.cloud) * sources_.dims + 64));
    most_found = std::max(most_found, count * wanted);
    most_bytes = std::max(most_bytes, workspace_bytes(count, wanted));
  }
  const auto search_trees = OPWHEEL_FOR_CPU(search_bunch);
  parallel_for(chosen.size(), cost, [&](int64_t begin, int64_t end) {
    const auto workspace = scratch<char>(most_bytes);
    const auto found = scratch<int64_t>(most_found);
    Hints hints;
    // A way that keeps failing is tried ever more rarely, so that little time is lost on it.
    int64_t first_failure = begin, next_trial = begin;
    for (int64_t i = begin; i < end; ++i) {
      Bunch& bunch = *chosen[i];
      if (i > begin && chosen[i - 1]->cloud != bunch.cloud) first_failure = next_trial = i;
      const Way fallback = way_after(way, bunch.cloud);
      if (i < next_trial) {
        bunch.way = fallback;
        continue;
      }
      const Cloud& cloud = clouds_[bunch.cloud];
      const Search own = search_in(bunch.cloud);
      const int64_t size = sources_.size(bunch.cloud), count = bunch.end - bunch.next;
      int64_t ids[kLargestBunch], counts[kLargestBunch];
      for (int64_t q = 0; q < count; ++q) ids[q] = cloud.queries.id(bunch.next + q);
      const int64_t credit = way == Way::AllPairs ? INT32_MAX
                                                  : blocks_worth_a_pass(size, sources_.dims, own,
                                                                        fallback == Way::Coarse);
      const BunchTask task{queries_.points, ids,    count,  workspace.get(),
                           found.get(),     counts, &hints, credit};
      Progress progress{count, false};
      if (way == Way::Coarse) {
        if (!cloud.coarse.search(own, task)) progress.count = 0;
      } else {
        TreeView trees[32];
        const int tree_count = static_cast<int>(cloud.trees.size());
        for (int tree = 0; tree < tree_count; ++tree) trees[tree] = cloud.trees[tree].view();
        progress = search_trees(trees, tree_count, own, task);
      }
      int64_t total = 0;
      for (int64_t q = 0; q < progress.count; ++q) total += starts_[ids[q] + 1] = counts[q];
      bunch.found.insert(bunch.found.end(), found.get(), found.get() + total);
      bunch.next += progress.count;
      const bool needs_prefixes = progress.is_crowded && way == Way::Tree;
      bunch.way = progress.count == count ? Way::Done : needs_prefixes ? Way::Prefixes : fallback;
      if (bunch.way != fallback) first_failure = i + 1;
      next_trial = 2 * i + 1 - first_failure;
    }
  });
}

void Neighbors::write(int64_t* query_ids, int64_t* source_ids) const {
  parallel_for(bunches_.size(), 2 * pair_count() / (bunches_.size() + 1),
               [&](int64_t begin, int64_t end) {
                 for (int64_t i = begin; i < end; ++i) {
                   const Bunch& bunch = bunches_[i];
                   const int64_t* found = bunch.found.data();
                   for (int64_t q = bunch.first; q < bunch.end; ++q) {
                     const int64_t id = clouds_[bunch.cloud].queries.id(q);
                     const int64_t count = starts_[id + 1] - starts_[id];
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
