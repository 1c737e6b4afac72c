#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace opsweep::elementwise {

inline constexpr std::size_t kMaxOperands = 3;

/// One element's operands, without the gradient, and then the other attributes, in the order of
/// the signature. A named choice is given as its index, and an attribute that is unset as NaN.
using Point = std::array<double, 4>;
/// For comparisons in which a NaN equals itself.
using PointBits = std::array<std::uint64_t, 4>;

/// The true value of a function or of one of its slopes, and the sizes against which its rounding
/// errors are measured.
struct Truth {
  enum class Form : std::uint8_t {
    ordinary,
    straight,   ///< a constant branch of a piecewise slope, which a NaN operand may take
    singular,   ///< textbook formulas may give any infinity or NaN here
    undefined,  ///< the function has no value here, so its slope means nothing
  };

  double value = 0;
  /// Standard profile: the sum of the absolute terms of the textbook formula.
  double textbook_terms = 0;
  /// Strict profile: the same sum for the formula that cancels least.
  double stable_terms = 0;
  Form form = Form::ordinary;

  Truth() = default;
  /// For a formula in which nothing cancels.
  Truth(double plain) : Truth(plain, std::abs(plain), std::abs(plain)) {}
  Truth(double exact, double textbook, double stable, Form kind = Form::ordinary)
      : value(exact), textbook_terms(textbook), stable_terms(stable), form(kind) {}
};

using Truths = std::array<Truth, kMaxOperands>;

/// Made from a lambda without captures that takes the first numbers of a Point as doubles, and
/// returns a number, a Truth, or an array of either.
class Formula {
 public:
  Formula() = default;
  template <class Lambda>
  Formula(Lambda /*lambda*/) {
    adopt<Lambda>(&Lambda::operator());
  }

  void operator()(const Point& point, Truths& truths) const { evaluate_(point, truths); }
  /// How many truths it gives; zero if there is no formula.
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool is_constant() const { return is_constant_; }

 private:
  template <class Lambda, class Result, class... Numbers>
  void adopt(Result (Lambda::* /*call*/)(Numbers...) const) {
    evaluate_ = [](const Point& point, Truths& truths) {
      store(apply<Lambda>(point, std::index_sequence_for<Numbers...>()), truths);
    };
    size_ = 1;
    if constexpr (requires { Result().size(); }) size_ = Result().size();
    is_constant_ = sizeof...(Numbers) == 0;
  }

  template <class Lambda, std::size_t... kIndices>
  static auto apply([[maybe_unused]] const Point& point, std::index_sequence<kIndices...> /*all*/) {
    return Lambda()(std::get<kIndices>(point)...);
  }

  static void store(const Truth& truth, Truths& truths) { truths[0] = truth; }
  template <class Each, std::size_t kSize>
  static void store(const std::array<Each, kSize>& results, Truths& truths) {
    for (std::size_t i = 0; i < kSize; ++i) truths[i] = results[i];
  }

  void (*evaluate_)(const Point&, Truths&) = nullptr;
  std::size_t size_ = 0;
  bool is_constant_ = false;
};

}  // namespace opsweep::elementwise
