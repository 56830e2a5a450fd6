#include "kernels/sampling/picks.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/common/parallel.h"
#include "kernels/common/simd.h"
#include "kernels/sampling/chooser.h"
#include "kernels/sampling/times.h"

namespace opwheel::kernels::sampling {
namespace {

// A read at a random place costs about as much as this many in a row.
constexpr int64_t kReadCost = 16;

template <class T>
double number_at(const char* element) {
  return load<1>(reinterpret_cast<const T*>(element));
}

double weight_of(const Relation& relation, int64_t edge) {
  const char* element = relation.weight->at(edge);
  double weight;
  switch (relation.weight->dtype) {
    case DType::Float32: weight = number_at<float>(element); break;
    case DType::Float64: weight = number_at<double>(element); break;
    case DType::Float16: weight = number_at<Float16>(element); break;
    case DType::BFloat16: weight = number_at<BFloat16>(element); break;
    default: weight = static_cast<double>((*relation.weight)[edge]);
  }
  if (weight >= 0 && std::isfinite(weight)) return weight;
  throw Fault{Fault::Kind::BadWeight, relation.number, edge, weight};
}

bool replaces(const Rule& rule, int64_t candidates) {
  if (rule.count < 0 || rule.replace == Replace::Never) return false;
  return candidates > (rule.replace == Replace::Always ? 0 : rule.count);
}

int64_t count_among(const Rule& rule, int64_t candidates) {
  if (rule.share) return static_cast<int64_t>(std::ceil(std::min(*rule.share, 1.0) * candidates));
  if (replaces(rule, candidates)) return rule.count;
  return rule.count < 0 ? candidates : std::min(rule.count, candidates);
}

void sum_up(std::vector<int64_t>& offsets) {
  for (size_t i = 1; i < offsets.size(); ++i) {
    if (__builtin_add_overflow(offsets[i - 1], offsets[i], &offsets[i])) throw std::bad_alloc();
  }
}

// One thread's part of `pick`.
class Picker {
 public:
  Picker(const Relation& relation, const Frontier& frontier, const Rule& rule)
      : relation_(relation),
        frontier_(frontier),
        rule_(rule),
        lists_(relation.has_time() && rule.temporal == Temporal::Unsorted) {}

  // Where they are listed, only their count means anything.
  Span candidates_of(int64_t i) {
    const int64_t node = frontier_.nodes[i];
    if (!relation_.has_time()) return relation_.row_of(node);
    if (lists_) {
      list_edges_until(relation_, node, frontier_.time_of(i), listed_);
      return {0, static_cast<int64_t>(listed_.size())};
    }
    const Span early = edges_until(relation_, node, frontier_.time_of(i));
    if (rule_.temporal != Temporal::Last || rule_.count < 0) return early;
    const int64_t count = std::min(early.count, rule_.count);
    return {early.first + early.count - count, count};
  }

  void draw(int64_t i, Span candidates, int64_t count, Random random, int64_t* out) {
    const int64_t node = frontier_.nodes[i];
    if (lists_ && candidates_of(i).count != candidates.count) {
      relation_.fail(Fault::Kind::Changed, node);
    }
    const auto edge_at = [&](int64_t k) { return lists_ ? listed_[k] : candidates.first + k; };
    const bool replace = replaces(rule_, candidates.count);
    if (!replace && count == candidates.count) {
      std::iota(out, out + count, 0);
    } else if (!relation_.weight) {
      chooser_.uniform(candidates.count, count, replace, random, out);
    } else {
      weights_.resize(candidates.count);
      for (int64_t k = 0; k < candidates.count; ++k) weights_[k] = weight_of(relation_, edge_at(k));
      if (!chooser_.weighted(weights_, count, replace, random, out)) {
        relation_.fail(Fault::Kind::NoWeight, node);
      }
    }
    for (int64_t k = 0; k < count; ++k) out[k] = edge_at(out[k]);
    // So not even a long row that the search misjudged lets the future in.
    for (int64_t k = 0; relation_.has_time() && k < count; ++k) {
      if (relation_.time_of(out[k]) > frontier_.time_of(i)) {
        relation_.fail(Fault::Kind::UnsortedTimes, node);
      }
    }
  }

 private:
  const Relation& relation_;
  const Frontier& frontier_;
  const Rule& rule_;
  const bool lists_;
  Chooser chooser_;
  std::vector<int64_t> listed_;
  std::vector<double> weights_;
};

}  // namespace

Picks pick(const Relation& relation, const Frontier& frontier, const Rule& rule, Streams& streams) {
  Picks picks;
  picks.offsets.resize(frontier.count + 1);
  const uint64_t first_stream = std::exchange(streams.used, streams.used + frontier.count);
  if (frontier.count == 0 || (rule.count == 0 && !rule.share)) return picks;

  const auto candidates = scratch<Span>(frontier.count);
  const int64_t reads = relation.has_time() || relation.weight ? 16 : 1;
  parallel_for(frontier.count, reads * kReadCost, [&](int64_t begin, int64_t end) {
    Picker picker(relation, frontier, rule);
    for (int64_t i = begin; i < end; ++i) candidates[i] = picker.candidates_of(i);
    for (int64_t i = begin; i < end; ++i) {
      picks.offsets[i + 1] = count_among(rule, candidates[i].count);
    }
  });
  sum_up(picks.offsets);

  const bool has_targets = relation.col.data;
  picks.edges = scratch<int64_t>(picks.count());
  picks.targets = scratch<int64_t>(has_targets ? picks.count() : 0);
  const int64_t* const offsets = picks.offsets.data();
  int64_t *const edges = picks.edges.get(), *const targets = picks.targets.get();
  const int64_t cost = (picks.count() / frontier.count + reads) * kReadCost;
  parallel_for(frontier.count, cost, [&](int64_t begin, int64_t end) {
    // Targets are read this many edges behind, by when they have come from memory.
    constexpr int64_t kLag = 64;
    Picker picker(relation, frontier, rule);
    int64_t read = offsets[begin];
    for (int64_t i = begin; i < end; ++i) {
      if (const int64_t count = offsets[i + 1] - offsets[i]) {
        const Random random(streams.seed, first_stream + i);
        picker.draw(i, candidates[i], count, random, edges + offsets[i]);
      }
      if (!has_targets) continue;
      for (int64_t k = offsets[i]; k < std::min(offsets[i + 1], offsets[i] + kLag); ++k) {
        __builtin_prefetch(relation.col.at(edges[k]));
      }
      for (const int64_t stop = offsets[i + 1] - (i + 1 < end ? kLag : 0); read < stop; ++read) {
        targets[read] = relation.target_of(edges[read]);
      }
    }
  });
  return picks;
}

void add_targets(Picks& picks, const Frontier& frontier, NodeSet& set) {
  const auto batches = scratch<int64_t>(set.is_disjoint() ? picks.count() : 0);
  for (int64_t i = 0; set.is_disjoint() && i < picks.rows(); ++i) {
    std::fill(batches.get() + picks.offsets[i], batches.get() + picks.offsets[i + 1],
              frontier.batches[i]);
  }
  set.add(picks.targets.get(), set.is_disjoint() ? batches.get() : nullptr, picks.count());
}

Picks pick_within(const Relation& relation, const Frontier& frontier, NodeSet& set) {
  Picks picks;
  picks.offsets.resize(frontier.count + 1);
  if (frontier.count == 0) return picks;
  const auto rows = scratch<Span>(frontier.count);
  parallel_for(frontier.count, kReadCost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) rows[i] = relation.row_of(frontier.nodes[i]);
  });
  int64_t lookups = 0;
  for (int64_t i = 0; i < frontier.count; ++i) {
    lookups = std::min(lookups + rows[i].count, int64_t{1} << 48);
  }
  set.expect_lookups(lookups);

  // How many edges a block of rows keeps is not known beforehand, so each has a list of its own.
  struct Kept {
    int64_t edge, target;
  };
  constexpr int64_t kBlock = 128, kRowsAhead = 4, kAtOnce = 512;
  std::vector<std::vector<Kept>> blocks((frontier.count + kBlock - 1) / kBlock);
  const int64_t block_count = blocks.size();
  parallel_for(block_count, 4 * lookups / block_count, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      std::vector<Kept>& kept = blocks[block];
      Kept recent[kAtOnce];
      int64_t pending = 0;
      for (int64_t i = block * kBlock; i < std::min((block + 1) * kBlock, frontier.count); ++i) {
        if (i + kRowsAhead < frontier.count) {
          const Span later = rows[i + kRowsAhead];
          for (int64_t k = 0; k < std::min<int64_t>(later.count, 32); k += 8) {
            __builtin_prefetch(relation.col.at(later.first + k));
          }
        }
        const int64_t before = kept.size() + pending, batch = frontier.batch_of(i);
        for (int64_t edge = rows[i].first, stop = edge + rows[i].count; edge < stop; ++edge) {
          const int64_t place = set.find(relation.target_of(edge), batch);
          if (relation.has_time() && relation.time_of(edge) > frontier.time_of(i)) continue;
          recent[pending] = {edge, place};
          pending += place >= 0;
          if (pending < kAtOnce) continue;
          kept.insert(kept.end(), recent, recent + std::exchange(pending, 0));
        }
        picks.offsets[i + 1] = kept.size() + pending - before;
      }
      kept.insert(kept.end(), recent, recent + pending);
    }
  });
  sum_up(picks.offsets);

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

void sort_rows(Picks& picks) {
  if (picks.count() == 0) return;
  parallel_for(picks.rows(), picks.count() / picks.rows() * 8, [&](int64_t begin, int64_t end) {
    std::vector<std::pair<int64_t, int64_t>> row;
    for (int64_t i = begin; i < end; ++i) {
      row.clear();
      for (int64_t at = picks.offsets[i]; at < picks.offsets[i + 1]; ++at) {
        row.emplace_back(picks.targets[at], picks.edges[at]);
      }
      std::sort(row.begin(), row.end());
      for (size_t k = 0, at = picks.offsets[i]; k < row.size(); ++k, ++at) {
        picks.targets[at] = row[k].first;
        picks.edges[at] = row[k].second;
      }
    }
  });
}

void write_rows(const Picks& picks, int64_t first, int64_t* out) {
  if (picks.count() == 0) return;
  parallel_for(picks.rows(), picks.count() / picks.rows() + 4, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      std::fill(out + picks.offsets[i], out + picks.offsets[i + 1], first + i);
    }
  });
}

}  // namespace opwheel::kernels::sampling
