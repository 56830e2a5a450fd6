// The C functions about the library as a whole.
#include <string>

#include "binding/binding.h"
#include "capi/describe.h"
#include "capi/status.h"
#include "kernels/common/cpu.h"
#include "ops/table.h"

using namespace opwheel::capi;

int32_t opwheel_api_version(void) { return OPWHEEL_API_VERSION; }

opwheel_status opwheel_load_status(void) {
  const Outcome& outcome = registration();
  return outcome.status == OPWHEEL_OK ? OPWHEEL_OK
                                      : report(outcome.status, outcome.message.c_str());
}

int32_t opwheel_has_gradients(void) {
  bool recorded = false;
  using_torch([&] {
    if (!opwheel::binding::is_pinned()) return;
    // This may be a second copy, behind the stable one.
    opwheel::Values none;
    const opwheel::Operator& first_copy = opwheel::ops::table().op_named("opwheel::_is_pinned");
    recorded = std::get<bool>(opwheel::binding::call(first_copy, none).front());
  });
  return recorded;
}

opwheel_status opwheel_define_aliases(const char* namespaces) {
  return using_torch([&] { define_aliases(not_null("namespaces", namespaces)); });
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
    static const std::string* const table = new std::string(describe_table());
    json = table->c_str();
  });
  return json;
}
