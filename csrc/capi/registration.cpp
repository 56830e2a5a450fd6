#include "capi/registration.h"

#include <cstdio>
#include <mutex>
#include <set>

#include "binding/binding.h"
#include "binding/symbols.h"
#include "binding/text.h"
#include "kernels/common/environment.h"
#include "ops/table.h"

namespace opwheel::capi {
namespace {

constexpr std::string_view kClassNamespace = "torchtext";

bool is_set(const char* variable) {
  const char* value = kernels::environment_variable(variable);
  return value && *value;
}

// A Python that has inherited LD_PRELOAD loads us before it starts.
bool python_may_import() {
  // Looked up by name, so that the library links no Python symbol.
  const auto is_initialized =
      reinterpret_cast<int (*)()>(binding::find_anywhere("Py_IsInitialized"));
  return is_initialized &&
         (is_initialized() || is_set("LD_PRELOAD") || is_set("DYLD_INSERT_LIBRARIES"));
}

std::set<std::string_view> chosen_namespaces(std::string_view list) {
  std::set<std::string_view> known{kClassNamespace}, chosen;
  for (const ops::Alias& each : ops::table().aliases) known.insert(each.alias.schema.name_space());
  for (size_t end = 0, start; (start = list.find_first_not_of(", ", end)) != list.npos;) {
    end = list.find_first_of(", ", start);
    const std::string_view name = list.substr(start, end - start);
    if (name == "all") {
      chosen = known;
    } else if (known.count(name)) {
      chosen.insert(name);
    } else if (name != "none") {
      std::string choices;
      for (const std::string_view each : known) choices += text(", ", each);
      fail("OPWHEEL_ALIASES names '", name, "', but the choices are all, none", choices);
    }
  }
  return chosen;
}

Outcome register_everything() {
  try {
    binding::require_fitting_torch();
  } catch (const std::exception& error) {
    return {OPWHEEL_WRONG_TORCH, error.what()};
  }
  try {
    kernels::use_thread_pool(binding::host_threads());
    for (const Operator& op : ops::table().ops) {
      if (binding::define_op(op)) continue;
      return {OPWHEEL_SECOND_COPY, "another copy of opwheel is already loaded"};
    }
    // Under Python an upstream package may yet be imported, and would abort on finding its names
    // taken. So there the shim decides.
    const char* requested = kernels::environment_variable("OPWHEEL_ALIASES");
    define_aliases(requested && *requested ? requested : python_may_import() ? "none" : "all");
    return {OPWHEEL_OK, ""};
  } catch (const std::exception& error) {
    return {OPWHEEL_ERROR, error.what()};
  }
}

// An initialiser must not throw, and a host that only loads the file asks for no status, so a
// failure is also printed. Windows holds its loader lock meanwhile, so registration may neither
// load a library nor wait for a thread.
[[maybe_unused]] const bool kRegisteredOnLoad = [] {
  const Outcome& outcome = registration();
  const bool failed = outcome.status != OPWHEEL_OK && outcome.status != OPWHEEL_SECOND_COPY;
  if (failed) std::fprintf(stderr, "opwheel: %s\n", outcome.message.c_str());
  return !failed;
}();

}  // namespace

const Outcome& registration() {
  // Never destroyed, since a host may free its tensors while the process exits.
  static const Outcome* const outcome = new Outcome(register_everything());
  return *outcome;
}

void define_aliases(std::string_view namespaces) {
  static auto& mutex = *new std::mutex;
  // The stable ABI logs an error for each name that is taken, so none is tried twice.
  static auto& tried = *new std::set<const ops::Alias*>;
  const std::lock_guard<std::mutex> lock(mutex);
  const std::set<std::string_view> chosen = chosen_namespaces(namespaces);
  for (const ops::Alias& each : ops::table().aliases) {
    if (chosen.count(each.alias.schema.name_space()) && tried.insert(&each).second) {
      binding::define_alias(each.alias);
    }
  }
  if (chosen.count(kClassNamespace)) binding::define_torchtext_classes();
}

}  // namespace opwheel::capi
