// Device memory, from torch's allocator. All of this is in the order of the stream, so scratch may
// go out of scope while the kernels that use it are still waiting to run.
#pragma once

#include <initializer_list>
#include <utility>

#include "kernels/cuda/launch.cuh"

namespace opwheel::kernels::cuda {

// As many bytes as the product of `factors`. Throws if there is no room.
void* allocate(std::initializer_list<int64_t> factors, void** owner);

// Uninitialised.
template <class T>
class Scratch {
 public:
  Scratch() = default;
  // As many elements as the product of the counts.
  template <class... Counts>
  explicit Scratch(int64_t count, Counts... counts) {
    data_ = static_cast<T*>(allocate({int64_t{sizeof(T)}, count, int64_t{counts}...}, &owner_));
  }
  Scratch(Scratch&& other) noexcept { *this = std::move(other); }
  Scratch& operator=(Scratch&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(owner_, other.owner_);
    return *this;
  }
  ~Scratch() {
    if (owner_) call().release(owner_);
  }

  T* get() const { return data_; }

 private:
  T* data_ = nullptr;
  void* owner_ = nullptr;
};

// Throws while a CUDA graph is being recorded.
void require_host();

void fill_zero(void* block, int64_t bytes);
void copy_on_device(const void* from, int64_t bytes, void* to);
// `from` may be freed on return.
void copy_to_device(const void* from, int64_t bytes, void* to);

// Waits for the stream.
template <class T>
T read(const T* on_device) {
  T value;
  copy_to_host(on_device, sizeof value, &value);
  return value;
}

}  // namespace opwheel::kernels::cuda
