// A radix sort. One pass deals the values into buckets by their highest bits, and each bucket is
// then sorted within the cache. A key is a value less the lowest one.
#include "kernels/sparse/index_sort.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"

namespace opwheel::kernels {
namespace {

// More places to write to than this would not stay in the first cache.
constexpr int kMostDigitBits = 11;
constexpr int kBucketBits = 13;
constexpr int64_t kSmallestPart = 16384, kMostForInsertion = 32;

int width_of(uint64_t number) { return number ? 64 - __builtin_clzll(number) : 0; }
uint64_t mask_of(int bits) { return bits < 64 ? (uint64_t{1} << bits) - 1 : UINT64_MAX; }

// A digit has about as many values as there are items, at most.
int passes_over(int bits, int count_bits) {
  const int widest = std::clamp(count_bits, 1, kMostDigitBits);
  return (bits + widest - 1) / widest;
}

// Enough that an average bucket fits the cache, and more where that saves it a pass.
int bits_to_deal_by(int bits, int count_bits) {
  const auto cost = [=](int dealt) {
    // Inserting among a few items takes as long as two passes.
    const int passes = passes_over(bits - dealt, count_bits - dealt);
    return count_bits - dealt <= 2 ? std::min(passes, 2) : passes;
  };
  const int most = std::min({bits, count_bits, kMostDigitBits});
  int best = std::clamp(count_bits - kBucketBits, 1, most);
  for (int dealt = best + 1; dealt <= most; ++dealt) {
    if (cost(dealt) < cost(best)) best = dealt;
  }
  return best;
}

// A key's low bits above its position. The two results then have room for all items and a copy.
struct Packed {
  using Item = uint64_t;
  Item pack(uint64_t key, int64_t position) const { return key << position_bits | position; }
  uint64_t key(Item item) const { return item >> position_bits; }
  int64_t position(Item item) const { return item & ((uint64_t{1} << position_bits) - 1); }
  int position_bits;
};

struct Paired {
  struct Item {
    uint64_t key;
    int64_t position;
  };
  Item pack(uint64_t key, int64_t position) const { return {key, position}; }
  uint64_t key(Item item) const { return item.key; }
  int64_t position(Item item) const { return item.position; }
};

// By the low `bits` of the keys. Gives `items` or `spare`, whichever has them in the end.
template <class Layout, class Item>
const Item* sort_bucket(Layout layout, Item* items, Item* spare, int64_t count, int bits) {
  if (bits == 0) return items;
  if (count <= kMostForInsertion) {
    for (int64_t i = 1; i < count; ++i) {
      const Item item = items[i];
      int64_t at = i;
      for (; at > 0 && layout.key(items[at - 1]) > layout.key(item); --at)
        items[at] = items[at - 1];
      items[at] = item;
    }
    return items;
  }
  const int passes = passes_over(bits, width_of(count)), digit_bits = (bits + passes - 1) / passes;
  const uint64_t mask = mask_of(digit_bits);
  int64_t next[1 << kMostDigitBits];
  for (int shift = 0; shift < bits; shift += digit_bits) {
    const auto digit = [=](Item item) { return layout.key(item) >> shift & mask; };
    std::fill_n(next, mask + 1, 0);
    for (int64_t i = 0; i < count; ++i) ++next[digit(items[i])];
    if (next[digit(items[0])] == count) continue;
    int64_t placed = 0;
    for (uint64_t each = 0; each <= mask; ++each) placed += std::exchange(next[each], placed);
    for (int64_t i = 0; i < count; ++i) {
      const Item item = items[i];
      spare[next[digit(item)]++] = item;
    }
    std::swap(items, spare);
  }
  return items;
}

struct Sort {
  const int64_t* values;
  int64_t count;
  uint64_t lowest;
  int low_bits;  // those that the buckets leave open; below 64
  int64_t buckets;
  int64_t *sorted, *order;
};

// Gives where each bucket starts, and the end.
template <class Layout, class Item>
std::vector<int64_t> deal(const Sort& sort, Layout layout, Item* items) {
  const int64_t count = sort.count, buckets = sort.buckets;
  const int64_t parts = std::clamp<int64_t>(count / kSmallestPart, 1, thread_count());
  // With a cache line between those of two threads.
  const int64_t step = buckets + 8;
  std::vector<int64_t> tables(parts * step), starts(buckets + 1, count);
  const auto for_each_key = [&](const auto& body) {
    parallel_for(parts, count / parts, [&](int64_t begin, int64_t end) {
      const Sort own = sort;
      for (int64_t part = begin; part < end; ++part) {
        int64_t* const table = tables.data() + part * step;
        for (int64_t i = count * part / parts, last = count * (part + 1) / parts; i < last; ++i) {
          const uint64_t key = own.values[i] - own.lowest;
          body(table[key >> own.low_bits], key, i);
        }
      }
    });
  };

  for_each_key([](int64_t& size, uint64_t, int64_t) { ++size; });
  for (int64_t bucket = 0, placed = 0; bucket < buckets; ++bucket) {
    starts[bucket] = placed;
    for (int64_t part = 0; part < parts; ++part) {
      placed += std::exchange(tables[part * step + bucket], placed);
    }
  }
  for_each_key([=, mask = mask_of(sort.low_bits)](int64_t& next, uint64_t key, int64_t position) {
    items[next++] = layout.pack(key & mask, position);
  });
  return starts;
}

template <class Layout, class Item>
void sort_as(const Sort& sort, Layout layout, Item* items, Item* spare) {
  const std::vector<int64_t> starts = deal(sort, layout, items);
  // Threads share out the items, and a bucket goes with its first. So skewed sizes even out.
  parallel_for(sort.count, 1 + sort.low_bits / 4, [&](int64_t begin, int64_t end) {
    int64_t *const sorted = sort.sorted, *const order = sort.order;
    int64_t bucket = std::lower_bound(starts.begin(), starts.end(), begin) - starts.begin();
    for (; starts[bucket] < end; ++bucket) {
      const int64_t first = starts[bucket], size = starts[bucket + 1] - first;
      const Item* const done =
          sort_bucket(layout, items + first, spare + first, size, sort.low_bits);
      const uint64_t base = sort.lowest + (static_cast<uint64_t>(bucket) << sort.low_bits);
      for (int64_t i = 0; i < size; ++i) {
        const Item item = done[i];
        sorted[first + i] = base + layout.key(item);
        order[first + i] = layout.position(item);
      }
    }
  });
}

}  // namespace

void index_sort(const int64_t* values, int64_t count, const IndexSummary& summary, int64_t* sorted,
                int64_t* order) {
  if (summary.sorted) {
    return parallel_for(count, 0, [=](int64_t begin, int64_t end) {
      std::copy(values + begin, values + end, sorted + begin);
      std::iota(order + begin, order + end, begin);
    });
  }
  const uint64_t lowest = summary.lowest, range = summary.highest - lowest;
  const int bits = width_of(range), position_bits = width_of(count - 1);
  const int low_bits = bits - bits_to_deal_by(bits, position_bits);
  const int64_t buckets = (range >> low_bits) + 1;
  const Sort sort{values, count, lowest, low_bits, buckets, sorted, order};
  if (low_bits + position_bits <= 64) {
    return sort_as(sort, Packed{position_bits}, reinterpret_cast<uint64_t*>(order),
                   reinterpret_cast<uint64_t*>(sorted));
  }
  const auto items = scratch<Paired::Item>(2, count);
  sort_as(sort, Paired{}, items.get(), items.get() + count);
}

}  // namespace opwheel::kernels
