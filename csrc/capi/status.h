// Turns exceptions into a status and a message for the thread.
#pragma once

#include <exception>
#include <string_view>

#include "binding/text.h"
#include "capi/opwheel.h"
#include "capi/registration.h"

namespace opwheel::capi {

// Keeps `message` for opwheel_last_error, and gives `status` back.
opwheel_status report(opwheel_status status, const char* message) noexcept;

template <class Body>
opwheel_status reporting_errors(const Body& body) noexcept {
  try {
    body();
    return OPWHEEL_OK;
  } catch (const std::exception& error) {
    return report(OPWHEEL_ERROR, error.what());
  } catch (...) {
    return report(OPWHEEL_ERROR, "an exception of an unknown type");
  }
}

// For all that touches torch, which under the wrong one could corrupt memory.
template <class Body>
opwheel_status using_torch(const Body& body) noexcept {
  const Outcome& outcome = registration();
  if (outcome.status == OPWHEEL_WRONG_TORCH) return report(outcome.status, outcome.message.c_str());
  return reporting_errors(body);
}

// The same, with the name of the C function in front of an error.
template <class Body>
opwheel_status using_torch(std::string_view function, const Body& body) noexcept {
  return using_torch([&] { naming_errors(function, body); });
}

template <class T>
T* not_null(std::string_view name, T* pointer) {
  if (!pointer) fail(name, " is NULL");
  return pointer;
}

}  // namespace opwheel::capi
