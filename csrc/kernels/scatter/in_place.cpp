#include "kernels/scatter/in_place.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>
#include <mutex>
#include <vector>

#include "kernels/common/careful_sum.h"
#include "kernels/common/index_loop.h"
#include "kernels/common/memory.h"
#include "kernels/common/overflow.h"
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
  using W = Running<T, R>;

  Tables(const Reduction& reduction, const GroupIndex& groups)
      : reduction_(reduction),
        groups_(groups),
        parts_(count_parts(groups, R)),
        size_(groups.batches * groups.groups * groups.width),
        counts_size_(size_ / groups.width * groups.index_width()),
        values_(scratch<W>(parts_ - kSharesOut, size_)),
        winners_(has_winner(R) ? scratch<int64_t>(parts_ - 1, size_) : nullptr),
        counts_(is_mean(reduction.reduce) ? scratch<int64_t>(parts_, counts_size_) : nullptr),
        terms_(kInBlocks ? scratch<uint8_t>(parts_, counts_size_) : nullptr),
        blocks_(kInBlocks ? parts_ : 0) {}

  // False if a sum overflowed.
  bool run() {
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
    std::atomic<bool> fits{true};
    parallel_for_columns(groups_.batches * parts_, groups_.width, members / parts_ + groups_.groups,
                         [&](int64_t task, int64_t first, int64_t last) {
                           if (overflows([&] { reduce_part(task, first, last); }) && kInBlocks)
                             fits = false;
                         });
    for (size_t part = 1; part < blocks_.size(); ++part) {
      for (const auto& [at, sum] : blocks_[part]) blocks_[0][at] += sum;
    }
    const bool has_blocks = kInBlocks && !blocks_[0].empty();
    if (parts_ == 1 && kSharesOut && !has_winner(R) && !counts_ && !has_blocks) return fits;
    parallel_for(size_ / groups_.width, parts_ * groups_.width, [&](int64_t begin, int64_t end) {
      if (overflows([&] { finish(begin, end); }) && kInBlocks) fits = false;
    });
    return fits;
  }

 private:
  // The first part's table is the output itself, if that has the type.
  static constexpr bool kSharesOut = std::is_same_v<T, W>;
  // See Note [Sums of groups]. The blocks are those of reduce_rows, so that it makes no difference
  // whether an index is expanded or repeated.
  static constexpr bool kInBlocks = R == Reduce::Sum && !std::is_integral_v<T>;

  // The sum of an element's full blocks, by its place in the table.
  using Blocks = std::map<int64_t, double>;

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
  uint8_t* terms(int64_t part) const { return terms_.get() + part * counts_size_; }

  [[gnu::cold, gnu::noinline]] static void end_block(W* table, int64_t first, int64_t count,
                                                     Blocks& blocks) {
    for (int64_t at = first; at < first + count; ++at) blocks[at] += std::exchange(table[at], 0);
  }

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
      if (kInBlocks) std::fill_n(terms(task.part) + at / sharing, count / sharing, 0);
    };
    const int64_t first_row = task.batch * groups_.groups;
    if (columns == width) return start_run(first_row * width, groups_.groups * width);
    for (int64_t row = first_row; row < first_row + groups_.groups; ++row) {
      start_run(row * width + task.first_column, columns);
    }
  }

  // Width is that of the rows, or 0 with an index for each column.
  template <int Width>
  void add_members(const Task task) {
    const int64_t width = Width ? Width : groups_.width, none = groups_.members;
    const int64_t first_row = task.batch * groups_.groups;
    const int64_t first = Width ? 0 : task.first_column, last = Width ? Width : task.last_column;
    const int64_t* const index = groups_.of_batch(task.batch);
    const T* const src = static_cast<const T*>(reduction_.src) + task.batch * none * width;
    W* const table = values(task.part) + first_row * width;
    int64_t* const arg = has_winner(R) ? winners(task.part) + first_row * width : nullptr;
    int64_t* const sizes = counts_ ? counts(task.part) + first_row * (Width ? 1 : width) : nullptr;
    const bool leads = first_leads(task.part);
    uint8_t* const added = kInBlocks ? terms(task.part) + first_row * (Width ? 1 : width) : nullptr;
    Blocks blocks;
    const auto count_term = [=, whole = values(task.part),
                             &blocks](int64_t counter) __attribute__((always_inline)) {
      constexpr int64_t kSharing = Width ? Width : 1;
      if (kInBlocks && __builtin_expect(++added[counter] % kTermsPerBlock == 0, false)) {
        end_block(whole, first_row * width + counter * kSharing, kSharing, blocks);
      }
    };
    const auto add = [=](int64_t member, int64_t group) __attribute__((always_inline)) {
      if (R == Reduce::Sum && Width && sizes) ++sizes[group];
      for (int64_t k = first; k < last; ++k) {
        const int64_t to = (Width ? group : index[member * width + k]) * width + k;
        const W value = load<1>(src + member * width + k);
        if (R == Reduce::Sum && !Width && sizes) ++sizes[to];
        if constexpr (has_winner(R))
          arg[to] = winner_of(value, member, table[to], arg[to], leads, none);
        table[to] = combine<R>(table[to], value);
        if (!Width) count_term(to);
      }
      if (Width) count_term(group);
    };
    if constexpr (Width == 1) for_each_index(index, task.first_member, task.last_member, add);
    for (int64_t member = task.first_member; Width != 1 && member < task.last_member; ++member) {
      constexpr int64_t kAhead = 4;
      for (int64_t k = first; !Width && k < last && member + kAhead < none; ++k) {
        const int64_t later = index[(member + kAhead) * width + k] * width + k;
        __builtin_prefetch(table + later, 1);
        if (has_winner(R)) __builtin_prefetch(arg + later, 1);
        if (kInBlocks) __builtin_prefetch(added + later, 1);
      }
      add(member, Width ? index[member] : 0);
    }
    if (blocks.empty()) return;
    const std::lock_guard<std::mutex> lock(mutex_);
    blocks_[task.part].merge(blocks);
  }

  // Merges the later parts into the first, for some rows of the output, and writes those.
  void finish(int64_t first_row, int64_t last_row) {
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
    const auto for_each_long = [&](const auto& body) {
      if (!kInBlocks) return;
      auto each = blocks_[0].lower_bound(begin);
      for (; each != blocks_[0].end() && each->first < end; ++each) body(each->first, each->second);
    };
    for_each_long([&](int64_t at, double& total) { total += table[at]; });
    for (int64_t row = first_row; R == Reduce::Sum && counts_ && row < last_row; ++row) {
      for (int64_t k = 0; k < width; ++k) {
        const int64_t size = counts(0)[row * columns + (columns > 1 ? k : 0)];
        table[row * width + k] = mean_of<W>(table[row * width + k], size, reduction_.reduce);
      }
    }
    for_each_long([&](int64_t at, double total) {
      table[at] =
          static_cast<W>(counts_ ? total / counts(0)[columns > 1 ? at : at / width] : total);
    });
    T* const out = static_cast<T*>(reduction_.out);
    for (int64_t i = begin; !kSharesOut && i < end; ++i)
      store<1>(out + i, static_cast<Wide<T>>(table[i]));
  }

  const Reduction reduction_;
  const GroupIndex groups_;
  const int64_t parts_, size_, counts_size_;
  const Scratch<W> values_;
  const Scratch<int64_t> winners_, counts_;
  const Scratch<uint8_t> terms_;  // counted as counts_ is
  std::vector<Blocks> blocks_;    // by part
  std::mutex mutex_;
};

// Writes all integers, or the floats that are not finite.
template <class T>
void sum_carefully(const Reduction& reduction, const GroupIndex& groups) {
  using Sum = CarefulSum<Wide<T>>;
  struct Group {
    Sum sum;
    int64_t size;
  };
  const int64_t width = groups.width;
  const auto table = scratch<Group>(groups.batches, groups.groups, width);
  const T* const initial = static_cast<const T*>(reduction.initial);
  T* const out = static_cast<T*>(reduction.out);
  const auto sum_columns = [&](int64_t batch, int64_t first, int64_t last) {
    const auto for_each_element = [&](const auto& body) {
      for (int64_t row = batch * groups.groups; row < (batch + 1) * groups.groups; ++row) {
        for (int64_t k = first; k < last; ++k) body(row * width + k);
      }
    };
    for_each_element(
        [&](int64_t at) { table[at] = {Sum::of(initial ? load<1>(initial + at) : 0), 0}; });
    const int64_t* const index = groups.of_batch(batch);
    const T* const src = static_cast<const T*>(reduction.src) + batch * groups.members * width;
    for (int64_t member = 0; member < groups.members; ++member) {
      for (int64_t k = first; k < last; ++k) {
        const int64_t id = index[groups.per_column ? member * width + k : member];
        Group& group = table[(batch * groups.groups + id) * width + k];
        group = {group.sum + Sum::of(load<1>(src + member * width + k)), group.size + 1};
      }
    }
    for_each_element([&](int64_t at) {
      if (!std::is_integral_v<T> && std::isfinite(load<1>(out + at))) return;
      store<1>(out + at, table[at].sum.result(table[at].size, reduction.reduce));
    });
  };
  parallel_for_columns(groups.batches, width, groups.members + groups.groups, sum_columns);
}

}  // namespace

void scatter_in_place(const Reduction& reduction, const GroupIndex& groups) {
  visit_floating_or_int64(reduction.dtype, [&](auto element) {
    using T = decltype(element);
    // No flag tells of an integer that wraps.
    if (std::is_integral_v<T> && is_mean(reduction.reduce))
      return sum_carefully<T>(reduction, groups);
    visit_reduce(reduction.reduce, [&](auto tag) {
      if (!Tables<T, decltype(tag)::value>(reduction, groups).run())
        sum_carefully<T>(reduction, groups);
    });
  });
}

}  // namespace opwheel::kernels
