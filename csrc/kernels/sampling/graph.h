// A graph as the samplers see it.
//
// Note [A batch costs what it samples]
// The graph may be a file that is larger than memory. So nothing here converts, copies or scans
// it: it is read where it lies, with its own dtype and stride, and each value is checked as it is
// read. That makes these the only kernels that do not trust their input. They throw a Fault, which
// the op puts into words.
#pragma once

#include <cstdint>
#include <optional>

#include "kernels/common/dtype.h"

namespace opwheel::kernels::sampling {

// Edges that are next to each other.
struct Span {
  int64_t first, count;
};

// A vector in a caller's memory.
struct Column {
  const char* data = nullptr;
  int64_t size = 0, step = 0;  // the step is in bytes
  DType dtype = DType::Int64;

  const char* at(int64_t i) const { return data + i * step; }
  // Asks memory for the first cache lines of a span.
  void prefetch(Span span) const {
    for (int64_t k = 0; k < span.count + 7 && k < 64; k += 8) {
      __builtin_prefetch(at(span.first + (k < span.count ? k : span.count)));
    }
  }
  // Of int32 or int64.
  int64_t operator[](int64_t i) const {
    return dtype == DType::Int64 ? *reinterpret_cast<const int64_t*>(at(i))
                                 : *reinterpret_cast<const int32_t*>(at(i));
  }
};

struct Fault {
  enum class Kind {
    NoRow,           // the node is past the end of rowptr
    BadRow,          // its pointers fall, or leave col
    NegativeTarget,  // of the edge
    NoTime,          // the edge's target is past the end of node_time
    UnsortedTimes,   // of the node's edges
    BadWeight,       // of the edge
    NoWeight,        // all of the node's are 0
    Changed,         // two reads of one value differed
  };

  Kind kind;
  int64_t relation;
  int64_t where;  // the node or the edge
  double weight = 0;
};

// The edges from one type of node to another, in CSR form.
struct Relation {
  Column rowptr, col;
  std::optional<Column> weight{}, edge_time{}, target_time{};
  int64_t number = 0, source = 0, target = 0;  // its place among the relations, and its two types

  bool has_time() const { return edge_time || target_time; }

  [[noreturn]] void fail(Fault::Kind kind, int64_t where) const {
    throw Fault{kind, number, where};
  }

  Span row_of(int64_t node) const {
    if (node >= rowptr.size - 1) fail(Fault::Kind::NoRow, node);
    const int64_t first = rowptr[node], end = rowptr[node + 1];
    if (first < 0 || end < first || end > col.size) fail(Fault::Kind::BadRow, node);
    return {first, end - first};
  }

  // It may have no row, as in a matrix that is not square.
  int64_t target_of(int64_t edge) const {
    const int64_t node = col[edge];
    if (node < 0) fail(Fault::Kind::NegativeTarget, edge);
    return node;
  }

  int64_t time_of(int64_t edge) const {
    if (edge_time) return (*edge_time)[edge];
    const int64_t node = target_of(edge);
    if (node >= target_time->size) fail(Fault::Kind::NoTime, edge);
    return (*target_time)[node];
  }
};

// Nodes whose edges are wanted. None is negative.
struct Frontier {
  const int64_t* nodes;
  int64_t count;
  // With disjoint subgraphs, that of each node; and with times, the latest that each may see.
  const int64_t* batches = nullptr;
  const int64_t* time_of_batch = nullptr;

  int64_t batch_of(int64_t i) const { return batches ? batches[i] : 0; }
  int64_t time_of(int64_t i) const { return time_of_batch[batches[i]]; }
};

}  // namespace opwheel::kernels::sampling
