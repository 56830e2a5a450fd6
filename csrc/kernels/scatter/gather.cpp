#include "kernels/scatter/gather.h"

#include <algorithm>
#include <cstring>

#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"

namespace opwheel::kernels {
namespace {

// Copies rows of Piece to 2 * Piece bytes, as two pieces that may overlap. With Piece 0, of any.
template <int Piece>
struct RowCopier {
  int64_t bytes;

  void operator()(const char* from, char* to) const {
    if constexpr (Piece == 0) {
      std::memcpy(to, from, bytes);
    } else {
      std::memcpy(to, from, Piece);
      if (bytes > Piece) std::memcpy(to + bytes - Piece, from + bytes - Piece, Piece);
    }
  }
};

// For a short row, a call of memcpy would cost more than the copy.
template <int Piece = 1, class Body>
void visit_row_copier(int64_t bytes, const Body& body) {
  constexpr int kLargestPiece = 64;
  if (bytes < 2 * Piece) return body(RowCopier<Piece>{bytes});
  if constexpr (Piece < kLargestPiece) {
    visit_row_copier<2 * Piece>(bytes, body);
  } else {
    body(RowCopier<0>{bytes});
  }
}

template <class T>
void gather_elements(const GroupIndex& groups, const T* src, T* out) {
  const auto copy_members = [&](int64_t batch, int64_t begin, int64_t end) {
    const int64_t width = groups.width;
    const int64_t* index = groups.of_batch(batch);
    const T* from = src + batch * groups.groups * width;
    T* to = out + batch * groups.members * width;
    for (int64_t row = begin * width; row < end * width; row += width) {
      for (int64_t k = 0; k < width; ++k) to[row + k] = from[index[row + k] * width + k];
    }
  };
  parallel_for_batches(groups.batches, groups.members, groups.width, copy_members);
}

template <class Copier>
void gather_rows(const GroupIndex& groups, Copier copier, const char* src, char* out) {
  const auto copy_members = [&](int64_t batch, int64_t begin, int64_t end) {
    const Copier copy = copier;
    const int64_t bytes = copy.bytes;
    const int64_t* index = groups.of_batch(batch);
    const char* from = src + batch * groups.groups * bytes;
    char* to = out + batch * groups.members * bytes;
    if (bytes >= kFewestBytesInWideRow) {
      return OPWHEEL_FOR_CPU(copy_wide_rows)(from, index + begin, end - begin, bytes, groups.sorted,
                                             to + begin * bytes);
    }
    for (int64_t member = begin; member < end; ++member)
      copy(from + index[member] * bytes, to + member * bytes);
  };
  parallel_for_batches(groups.batches, groups.members, groups.width, copy_members);
}

template <class Copier>
void copy_segments(const Segments& segments, Copier copier, const char* src, const char* initial,
                   char* out) {
  const auto copy_members = [&](int64_t batch, int64_t begin, int64_t end) {
    const Copier copy = copier;
    const int64_t bytes = copy.bytes, base = batch * segments.members * bytes;
    const int64_t* ptr = segments.of_batch(batch);
    const int64_t first = std::clamp(ptr[0], begin, end);
    const int64_t last = std::clamp(ptr[segments.groups], begin, end);
    const auto fill_uncovered = [&](int64_t from, int64_t to) {
      const int64_t at = base + from * bytes, size = (to - from) * bytes;
      initial ? std::memcpy(out + at, initial + at, size) : std::memset(out + at, 0, size);
    };
    fill_uncovered(begin, first);
    fill_uncovered(last, end);

    // Whole runs spare short segments a mispredicted loop; later segments overwrite the excess.
    constexpr int64_t kRun = 8, kWidestInRuns = 16;
    const int64_t runs_end = bytes <= kWidestInRuns ? last - kRun : 0;
    int64_t group = std::upper_bound(ptr, ptr + segments.groups + 1, first) - ptr - 1;
    char* const to = out + base;
    const char* row = src + (batch * segments.groups + group) * bytes;
    for (int64_t member = first; member < last; ++group, row += bytes) {
      const int64_t stop = std::min(ptr[group + 1], last);
      for (; member < stop && member < runs_end; member += kRun) {
        for (int64_t i = 0; i < kRun; ++i) copy(row, to + (member + i) * bytes);
      }
      for (; member < stop; ++member) copy(row, to + member * bytes);
      member = stop;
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
  if (groups.per_column) {
    return visit_bits(dtype, [&](auto bits) {
      using T = decltype(bits);
      gather_elements(groups, static_cast<const T*>(src), static_cast<T*>(out));
    });
  }
  visit_row_copier(groups.width * size_of(dtype), [&](auto copier) {
    gather_rows(groups, copier, static_cast<const char*>(src), static_cast<char*>(out));
  });
}

void gather_strided(const GroupIndex& groups, GroupStrides strides, DType dtype, const void* src,
                    void* out) {
  const int64_t width = groups.width;
  visit_bits(dtype, [&](auto bits) {
    using T = decltype(bits);
    const auto copy_members = [&](int64_t batch, int64_t begin, int64_t end) {
      const int64_t* const index = groups.of_batch(batch);
      const T* const from = static_cast<const T*>(src) + batch * strides.batch;
      T* const to = static_cast<T*>(out) + batch * groups.members * width;
      for (int64_t member = begin; member < end; ++member) {
        for (int64_t k = 0; k < width; ++k) {
          const int64_t group = index[groups.per_column ? member * width + k : member];
          to[member * width + k] = from[group * strides.group + k * strides.column];
        }
      }
    };
    parallel_for_batches(groups.batches, groups.members, width, copy_members);
  });
}

void gather_segments(const Segments& segments, DType dtype, const void* src, const void* initial,
                     void* out) {
  if (segments.width == 0) return;
  visit_row_copier(segments.width * size_of(dtype), [&](auto copier) {
    copy_segments(segments, copier, static_cast<const char*>(src),
                  static_cast<const char*>(initial), static_cast<char*>(out));
  });
}

void copy_filled_groups(const GroupIndex& groups, DType dtype, const void* src, void* out) {
  const int64_t bytes = groups.width * size_of(dtype);
  const auto copy_for_first_members = [&](int64_t batch, int64_t begin, int64_t end) {
    const int64_t* const index = groups.of_batch(batch);
    for (int64_t member = begin; member < end; ++member) {
      if (member > 0 && index[member] == index[member - 1]) continue;
      const int64_t at = (batch * groups.groups + index[member]) * bytes;
      std::memcpy(static_cast<char*>(out) + at, static_cast<const char*>(src) + at, bytes);
    }
  };
  parallel_for_batches(groups.batches, groups.members, groups.width, copy_for_first_members);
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
