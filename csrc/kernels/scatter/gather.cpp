#include "kernels/scatter/gather.h"

#include <algorithm>
#include <cstring>

#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"

namespace opwheel::kernels {
namespace {

template <class T>
void copy_row(const T* from, int64_t width, T* to) {
  if (width == 1) {
    *to = *from;
  } else {
    std::memcpy(to, from, width * sizeof(T));
  }
}

template <class T>
void gather_indexed(const GroupIndex& groups, const T* src, T* out) {
  const auto copy_members = [&](int64_t batch, int64_t begin, int64_t end) {
    constexpr int64_t kAhead = 8, kLine = 64 / sizeof(T), kMostFetched = 8 * kLine;
    const int64_t width = groups.width;
    const int64_t* index = groups.of_batch(batch);
    const T* from = src + batch * groups.groups * width;
    T* to = out + batch * groups.members * width;
    if (groups.per_column) {
      for (int64_t row = begin * width; row < end * width; row += width) {
        for (int64_t k = 0; k < width; ++k) to[row + k] = from[index[row + k] * width + k];
      }
      return;
    }
    const int64_t fetched = groups.sorted || width == 1 ? 0 : std::min(width, kMostFetched);
    for (int64_t member = begin; member < end; ++member) {
      for (int64_t k = 0; k < fetched && member + kAhead < end; k += kLine) {
        __builtin_prefetch(from + index[member + kAhead] * width + k);
      }
      copy_row(from + index[member] * width, width, to + member * width);
    }
  };
  parallel_for_batches(groups.batches, groups.members, groups.width, copy_members);
}

template <class T>
void copy_segments(const Segments& segments, const T* src, const T* initial, T* out) {
  const auto copy_members = [&](int64_t batch, int64_t begin, int64_t end) {
    const int64_t width = segments.width, base = batch * segments.members * width;
    const int64_t* ptr = segments.of_batch(batch);
    const int64_t first = std::clamp(ptr[0], begin, end);
    const int64_t last = std::clamp(ptr[segments.groups], begin, end);
    const auto fill_uncovered = [&](int64_t from, int64_t to) {
      for (int64_t i = base + from * width; i < base + to * width; ++i) {
        out[i] = initial ? initial[i] : 0;
      }
    };
    fill_uncovered(begin, first);
    fill_uncovered(last, end);

    int64_t group = std::upper_bound(ptr, ptr + segments.groups + 1, first) - ptr - 1;
    for (int64_t member = first; member < last; ++group) {
      const T* row = src + (batch * segments.groups + group) * width;
      for (const int64_t stop = std::min(ptr[group + 1], last); member < stop; ++member) {
        copy_row(row, width, out + base + member * width);
      }
    }
  };
  parallel_for_batches(segments.batches, segments.members, segments.width, copy_members);
}

// Calls `body(at_group, at_member)` with flat offsets; at_member is -1 where there is no winner.
template <class Body>
void for_each_winner(const Extents& extents, const int64_t* arg, const Body& body) {
  const auto visit_groups = [&](int64_t batch, int64_t begin, int64_t end) {
    const int64_t width = extents.width, members = extents.members;
    for (int64_t group = begin; group < end; ++group) {
      const int64_t row = (batch * extents.groups + group) * width;
      for (int64_t k = 0; k < width; ++k) {
        const int64_t member = arg[row + k];
        body(row + k,
             member >= 0 && member < members ? (batch * members + member) * width + k : -1);
      }
    }
  };
  parallel_for_batches(extents.batches, extents.groups, extents.width, visit_groups);
}

}  // namespace

void gather(const GroupIndex& groups, DType dtype, const void* src, void* out) {
  if (groups.width == 0) return;
  visit_bits(dtype, [&](auto bits) {
    using T = decltype(bits);
    gather_indexed(groups, static_cast<const T*>(src), static_cast<T*>(out));
  });
}

void gather_segments(const Segments& segments, DType dtype, const void* src, const void* initial,
                     void* out) {
  if (segments.width == 0) return;
  visit_bits(dtype, [&](auto bits) {
    using T = decltype(bits);
    copy_segments(segments, static_cast<const T*>(src), static_cast<const T*>(initial),
                  static_cast<T*>(out));
  });
}

void read_winners(const Extents& extents, const int64_t* arg, DType dtype, const void* src,
                  void* out) {
  if (extents.width == 0) return;
  visit_bits(dtype, [&](auto bits) {
    using T = decltype(bits);
    for_each_winner(extents, arg, [=](int64_t group, int64_t member) {
      static_cast<T*>(out)[group] = member < 0 ? 0 : static_cast<const T*>(src)[member];
    });
  });
}

void write_winners(const Extents& extents, const int64_t* arg, DType dtype, const void* src,
                   void* out) {
  if (extents.width == 0) return;
  fill_zero(out, extents.batches * extents.members * extents.width * size_of(dtype));
  visit_bits(dtype, [&](auto bits) {
    using T = decltype(bits);
    // A member is in one group only, so no two threads write the same element.
    for_each_winner(extents, arg, [=](int64_t group, int64_t member) {
      if (member >= 0) static_cast<T*>(out)[member] = static_cast<const T*>(src)[group];
    });
  });
}

}  // namespace opwheel::kernels
