#include "kernels/sampling/picks.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "kernels/common/parallel.h"
#include "kernels/common/simd.h"
#include "kernels/sampling/chooser.h"
#include "kernels/sampling/times.h"

namespace opwheel::kernels::sampling {
namespace {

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

struct Row {
  Span whole, candidates;
};

// One thread's part of `pick`.
class Picker {
 public:
  Picker(const Relation& relation, const Frontier& frontier, const Rule& rule)
      : relation_(relation),
        frontier_(frontier),
        rule_(rule),
        lists_(relation.has_time() && rule.temporal == Temporal::Unsorted) {}

  // Where they are listed, only their count means anything.
  Span candidates_of(int64_t i, Span row) {
    if (!relation_.has_time()) return row;
    if (lists_) {
      list_edges_until(relation_, row, frontier_.time_of(i), listed_);
      return {0, static_cast<int64_t>(listed_.size())};
    }
    const Span early = edges_until(relation_, frontier_.nodes[i], row, frontier_.time_of(i));
    if (rule_.temporal != Temporal::Last || rule_.count < 0) return early;
    const int64_t count = std::min(early.count, rule_.count);
    return {early.first + early.count - count, count};
  }

  void draw(int64_t i, Row row, int64_t count, Random random, int64_t* out) {
    const int64_t node = frontier_.nodes[i];
    const Span candidates = row.candidates;
    if (lists_ && candidates_of(i, row.whole).count != candidates.count) {
      relation_.fail(Fault::Kind::Changed, node);
    }
    const auto edge_at = [&](int64_t k) { return lists_ ? listed_[k] : candidates.first + k; };
    const bool replace = replaces(rule_, candidates.count);
    if (!replace && count == candidates.count) {
      std::iota(out, out + count, 0);
    } else if (!relation_.weight) {
      chooser_.uniform(candidates.count, count, replace, random, out);
    } else {
      if (!chooser_.weighted(weights_of(candidates), count, replace, random, out)) {
        relation_.fail(Fault::Kind::NoWeight, node);
      }
    }
    for (int64_t k = 0; k < count; ++k) out[k] = edge_at(out[k]);
    if (!relation_.has_time() || row.whole.count <= kShortRow) return;
    // So not even a row that the search misjudged lets the future in.
    for (int64_t k = 0; k < count; ++k) {
      if (relation_.time_of(out[k]) > frontier_.time_of(i)) {
        relation_.fail(Fault::Kind::UnsortedTimes, node);
      }
    }
  }

 private:
  // In a disjoint sample a hub comes once for each batch, so its sums are kept.
  Weights& weights_of(Span candidates) {
    constexpr int64_t kLongRow = 256, kMostKept = 1 << 20;
    Weights* weights = &weights_;
    if (frontier_.batches && !lists_ && candidates.count >= kLongRow) {
      if (kept_ > kMostKept && !hubs_.count(candidates.first)) hubs_.clear(), kept_ = 0;
      weights = &hubs_[candidates.first];
      if (static_cast<int64_t>(weights->values.size()) == candidates.count) return *weights;
      kept_ += candidates.count;
    }
    weights->values.resize(candidates.count);
    for (int64_t k = 0; k < candidates.count; ++k) {
      weights->values[k] = weight_of(relation_, lists_ ? listed_[k] : candidates.first + k);
    }
    weights->sum_up();
    return *weights;
  }

  const Relation& relation_;
  const Frontier& frontier_;
  const Rule& rule_;
  const bool lists_;
  Chooser chooser_;
  std::vector<int64_t> listed_;
  Weights weights_;
  std::map<int64_t, Weights> hubs_;  // by their first edges
  int64_t kept_ = 0;
};

}  // namespace

void Picks::sum_counts() {
  for (size_t i = 1; i < offsets.size(); ++i) {
    if (__builtin_add_overflow(offsets[i - 1], offsets[i], &offsets[i])) throw std::bad_alloc();
  }
}

Picks pick(const Relation& relation, const Frontier& frontier, const Rule& rule, Streams& streams) {
  Picks picks;
  picks.offsets.resize(frontier.count + 1);
  const uint64_t first_stream = std::exchange(streams.used, streams.used + frontier.count);
  if (frontier.count == 0 || (rule.count == 0 && !rule.share)) return picks;

  const auto rows = scratch<Row>(frontier.count);
  const int64_t reads = relation.has_time() || relation.weight ? 16 : 1;
  parallel_for(frontier.count, reads * kReadCost, [&](int64_t begin, int64_t end) {
    Picker picker(relation, frontier, rule);
    for (int64_t i = begin; i < end; ++i) rows[i].whole = relation.row_of(frontier.nodes[i]);
    for (int64_t i = begin; i < end; ++i) {
      if (relation.has_time() && i + kRowsAhead < end) {
        (relation.edge_time ? *relation.edge_time : relation.col)
            .prefetch(rows[i + kRowsAhead].whole);
      }
      rows[i].candidates = picker.candidates_of(i, rows[i].whole);
      picks.offsets[i + 1] = count_among(rule, rows[i].candidates.count);
    }
  });
  picks.sum_counts();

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
      if (relation.weight && i + kRowsAhead < end)
        relation.weight->prefetch(rows[i + kRowsAhead].whole);
      if (const int64_t count = offsets[i + 1] - offsets[i]) {
        const Random random(streams.seed, first_stream + i);
        picker.draw(i, rows[i], count, random, edges + offsets[i]);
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
