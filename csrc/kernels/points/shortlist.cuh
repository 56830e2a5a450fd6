// What a warp keeps of the sources that it meets for one query. Each lane offers one source at a
// time, and all lanes hold the same copy of the keeper.
#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/warp.cuh"
#include "kernels/points/clouds.cuh"

namespace opwheel::kernels::cuda {

// Lower is better. Within a radius every distance counts as 0, so that the id decides.
template <class T>
struct alignas(16) Rank {
  T distance;
  int64_t id;

  __device__ static Rank before_all() { return {-1, 0}; }
  __device__ static Rank after_all() { return {kInfinity<T>, INT64_MAX}; }

  __device__ bool operator<(const Rank& other) const {
    return distance < other.distance || (distance == other.distance && id < other.id);
  }
};

constexpr int kRanksPerWarp = 160;

// A warp's shared memory.
template <class T>
struct Desk {
  Rank<T> offered[kWarp];
  Rank<T> lists[kRanksPerWarp];
};

// One query's search of one part of its cloud. The warp has `seats` such searches at once.
struct Errand {
  int64_t query;
  int part, seat, seats;
  bool is_idle;
};

// Adds the count of sources to the query's total, but may stop looking once it has enough.
template <class T>
class Tally {
 public:
  struct Output {
    int64_t enough;
    int64_t* totals;
  };

  Tally() = default;
  __device__ Tally(const Output& out, const Errand& errand, Desk<T>&)
      : missing_(errand.is_idle ? 0 : out.enough) {}

  __device__ bool would_take(Rank<T> rank) const {
    return missing_ > 0 && rank < Rank<T>::after_all();
  }

  __device__ void offer(Rank<T> rank, Desk<T>&) { missing_ -= __popc(ballot(would_take(rank))); }

  __device__ void finish(const Output& out, const Errand& errand) const {
    if (lane() == 0 && !errand.is_idle)
      atomic_add(out.totals + errand.query, out.enough - missing_);
  }

 private:
  int64_t missing_;
};

// The best sources so far, in order: on the desk if they fit, and else in global memory.
template <class T>
class Shortlist {
 public:
  struct Output {
    const int64_t* starts;  // of each query's pairs
    int parts;
    Rank<T>* ranks;  // a list for each query and part; needed for long lists and for several parts
    int64_t *query_ids, *source_ids;  // the first is optional
  };

  Shortlist() = default;
  __device__ Shortlist(const Output& out, const Errand& errand, Desk<T>& desk) : count_(0) {
    const int64_t start = out.starts[errand.query];
    const int room = kRanksPerWarp / errand.seats;
    wanted_ = errand.is_idle ? 0 : out.starts[errand.query + 1] - start;
    items_ = wanted_ <= room ? desk.lists + errand.seat * room : stored(out, errand);
    worst_ = wanted_ > 0 ? Rank<T>::after_all() : Rank<T>::before_all();
  }

  __device__ bool would_take(Rank<T> rank) const { return rank < worst_; }

  // Merges all lanes' offers at once: each item, old or new, counts those that go before it.
  __device__ void offer(Rank<T> rank, Desk<T>& desk) {
    const bool is_new = would_take(rank);
    const unsigned newcomers = ballot(is_new);
    if (!newcomers) return;
    const int offers = __popc(newcomers);
    if (is_new) desk.offered[rank_in(newcomers)] = rank;
    const int64_t old_before = is_new ? items_before(rank) : 0;
    __syncwarp();
    const int64_t place = old_before + (is_new ? offers_before(rank, desk, offers) : 0);

    // From the back, so that nothing is overwritten before it is read.
    for (int64_t first = count_ - kWarp; first > -kWarp; first -= kWarp) {
      const int64_t i = first + lane();
      const Rank<T> item = i >= 0 ? items_[i] : Rank<T>::before_all();
      const int shift = offers_before(item, desk, offers);
      __syncwarp();
      if (shift > 0 && i + shift < wanted_) items_[i + shift] = item;
      if (first <= 0 || !ballot(is_new && old_before < first)) break;
    }
    if (is_new && place < wanted_) items_[place] = rank;
    __syncwarp();
    count_ = count_ + offers < wanted_ ? count_ + offers : wanted_;
    if (count_ == wanted_) worst_ = {items_[wanted_ - 1].distance, items_[wanted_ - 1].id};
  }

  __device__ void finish(const Output& out, const Errand& errand) const {
    if (out.parts == 1) return write_pairs(out, errand.query);
    Rank<T>* const list = stored(out, errand);
    for (int64_t i = (list == items_ ? count_ : 0) + lane(); i < wanted_; i += kWarp) {
      list[i] = i < count_ ? items_[i] : Rank<T>::after_all();
    }
  }

  // For part 0, after all parts have finished. A long list may lie where it reads from, since it
  // never holds more than it has been offered.
  __device__ void merge_parts(const Output& out, const Errand& errand, Desk<T>& desk) {
    const Rank<T>* const lists = stored(out, errand);
    const int64_t length = wanted_ * out.parts;
    for (int64_t first = 0; first < length; first += kWarp) {
      offer(first + lane() < length ? lists[first + lane()] : Rank<T>::after_all(), desk);
    }
    write_pairs(out, errand.query);
  }

 private:
  __device__ Rank<T>* stored(const Output& out, const Errand& errand) const {
    return out.ranks + out.starts[errand.query] * out.parts + errand.part * wanted_;
  }

  __device__ int64_t items_before(Rank<T> rank) const {
    int64_t low = 0;
    for (int64_t high = count_; low < high;) {
      const int64_t middle = (low + high) >> 1;
      if (items_[middle] < rank) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  __device__ static int offers_before(Rank<T> rank, const Desk<T>& desk, int offers) {
    int before = 0;
    for (int i = 0; i < offers; ++i) before += desk.offered[i] < rank;
    return before;
  }

  __device__ void write_pairs(const Output& out, int64_t query) const {
    const int64_t start = out.starts[query];
    for (int64_t i = lane(); i < wanted_; i += kWarp) {
      if (out.query_ids) out.query_ids[start + i] = query;
      out.source_ids[start + i] = items_[i].id;
    }
  }

  Rank<T>* items_;
  int64_t count_, wanted_;
  Rank<T> worst_;
};

}  // namespace opwheel::kernels::cuda
