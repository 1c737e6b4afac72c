#include "ops/elementwise/integers.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "support/text.h"
#include "tensor/broadcast.h"
#include "tensor/chunks.h"
#include "tensor/plain_elements.h"

namespace opsweep::elementwise {
namespace {

using IntegerRules = std::map<std::string_view, IntegerRule>;

// The value of the type that is congruent to this one. Each such step keeps the low bits right.
Exact wrapped(Exact value, DType dtype = DType::i64) {
  if (dtype == DType::boolean) return value != 0 ? 1 : 0;
  const Exact least = saturate(dtype, -HUGE_VAL);
  const Exact modulus = Exact{largest_integer(dtype)} - least + 1;
  return ((value - least) & (modulus - 1)) + least;
}

// For a negative exponent, the true power is truncated.
Exact exact_power(Exact base, Exact exponent) {
  if (exponent <= 0) return exponent == 0 || base == 1 ? 1 : 0;
  const Exact root = exact_power(base, exponent / 2);
  return wrapped(wrapped(root * root) * (exponent % 2 == 1 ? base : 1));
}

// The sign of the divisor.
Exact exact_modulo(Exact a, Exact b) { return (a % b + b) % b; }

Exact exact_quotient(Exact a, Exact b, Exact mode) {
  return mode == 0 ? a / b : (a - exact_modulo(a, b)) / b;
}

Exact held_within(const ExactPoint& v) { return std::min(std::max(v[0], v[1]), v[2]); }

[[gnu::cold]] IntegerRules make_integer_rules() {
  using V = const ExactPoint&;
  using enum IntegerRule::Bools;
  constexpr auto kSame = [](V v) { return v[0]; };
  IntegerRules rules{
      {"abs", {[](V v) { return v[0] < 0 ? -v[0] : v[0]; }, refused}},
      {"add", {[](V v) { return v[0] + v[1]; }}},
      {"addalpha", {[](V v) { return v[0] + v[2] * v[1]; }}},
      {"addcmul", {[](V v) { return v[0] + v[3] * wrapped(v[1] * v[2]); }, promoted}},
      {"assign", {.exact = kSame, .keeps_dtype = true}},
      {"clamp", {held_within, promoted}},
      {"clip", {held_within, promoted}},
      {"div",
       {.exact = [](V v) { return exact_quotient(v[0], v[1], v[2]); },
        .bools = promoted,
        .divisor = "b",
        .needs_rounding_mode = true}},
      {"fill", {[](V v) { return v[1]; }}},
      {"fill_zero", {[](V /*v*/) { return Exact{0}; }}},
      {"fmod", {.exact = [](V v) { return v[0] % v[1]; }, .bools = promoted, .divisor = "b"}},
      {"hardtanh", {held_within, refused}},
      {"max", {[](V v) { return std::max(v[0], v[1]); }}},
      {"min", {[](V v) { return std::min(v[0], v[1]); }}},
      {"mul", {[](V v) { return v[0] * v[1]; }}},
      {"neg", {[](V v) { return -v[0]; }, refused}},
      {"pow",
       {.exact = [](V v) { return exact_power(v[0], v[1]); },
        .scalar = "exponent",
        .has_exponent = true}},
      {"rdiv",
       {.exact = [](V v) { return exact_quotient(v[1], v[0], v[2]); },
        .scalar = "scalar",
        .divisor = "x",
        .needs_rounding_mode = true}},
      {"relu", {[](V v) { return std::max<Exact>(v[0], 0); }, refused}},
      {"relu6", {[](V v) { return held_within({v[0], 0, 6}); }, refused}},
      {"remainder",
       {.exact = [](V v) { return exact_modulo(v[0], v[1]); }, .bools = promoted, .divisor = "b"}},
      {"rpow", {.exact = [](V v) { return exact_power(v[1], v[0]); }, .scalar = "exponent"}},
      {"rsub", {[](V v) { return v[1] - v[0]; }, refused}},
      {"sign", {[](V v) { return held_within({v[0], -1, 1}); }}},
      {"square", {.exact = [](V v) { return v[0] * v[0]; }, .is_square = true}},
      {"squared_difference", {[](V v) { return exact_power(wrapped(v[0] - v[1]), 2); }, refused}},
      {"sub", {[](V v) { return v[0] - v[1]; }, refused}},
      {"subalpha", {[](V v) { return v[0] - v[2] * v[1]; }, refused}},
      {"threshold", {[](V v) { return v[0] > v[1] ? v[0] : v[2]; }, refused}},
      {"where", {[](V v) { return v[0] != 0 ? v[1] : v[2]; }}}};
  const auto add = [&](std::string_view names, const IntegerRule& rule) {
    for (const std::string_view name : split(names, " ")) rules.emplace(name, rule);
  };
  add("ceil floor round trunc", {kSame, refused});
  add("acos acosh asin asinh atan atan2 atanh cos cosh deg2rad digamma erf erfc erfinv exp exp2 "
      "expm1 i0 ldexp lgamma log log10 log1p log2 logit logiteps polygamma rad2deg reciprocal "
      "rsqrt sigmoid sin sinh sqrt tan tanh xlogy",
      {});
  add("multigammaln softsign tanhshrink", {.bools = refused});
  add("addcdiv hypot logaddexp logaddexp2", {.needs_a_float = true});
  return rules;
}

// The true results of a call, a chunk at a time.
class IntegerTruths {
 public:
  IntegerTruths(const IntegerRule& rule, const Contract& contract, const Call& call)
      : rule_(rule), call_(call), output_(call.outputs[0].value()) {
    // Not as f32, as a floating call has them. A limit that is left out saturates.
    Point numbers = contract.constants(call);
    for (std::size_t k = 0; k < call.inputs.size(); ++k) {
      const Input& input = call.signature->inputs[k];
      numbers[k] = number_or(call.attributes, input.name, input.if_absent);
      if (call.inputs[k]) readers_[k].emplace(call.inputs[k].value(), output_.shape());
      if (input.is_divisor) divisor_ = k;
    }
    for (std::size_t k = 0; k < numbers.size(); ++k)
      constants_[k] = saturate(DType::i64, numbers[k]);
  }

  void load(std::int64_t first, std::int64_t count) {
    for (std::size_t k = 0; k < kMaxOperands; ++k) {
      operands_[k].resize(count);
      if (readers_[k]) readers_[k]->read(first, operands_[k]);
    }
  }

  [[nodiscard]] ExactPoint point(std::int64_t i) const {
    ExactPoint point = constants_;
    for (std::size_t k = 0; k < kMaxOperands; ++k) {
      if (readers_[k]) point[k] = operands_[k][i];
    }
    return point;
  }

  /// Nothing for a division by zero.
  [[nodiscard]] std::optional<std::int64_t> at(std::int64_t i) const {
    const ExactPoint numbers = point(i);
    if (divisor_ && numbers[*divisor_] == 0) return std::nullopt;
    return static_cast<std::int64_t>(wrapped(rule_.exact(numbers), output_.dtype()));
  }

  [[nodiscard]] std::vector<std::pair<std::string, std::int64_t>> named(std::int64_t i) const {
    std::vector<std::pair<std::string, std::int64_t>> inputs;
    for (std::size_t k = 0; k < call_.inputs.size(); ++k) {
      const std::string& name = call_.signature->inputs[k].name;
      if (call_.inputs[k] || call_.attributes.contains(name))
        inputs.emplace_back(name, static_cast<std::int64_t>(point(i)[k]));
    }
    return inputs;
  }

 private:
  const IntegerRule& rule_;
  const Call& call_;
  const Tensor& output_;
  ExactPoint constants_{};
  std::optional<std::size_t> divisor_;
  std::array<std::optional<BroadcastReader<std::int64_t>>, kMaxOperands> readers_;
  std::array<std::vector<std::int64_t>, kMaxOperands> operands_;
};

// The books keep doubles, so the worst element is described here, with all its digits.
void record_wrong_integer(const IntegerTruths& truths, std::int64_t first, std::int64_t i,
                          std::int64_t got, Kind fault, Judge& judge) {
  OutputJudge& books = *judge.output(0);
  const std::int64_t truth = truths.at(i).value();
  const auto expected = static_cast<double>(truth);
  // An error that a double would hide must not count as none.
  const double shown = static_cast<double>(got) != expected
                           ? static_cast<double>(got)
                           : std::nextafter(expected, got > truth ? HUGE_VAL : -HUGE_VAL);
  std::string detail;
  books.record({first + i, shown, expected, 0}, HUGE_VAL, fault, [&] {
    detail = fmt::format("{}[{}] {}, expected {}, for", books.name(),
                         fmt::join(unravel(first + i, books.tensor().shape()), ","),
                         fault == Kind::unwritten ? "was not written" : fmt::format("is {}", got),
                         truth);
    NamedValues inputs;
    for (const auto& [name, value] : truths.named(i)) {
      detail += fmt::format(" {}={}", name, value);
      inputs.emplace_back(name, static_cast<double>(value));
    }
    return inputs;
  });
  if (!detail.empty()) judge.describe_if_worst(books, first + i, std::move(detail));
}

}  // namespace

void IntegerRule::widen(Signature& signature) const {
  using enum DType;
  if (bools != Bools::refused) signature.extra_dtypes.push_back(boolean);
  signature.extra_dtypes.insert(signature.extra_dtypes.end(), {i8, u8, i16, i32, i64});
  for (Input& input : signature.inputs) input.is_divisor = input.name == divisor;
}

void IntegerRule::add_scalars(const Attributes& values, Promotion& promotion) const {
  if (values.contains(scalar)) promotion.add_scalar(number(values, scalar));
  if (is_square) promotion.add_scalar(2);
  const bool gives_floats =
      exact == nullptr ? !needs_a_float : needs_rounding_mode && !values.contains("rounding_mode");
  if (gives_floats) promotion.add_scalar(0.5);
}

void IntegerRule::check(const Signature& signature, const Attributes& values, DType result) const {
  if (!is_integral(result)) return;
  if (needs_a_float)
    throw InvalidError("an integer operand needs another operand of a floating type");
  if (result == DType::boolean && bools != Bools::kept)
    throw InvalidError("a bool operand needs another operand that is not bool");
  // A scalar is a double, which may have been rounded from 2^53 on.
  const double highest = std::min(static_cast<double>(largest_integer(result)), 0x1p53 - 1);
  const double lowest = std::max(static_cast<double>(saturate(result, -HUGE_VAL)), 1 - 0x1p53);
  for (const Attribute& attribute : signature.attributes) {
    const std::string& name = attribute.name;
    if (attribute.type != AttributeType::real || !values.contains(name)) continue;
    const double value = number(values, name);
    const double least = has_exponent ? 0 : lowest;
    if (value != std::trunc(value) || value < least || value > highest) {
      throw InvalidError(
          fmt::format("for a result in {}, {} must be a whole number from {:.0f} to {:.0f}, not {}",
                      to_string(result), name, least, highest, value));
    }
    if (name == divisor && value == 0) throw InvalidError("an integer cannot be divided by zero");
  }
}

const IntegerRule* find_integer_rule(std::string_view op) {
  static const IntegerRules rules = make_integer_rules();
  const auto found = rules.find(op);
  return found == rules.end() ? nullptr : &found->second;
}

void expect_integers(const IntegerRule& rule, const Contract& contract, const Call& call,
                     Judge& judge) {
  IntegerTruths truths(rule, contract, call);
  OutputJudge& books = *judge.output(0);
  std::vector<std::int64_t> results;
  for_each_chunk(books.tensor().geometry(), [&](std::int64_t first, std::int64_t count) {
    truths.load(first, count);
    results.resize(count);
    read_values(books.tensor(), first, results);
    for (std::int64_t i = 0; i < count && !judge.is_settled(); ++i) {
      const std::optional<std::int64_t> truth = truths.at(i);
      const bool is_poison = books.poison().matches(reinterpret_cast<std::byte*>(&results[i]));
      if (truth) books.moments().add(static_cast<double>(results[i]), static_cast<double>(*truth));
      if (truth && truth != results[i]) {
        record_wrong_integer(truths, first, i, results[i],
                             is_poison ? Kind::unwritten : Kind::value, judge);
      } else if (!truth || is_poison) {
        books.skip(first + i);
      }
    }
  });
}

Tensor integer_reference(const IntegerRule& rule, const Contract& contract, const Call& call) {
  IntegerTruths truths(rule, contract, call);
  Tensor result(Geometry(call.outputs[0].value().shape(), call.outputs[0].value().dtype()));
  for_each_chunk(result.geometry(), [&](std::int64_t first, std::int64_t count) {
    truths.load(first, count);
    std::vector<std::int64_t> values(count);
    for (std::int64_t i = 0; i < count; ++i) values[i] = truths.at(i).value_or(0);
    write_values(result, first, values);
  });
  return result;
}

bool divides_by_zero(const Call& call) {
  const std::vector<Input>& inputs = call.signature->inputs;
  const std::size_t divisor = std::ranges::find_if(inputs, &Input::is_divisor) - inputs.begin();
  if (divisor == inputs.size() || !call.inputs[divisor]) return false;
  std::vector<std::int64_t> values(call.inputs[divisor].value().size());
  read_values(call.inputs[divisor].value(), 0, values);
  return std::ranges::count(values, 0) > 0;
}

}  // namespace opsweep::elementwise
