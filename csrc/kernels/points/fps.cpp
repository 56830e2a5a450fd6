#include "kernels/points/fps.h"

#include "kernels/common/parallel.h"
#include "kernels/common/random.h"

namespace opwheel::kernels {
namespace {

// For fewer, passes over all points cost less than sorting them.
constexpr int64_t kFewestSamplesForOrder = 128;

void sample(const Clouds& clouds, const int64_t* ids, int64_t size, int64_t count, int64_t* out) {
  const PointTree tree(clouds, ids, size, true);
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
  std::vector<bool> is_ordered(clouds.count);
  for (int64_t cloud = 0; cloud < clouds.count; ++cloud) {
    is_ordered[cloud] = count_of(cloud) >= kFewestSamplesForOrder &&
                        boxes_can_prune(clouds.size(cloud), clouds.dims);
  }
  const std::vector<int64_t> order = kd_order(clouds, is_ordered);
  parallel_for(clouds.count, 32 * order.size() / clouds.count, [&](int64_t begin, int64_t end) {
    for (int64_t cloud = begin; cloud < end; ++cloud) {
      if (count_of(cloud) == 0) continue;
      const int64_t first = clouds.ptr[cloud], size = clouds.size(cloud);
      sample(clouds, &order[first - clouds.ptr[0]], size, count_of(cloud), out + out_ptr[cloud]);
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
