#include <ATen/core/op_registration/op_registration.h>

static int64_t add_one(int64_t value) { return value + 1; }

static auto registry = torch::RegisterOperators("jit_registered::add_one", &add_one);
