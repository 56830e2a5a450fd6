#include "kernels/audio/transcripts.h"

namespace opwheel::kernels {

bool transcripts_fit(const Transcripts& batch) {
  for (int64_t example = 0; example < batch.examples; ++example) {
    if (misfit_of(batch, example).kind != Misfit::Kind::None) return false;
  }
  return true;
}

}  // namespace opwheel::kernels
