// See Note [Extreme points].
#include "kernels/common/parallel.h"
#include "kernels/points/extreme_tree.h"
#include "kernels/points/fps.h"

namespace opwheel::kernels {
namespace {

template <class Metric>
class Sampler {
 public:
  using Coordinate = typename Metric::Coordinate;

  Sampler(const Coordinate* points, const Clouds& clouds, int64_t cloud)
      : tree_(points, clouds, cloud),
        distances_(clouds.size(cloud)),
        furthest_(tree_.nodes().size()) {}

  // `out[0]` is given.
  void sample(int64_t count, int64_t* out) {
    for (int64_t i = 1; i < count; ++i) {
      out[i] = tree_.id_at(update(0, tree_.point(out[i - 1]), i == 1));
    }
  }

 private:
  // Of two places. The lowest id wins a tie.
  int64_t further(int64_t a, int64_t b) const {
    if (distances_[a] < distances_[b]) return b;
    return distances_[b] < distances_[a] || tree_.id_at(a) < tree_.id_at(b) ? a : b;
  }

  // Takes the sample into account for a node, and gives the place of its furthest point.
  int64_t update(int64_t number, const Coordinate* sample, bool is_first) {
    int64_t& furthest = furthest_[number];
    if (!is_first && !(tree_.to_box(sample, number) < distances_[furthest])) return furthest;
    const auto& node = tree_.nodes()[number];
    if (node.second_child != 0) {
      return furthest = further(update(number + 1, sample, is_first),
                                update(node.second_child, sample, is_first));
    }
    furthest = node.begin;
    for (int64_t place = node.begin; place < node.end; ++place) {
      const auto distance = tree_.to_point(sample, tree_.id_at(place));
      if (is_first || distance < distances_[place]) distances_[place] = distance;
      furthest = further(furthest, place);
    }
    return furthest;
  }

  ExtremeTree<Metric> tree_;
  std::vector<typename Metric::Distance> distances_;  // by place: to the nearest sample
  std::vector<int64_t> furthest_;                     // by node
};

template <class Metric>
void sample_all(const Metric& metric, const Clouds& clouds, const int64_t* out_ptr, int64_t* out) {
  const auto points = coordinates_of(metric, clouds);
  parallel_for(clouds.count, 256 * points.size() / clouds.count, [&](int64_t begin, int64_t end) {
    for (int64_t cloud = begin; cloud < end; ++cloud) {
      const int64_t count = out_ptr[cloud + 1] - out_ptr[cloud];
      if (count < 2) continue;
      Sampler<Metric>(points.data(), clouds, cloud).sample(count, out + out_ptr[cloud]);
    }
  });
}

}  // namespace

void sample_extreme_clouds(const Clouds& clouds, const int64_t* out_ptr, int64_t* out) {
  if (clouds.dtype == DType::Int64) return sample_all(ExactMetric<1>{0}, clouds, out_ptr, out);
  sample_all(ScaledMetric{}, clouds, out_ptr, out);
}

}  // namespace opwheel::kernels
