#include "capi/status.h"

#include <string>

namespace {

thread_local const char* last_error = "";
thread_local bool thread_has_ended = false;

// A thread's objects are destroyed before the exit handlers run, and those may still call.
thread_local struct Kept {
  std::string message;
  ~Kept() {
    thread_has_ended = true;
    last_error = "";
  }
} kept;

}  // namespace

opwheel_status opwheel::capi::report(opwheel_status status, const char* message) noexcept {
  try {
    std::string& copy = thread_has_ended ? *new std::string : kept.message;
    last_error = copy.assign(message).c_str();
  } catch (const std::bad_alloc&) {
    last_error = "not enough memory";
  }
  return status;
}

const char* opwheel_last_error(void) { return last_error; }
