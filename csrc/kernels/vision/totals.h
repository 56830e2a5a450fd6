// Takes over float sums before they grow long, and keeps their totals in double.
#pragma once

#include <cstdint>
#include <vector>

namespace opwheel::kernels {
namespace {

template <class T>
class Totals {
 public:
  // The sums are a matrix, whose rows lie `row_step` apart.
  Totals(T* sums, int64_t rows, int64_t columns, int64_t row_step)
      : sums_(sums), rows_(rows), columns_(columns), row_step_(row_step) {}

  // To be called before each term is added to the sums.
  void expect_term() {
    if (sizeof(T) == sizeof(double) || ++terms_ <= kMostTerms) return;
    terms_ = 1;
    totals_.resize(rows_ * columns_);
    for_each([](T& sum, double& total) { total += sum, sum = 0; });
  }

  // Leaves the results in the sums.
  void finish() {
    if (!totals_.empty()) for_each([](T& sum, double total) { sum = static_cast<T>(total + sum); });
  }

 private:
  static constexpr int kMostTerms = 64;

  template <class Body>
  void for_each(const Body& body) {
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t i = 0; i < columns_; ++i)
        body(sums_[row * row_step_ + i], totals_[row * columns_ + i]);
    }
  }

  T* sums_;
  int64_t rows_, columns_, row_step_;
  int terms_ = 0;
  std::vector<double> totals_;
};

}  // namespace
}  // namespace opwheel::kernels
