#include "kernels/scatter/in_place.h"

#include <algorithm>

#include "kernels/common/combine.h"
#include "kernels/common/index_loop.h"
#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"
#include "kernels/common/simd.h"

namespace opwheel::kernels {
namespace {

// The members are cut into parts, each with a table of its own, so that threads can share them.
// The count depends on the shapes alone, and so does the order of every sum.
int64_t count_parts(const GroupIndex& groups, Reduce reduce) {
  // One part's product may overflow where another's is 0.
  if (reduce == Reduce::Product) return 1;
  constexpr int64_t kSmallestPart = 32768, kMembersPerGroup = 4, kMostParts = 8;
  const int64_t part = std::max(kSmallestPart / groups.width + 1, kMembersPerGroup * groups.groups);
  const int64_t most = std::min(kMostParts, groups.members / part);
  int64_t parts = 1;
  while (2 * parts <= most) parts *= 2;
  return parts;
}

template <class T, Reduce R>
class Tables {
 public:
  using W = Wide<T>;

  Tables(const Reduction& reduction, const GroupIndex& groups)
      : reduction_(reduction),
        groups_(groups),
        parts_(count_parts(groups, R)),
        size_(groups.batches * groups.groups * groups.width),
        counts_size_(is_mean(reduction.reduce) ? size_ / groups.width * groups.index_width() : 0),
        values_(scratch<W>(parts_ - kSharesOut, size_)),
        winners_(has_winner(R) ? scratch<int64_t>(parts_ - 1, size_) : nullptr),
        counts_(counts_size_ ? scratch<int64_t>(parts_, counts_size_) : nullptr) {}

  void run() const {
    const int64_t members = groups_.members;
    const auto reduce_part = [&](int64_t task, int64_t first_column, int64_t last_column) {
      const int64_t part = task % parts_;
      const Task own{
          task / parts_, part,       members * part / parts_, members * (part + 1) / parts_,
          first_column,  last_column};
      start(own);
      if (groups_.per_column) return add_members<0>(own);
      static_assert(kWidestRowInPlace == 4);
      switch (groups_.width) {
        case 1: return add_members<1>(own);
        case 2: return add_members<2>(own);
        case 3: return add_members<3>(own);
        default: return add_members<4>(own);
      }
    };
    parallel_for_columns(groups_.batches * parts_, groups_.width, members / parts_ + groups_.groups,
                         reduce_part);
    if (parts_ == 1 && kSharesOut && !has_winner(R) && !counts_) return;
    parallel_for(size_ / groups_.width, parts_ * groups_.width,
                 [&](int64_t begin, int64_t end) { finish(begin, end); });
  }

 private:
  // The first part's table is the output itself, if that is wide.
  static constexpr bool kSharesOut = std::is_same_v<T, W>;

  struct Task {
    int64_t batch, part, first_member, last_member, first_column, last_column;
  };

  W* values(int64_t part) const {
    if (kSharesOut && part == 0) return static_cast<W*>(reduction_.out);
    return values_.get() + (part - kSharesOut) * size_;
  }
  int64_t* winners(int64_t part) const {
    return part == 0 || !has_winner(R) ? reduction_.arg : winners_.get() + (part - 1) * size_;
  }
  int64_t* counts(int64_t part) const { return counts_.get() + part * counts_size_; }

  // No integer stands outside the values as infinity does, so there a group's first member leads.
  bool first_leads(int64_t part) const {
    return std::is_integral_v<T> && (part > 0 || !reduction_.initial);
  }

  // With a mask, since a branch here would be mispredicted often.
  static int64_t winner_of(W value, int64_t member, W best, int64_t holder, bool leads,
                           int64_t none) {
    const int64_t wins = -static_cast<int64_t>(beats<R>(value, best) | (leads && holder == none));
    return (member & wins) | (holder & ~wins);
  }

  void start(const Task task) const {
    const T* const initial = task.part == 0 ? static_cast<const T*>(reduction_.initial) : nullptr;
    const int64_t width = groups_.width, columns = task.last_column - task.first_column;
    const auto start_run = [&](int64_t at, int64_t count) {
      W* const table = values(task.part) + at;
      if (initial) {
        for (int64_t i = 0; i < count; ++i) table[i] = load<1>(initial + at + i);
      } else {
        // Only -0 leaves every sum as it is.
        constexpr W kStart = identity<R, W>();
        std::fill_n(table, count, R == Reduce::Sum && task.part > 0 ? -W{0} : kStart);
      }
      if (has_winner(R)) std::fill_n(winners(task.part) + at, count, groups_.members);
      const int64_t sharing = groups_.per_column ? 1 : width;
      if (counts_) std::fill_n(counts(task.part) + at / sharing, count / sharing, 0);
    };
    const int64_t first_row = task.batch * groups_.groups;
    if (columns == width) return start_run(first_row * width, groups_.groups * width);
    for (int64_t row = first_row; row < first_row + groups_.groups; ++row) {
      start_run(row * width + task.first_column, columns);
    }
  }

  // Width is that of the rows, or 0 with an index for each column.
  template <int Width>
  void add_members(const Task task) const {
    const int64_t width = Width ? Width : groups_.width, none = groups_.members;
    const int64_t first_row = task.batch * groups_.groups;
    const int64_t first = Width ? 0 : task.first_column, last = Width ? Width : task.last_column;
    const int64_t* const index = groups_.of_batch(task.batch);
    const T* const src = static_cast<const T*>(reduction_.src) + task.batch * none * width;
    W* const table = values(task.part) + first_row * width;
    int64_t* const arg = has_winner(R) ? winners(task.part) + first_row * width : nullptr;
    int64_t* const sizes = counts_ ? counts(task.part) + first_row * (Width ? 1 : width) : nullptr;
    const bool leads = first_leads(task.part);
    const auto add = [=](int64_t member, int64_t group) {
      if (R == Reduce::Sum && Width && sizes) ++sizes[group];
      for (int64_t k = first; k < last; ++k) {
        const int64_t to = (Width ? group : index[member * width + k]) * width + k;
        const W value = load<1>(src + member * width + k);
        if (R == Reduce::Sum && !Width && sizes) ++sizes[to];
        if constexpr (has_winner(R))
          arg[to] = winner_of(value, member, table[to], arg[to], leads, none);
        table[to] = combine<R>(table[to], value);
      }
    };
    if constexpr (Width == 1)
      return for_each_index(index, task.first_member, task.last_member, add);
    for (int64_t member = task.first_member; member < task.last_member; ++member) {
      constexpr int64_t kAhead = 4;
      for (int64_t k = first; !Width && k < last && member + kAhead < none; ++k) {
        const int64_t later = index[(member + kAhead) * width + k] * width + k;
        __builtin_prefetch(table + later, 1);
        if (has_winner(R)) __builtin_prefetch(arg + later, 1);
      }
      add(member, Width ? index[member] : 0);
    }
  }

  // Merges the later parts into the first, for some rows of the output, and writes those.
  void finish(int64_t first_row, int64_t last_row) const {
    const int64_t width = groups_.width, none = groups_.members, columns = groups_.index_width();
    const int64_t begin = first_row * width, end = last_row * width;
    W* const table = values(0);
    int64_t* const arg = winners(0);
    for (int64_t part = 1; part < parts_; ++part) {
      const W* const later = values(part);
      const int64_t* const later_arg = winners(part);
      const bool leads = first_leads(0);
      for (int64_t i = begin; i < end; ++i) {
        if constexpr (has_winner(R))
          arg[i] = winner_of(later[i], later_arg[i], table[i], arg[i], leads, none);
        table[i] = combine<R>(table[i], later[i]);
      }
      for (int64_t i = first_row * columns; counts_ && i < last_row * columns; ++i) {
        counts(0)[i] += counts(part)[i];
      }
    }
    if (has_winner(R) && !reduction_.initial) {
      for (int64_t i = begin; i < end; ++i) table[i] = arg[i] == none ? 0 : table[i];
    }
    for (int64_t row = first_row; R == Reduce::Sum && counts_ && row < last_row; ++row) {
      for (int64_t k = 0; k < width; ++k) {
        const int64_t size = counts(0)[row * columns + (columns > 1 ? k : 0)];
        table[row * width + k] = mean_of<W>(table[row * width + k], size, reduction_.reduce);
      }
    }
    T* const out = static_cast<T*>(reduction_.out);
    for (int64_t i = begin; !kSharesOut && i < end; ++i) store<1>(out + i, table[i]);
  }

  const Reduction reduction_;
  const GroupIndex groups_;
  const int64_t parts_, size_, counts_size_;
  const Scratch<W> values_;
  const Scratch<int64_t> winners_, counts_;
};

}  // namespace

void scatter_in_place(const Reduction& reduction, const GroupIndex& groups) {
  visit_floating_or_int64(reduction.dtype, [&](auto element) {
    visit_reduce(reduction.reduce, [&](auto tag) {
      Tables<decltype(element), decltype(tag)::value>(reduction, groups).run();
    });
  });
}

}  // namespace opwheel::kernels
