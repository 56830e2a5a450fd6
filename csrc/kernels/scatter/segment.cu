#include "kernels/common/reduce_rows.cuh"
#include "kernels/cuda/entry.cuh"
#include "kernels/scatter/segment.h"

namespace opwheel::kernels::cuda {

void segment(const Reduction& reduction, const Segments& segments) {
  cuda::reduce_rows(reduction, layout_of(segments));
}
OPWHEEL_CUDA_TWIN(segment);

}  // namespace opwheel::kernels::cuda
