// The two steps from which every sampler is made: drawing edges, and keeping those within a set.
#pragma once

#include "kernels/sampling/node_set.h"

namespace opwheel::kernels::sampling {

// A read at a random place costs about as much as this many in a row.
constexpr int64_t kReadCost = 16;
// How far ahead a row is fetched.
constexpr int64_t kRowsAhead = 8;

// Some edges of each node of a frontier, in CSR form.
struct Picks {
  std::vector<int64_t> offsets{0};
  Scratch<int64_t> edges, targets;

  int64_t rows() const { return offsets.size() - 1; }
  int64_t count() const { return offsets.back(); }
  // Where each offset holds the count of the row before it.
  void sum_counts();
};

enum class Temporal {
  Uniform,
  Last,
  Unsorted,  // uniform, over rows that are not sorted by time
};

enum class Replace { Never, Always, WhereEdgesAreMore };

struct Rule {
  int64_t count;  // of each node; all, if negative
  Replace replace = Replace::Never;
  Temporal temporal = Temporal::Uniform;
  std::optional<double> share{};  // of each node's edges, in place of `count`
};

// Gives each node that is ever expanded a stream of its own, whatever thread expands it.
struct Streams {
  uint64_t seed, used = 0;
};

// Without a `col` that has memory, it gives no targets.
Picks pick(const Relation& relation, const Frontier& frontier, const Rule& rule, Streams& streams);

// Lets the targets join `set`, and replaces them by their places.
void add_targets(Picks& picks, const Frontier& frontier, NodeSet& set);

// Every edge that leads into `set` and is early enough, with the target's place there.
Picks pick_within(const Relation& relation, const Frontier& frontier, const NodeSet& set);

// Orders each row by its targets.
void sort_rows(Picks& picks);

// For each edge, its row plus `first`.
void write_rows(const Picks& picks, int64_t first, int64_t* out);

}  // namespace opwheel::kernels::sampling
