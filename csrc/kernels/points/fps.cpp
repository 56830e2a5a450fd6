#include "kernels/points/fps.h"

#include "kernels/common/parallel.h"
#include "kernels/common/random.h"

namespace opwheel::kernels {
namespace {

// For fewer, passes over all points cost less than sorting them.
constexpr int64_t kFewestSamplesForOrder = 64;

void sample(const Clouds& clouds, const PointList& list, int64_t count, int64_t* out) {
  const PointTree tree(clouds, list, true);
  const TreeView view = tree.view();
  int64_t blocks = 0;
  for (int level = 0; level < view.height; ++level) blocks += view.levels[level].blocks;
  const auto distances = scratch<char>(blocks, kBlockSize, size_of(clouds.dtype));
  const int64_t point_places = view.levels[0].blocks * kBlockSize;
  const auto furthest_ids = scratch<int64_t>(blocks * kBlockSize - point_places);
  std::vector<Furthest> levels;
  for (int64_t level = 0, place = 0; level < view.height; ++level) {
    levels.push_back({&distances[place * size_of(clouds.dtype)],
                      level == 0 ? nullptr : &furthest_ids[place - point_places]});
    place += view.levels[level].blocks * kBlockSize;
  }
  OPWHEEL_FOR_CPU(sample_cloud)(view, clouds.points, levels.data(), count, out);
}

void sample_clouds(const Clouds& clouds, const int64_t* out_ptr, int64_t* out) {
  const auto count_of = [&](int64_t cloud) { return out_ptr[cloud + 1] - out_ptr[cloud]; };
  std::vector<PointList> lists(clouds.count);
  std::vector<PointList*> ordered;
  for (int64_t cloud = 0; cloud < clouds.count; ++cloud) {
    lists[cloud] = {clouds.ptr[cloud], clouds.size(cloud)};
    if (count_of(cloud) >= kFewestSamplesForOrder && clouds.dims > 0 &&
        clouds.size(cloud) <= kMostPointsInOrder)
      ordered.push_back(&lists[cloud]);
  }
  const auto order = put_in_kd_order(clouds, ordered);
  const int64_t rows = clouds.ptr[clouds.count] - clouds.ptr[0];
  parallel_for(clouds.count, 32 * rows / clouds.count, [&](int64_t begin, int64_t end) {
    for (int64_t cloud = begin; cloud < end; ++cloud) {
      if (count_of(cloud) > 0) sample(clouds, lists[cloud], count_of(cloud), out + out_ptr[cloud]);
    }
  });
}

// See Note [Repeated samples].
void replace_repeats(int64_t first, int64_t size, int64_t* samples, int64_t* end) {
  if (samples == end || end[-1] != first) return;
  std::vector<bool> is_taken(size);
  for (; samples < end && !is_taken[*samples - first]; ++samples) is_taken[*samples - first] = true;
  for (int64_t place = 0; samples < end; ++place) {
    if (!is_taken[place]) *samples++ = first + place;
  }
}

}  // namespace

void fps(const Clouds& clouds, const int64_t* out_ptr, const uint64_t* seed, int64_t* out) {
  if (out_ptr[clouds.count] == 0) return;
  for (int64_t cloud = 0; cloud < clouds.count; ++cloud) {
    if (out_ptr[cloud] == out_ptr[cloud + 1]) continue;
    out[out_ptr[cloud]] =
        clouds.ptr[cloud] + (seed ? Random(*seed, cloud).below(clouds.size(cloud)) : 0);
  }
  (clouds.is_extreme ? sample_extreme_clouds : sample_clouds)(clouds, out_ptr, out);
  for (int64_t cloud = 0; cloud < clouds.count; ++cloud) {
    replace_repeats(clouds.ptr[cloud], clouds.size(cloud), out + out_ptr[cloud],
                    out + out_ptr[cloud + 1]);
  }
}

}  // namespace opwheel::kernels
