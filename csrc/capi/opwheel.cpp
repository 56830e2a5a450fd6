#include "capi/opwheel.h"

#include <string>

#include "capi/describe.h"
#include "capi/registration.h"
#include "kernels/common/cpu.h"
#include "ops/text.h"

namespace {

thread_local std::string last_error;

template <class Body>
opwheel_status reporting_errors(const Body& body) {
  try {
    body();
    return OPWHEEL_OK;
  } catch (const std::exception& error) {
    last_error = error.what();
    return OPWHEEL_ERROR;
  }
}

const char* not_null(const char* name, const char* text) {
  if (!text) opwheel::ops::fail(name, " is NULL");
  return text;
}

}  // namespace

const char* opwheel_last_error(void) { return last_error.c_str(); }

opwheel_status opwheel_load_status(void) {
  const opwheel::capi::Outcome& outcome = opwheel::capi::registration();
  if (outcome.status != OPWHEEL_OK) last_error = outcome.message;
  return outcome.status;
}

opwheel_status opwheel_define_aliases(const char* namespaces) {
  if (opwheel::capi::registration().status == OPWHEEL_WRONG_TORCH) return opwheel_load_status();
  return reporting_errors(
      [&] { opwheel::capi::define_aliases(not_null("namespaces", namespaces)); });
}

const char* opwheel_cpu(void) {
  const char* name = nullptr;
  reporting_errors([&] { name = name_of(opwheel::kernels::current_isa()); });
  return name;
}

opwheel_status opwheel_set_cpu(const char* name) {
  return reporting_errors([&] { opwheel::kernels::select_isa(not_null("name", name)); });
}

const char* opwheel_internal_op_table(void) {
  const char* json = nullptr;
  reporting_errors([&] {
    static const std::string table = opwheel::capi::describe_table();
    json = table.c_str();
  });
  return json;
}
