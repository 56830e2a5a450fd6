#include "capi/status.h"

#include <string>

namespace {

thread_local std::string kept_message;
thread_local const char* last_error = "";

}  // namespace

opwheel_status opwheel::capi::report(opwheel_status status, const char* message) noexcept {
  try {
    last_error = kept_message.assign(message).c_str();
  } catch (const std::bad_alloc&) {
    last_error = "not enough memory";
  }
  return status;
}

const char* opwheel_last_error(void) { return last_error; }
