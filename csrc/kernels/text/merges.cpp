#include "kernels/text/merges.h"

#include <algorithm>
#include <map>

namespace opwheel::kernels {
namespace {

struct Key {
  operator std::string_view() const { return {reinterpret_cast<const char*>(this), sizeof *this}; }

  int32_t left, right;
};

}  // namespace

void Merges::add(int32_t left, int32_t right, int32_t merged) {
  pairs_.add(Key{left, right});
  merged_.push_back(merged);
}

inline Merges::Rank Merges::rank_of(int32_t left, int32_t right) const {
  return pairs_.find(Key{left, right});
}

void Merges::apply(std::vector<int32_t>& word) const {
  if (word.size() < 2) return;
  word.size() <= kShortWord ? apply_by_sweeps(word) : apply_by_lists(word);
}

void Merges::apply_by_sweeps(std::vector<int32_t>& word) const {
  Rank ranks[kShortWord];  // of each symbol with the next
  size_t size = word.size();
  for (size_t i = 0; i + 1 < size; ++i) ranks[i] = rank_of(word[i], word[i + 1]);
  ranks[size - 1] = kNever;
  for (Rank best; (best = *std::min_element(ranks, ranks + size)) != kNever;) {
    size_t kept = 0;
    bool last_is_new = false;
    for (size_t i = 0; i < size; ++i, ++kept) {
      const bool is_new = ranks[i] == best;
      word[kept] = is_new ? merged_[best] : word[i];
      i += is_new;
      ranks[kept] = ranks[i];
      if (kept > 0 && (is_new || last_is_new))
        ranks[kept - 1] = rank_of(word[kept - 1], word[kept]);
      last_is_new = is_new;
    }
    size = kept;
  }
  word.resize(size);
}

// The symbols form a linked list, and each rank lists where it has stood.
void Merges::apply_by_lists(std::vector<int32_t>& word) const {
  struct Link {
    int64_t before, after;
    Rank rank;
  };
  const int64_t size = word.size();
  std::vector<Link> links(size);
  std::map<Rank, std::vector<int64_t>> places;
  const auto rank_anew = [&](int64_t i) {
    Link& link = links[i];
    link.rank = link.after < size ? rank_of(word[i], word[link.after]) : kNever;
    if (link.rank != kNever) places[link.rank].push_back(i);
  };
  for (int64_t i = 0; i < size; ++i) {
    links[i] = {i - 1, i + 1, kNever};
    rank_anew(i);
  }

  while (!places.empty()) {
    const auto round = places.extract(places.begin());
    const Rank rank = round.key();
    for (int64_t i : round.mapped()) {
      if (links[i].rank != rank) continue;
      // Pairs of equal symbols overlap, so a run of them is merged from its start.
      while (i > 0 && links[links[i].before].rank == rank) i = links[i].before;
      for (; i < size && links[i].rank == rank; i = links[i].after) {
        Link& gone = links[links[i].after];
        gone.rank = kNever;
        word[i] = merged_[rank];
        links[i].after = gone.after;
        if (gone.after < size) links[gone.after].before = i;
        rank_anew(i);
        if (i > 0) rank_anew(links[i].before);
      }
    }
  }

  size_t kept = 0;
  for (int64_t i = 0; i < size; i = links[i].after) word[kept++] = word[i];
  word.resize(kept);
}

}  // namespace opwheel::kernels
