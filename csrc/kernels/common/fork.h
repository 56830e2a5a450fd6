// Threads for a child of fork. GNU OpenMP's are gone there, and it would wait for them for ever.
#pragma once

namespace opwheel::kernels {

// Whether this process was forked after the library was loaded.
bool is_forked_child();

// As ThreadPool::run, on threads that last for this call alone. Where none can be started, the
// caller does all the work.
void run_on_new_threads(int workers, void (*work)(void*), void* context);

}  // namespace opwheel::kernels
