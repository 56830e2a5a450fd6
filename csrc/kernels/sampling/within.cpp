// The edges that lead into a set. Most do not, and a few bits that stay in the cache tell that.
#include <algorithm>

#include "kernels/common/parallel.h"
#include "kernels/sampling/hubs.h"
#include "kernels/sampling/picks.h"

namespace opwheel::kernels::sampling {
namespace {

// A Bloom filter with one hash, which lets about one stranger in 20 pass.
class Filter {
 public:
  explicit Filter(const NodeSet& set) {
    while ((int64_t{1} << (64 - shift_)) < 16 * set.size()) --shift_;
    words_.resize(size_t{1} << (58 - shift_));
    const Frontier all = set.between(0, set.size());
    for (int64_t i = 0; i < all.count; ++i) {
      const uint64_t bit = bit_of(all.nodes[i], all.batch_of(i), shift_);
      words_[bit / 64] |= uint64_t{1} << bit % 64;
    }
  }

  // Lists those of `edges` that pass, and those whose target is negative, and gives their count.
  template <class Index>
  int64_t sift(const Column col, Span edges, int64_t batch, int64_t* out) const {
    const uint64_t* const words = words_.data();
    const int shift = shift_;
    int64_t count = 0;
    for (int64_t edge = edges.first; edge < edges.first + edges.count; ++edge) {
      const int64_t node = *reinterpret_cast<const Index*>(col.at(edge));
      const uint64_t bit = bit_of(node, batch, shift);
      out[count] = edge;
      count += (words[bit / 64] >> bit % 64 & 1) | (node < 0);
    }
    return count;
  }

 private:
  static uint64_t bit_of(int64_t node, int64_t batch, int shift) {
    return (node * 0x9e3779b97f4a7c15u + batch * 0xbf58476d1ce4e5b9u) >> shift;
  }

  int shift_ = 58;
  std::vector<uint64_t> words_;
};

struct Kept {
  int64_t edge, target;
};

struct Search {
  const Relation& relation;
  const Frontier& frontier;
  const NodeSet& set;
  const Filter filter;
  const Hubs hubs;

  bool is_late(int64_t edge, int64_t i) const {
    return relation.has_time() && relation.time_of(edge) > frontier.time_of(i);
  }

  // Adds to `kept` those of the row of node i, and gives their count.
  int64_t keep(int64_t i, Span row, std::vector<Kept>& kept) const {
    constexpr int64_t kAtOnce = 256;
    const auto sift =
        relation.col.dtype == DType::Int64 ? &Filter::sift<int64_t> : &Filter::sift<int32_t>;
    const int64_t before = kept.size(), batch = frontier.batch_of(i);
    if (Pairs found; hubs.look_up(row, batch, found)) {
      for (const auto& [edge, place] : found) {
        if (!is_late(edge, i)) kept.push_back({edge, place});
      }
      return kept.size() - before;
    }
    for (int64_t done = 0, passed[kAtOnce]; done < row.count; done += kAtOnce) {
      const Span part{row.first + done, std::min(kAtOnce, row.count - done)};
      const int64_t count = (filter.*sift)(relation.col, part, batch, passed);
      for (int64_t k = 0; k < count; ++k) {
        const int64_t edge = passed[k], place = set.find(relation.target_of(edge), batch);
        if (place >= 0 && !is_late(edge, i)) kept.push_back({edge, place});
      }
    }
    return kept.size() - before;
  }
};

}  // namespace

Picks pick_within(const Relation& relation, const Frontier& frontier, const NodeSet& set) {
  Picks picks;
  picks.offsets.resize(frontier.count + 1);
  if (frontier.count == 0) return picks;
  const auto rows = scratch<Span>(frontier.count);
  parallel_for(frontier.count, kReadCost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) rows[i] = relation.row_of(frontier.nodes[i]);
  });
  int64_t work = 0;
  for (int64_t i = 0; i < frontier.count; ++i) {
    work = std::min(work + rows[i].count + kReadCost, int64_t{1} << 48);
  }

  // How many edges a block of rows keeps is not known beforehand, so each has a list of its own.
  constexpr int64_t kBlock = 128;
  const int64_t block_count = (frontier.count + kBlock - 1) / kBlock;
  std::vector<std::vector<Kept>> blocks(block_count);
  const Search search{relation, frontier, set, Filter(set),
                      Hubs(relation, rows.get(), frontier.count, set)};
  parallel_for(block_count, work / block_count, [&](int64_t begin, int64_t end) {
    std::vector<Kept> kept;
    for (int64_t block = begin; block < end; ++block) {
      kept.clear();
      for (int64_t i = block * kBlock; i < std::min((block + 1) * kBlock, frontier.count); ++i) {
        if (i + kRowsAhead < frontier.count) relation.col.prefetch(rows[i + kRowsAhead]);
        picks.offsets[i + 1] = search.keep(i, rows[i], kept);
      }
      blocks[block] = kept;
    }
  });
  picks.sum_counts();

  picks.edges = scratch<int64_t>(picks.count());
  picks.targets = scratch<int64_t>(picks.count());
  parallel_for(block_count, picks.count() / block_count, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin, at = picks.offsets[begin * kBlock]; block < end; ++block) {
      for (const Kept each : blocks[block]) {
        picks.edges[at] = each.edge;
        picks.targets[at++] = each.target;
      }
    }
  });
  return picks;
}

}  // namespace opwheel::kernels::sampling
