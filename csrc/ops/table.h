// The one table of ops. Registration, gradients, aliases, the Python shim and the hosts' methods
// all derive from it. Its lines are written with ops/table_lines.h.
#pragma once

#include <deque>

#include "binding/operator.h"

namespace opwheel::ops {

// An upstream name for one of our ops.
struct Alias {
  Operator alias;
  const Operator* op;
  std::vector<Formula> arguments;  // the op's, from those of the alias
  int out;                         // the position of `out`, which receives the first result, or -1
  int result = -1;                 // the one result of the op that it gives, or -1 for all
  // The positions of required arguments that receive the results, in order. The op checks them.
  std::vector<int> receivers{};
};

Values run_alias(const Alias& alias, Values& arguments);

struct Table {
  std::deque<Operator> ops;
  std::deque<Alias> aliases;

  // By its full name. It must be there.
  const Operator& op_named(std::string_view name) const;
};

// Built on first use, and never destroyed: torch may call an op while the process exits.
const Table& table();

}  // namespace opwheel::ops
