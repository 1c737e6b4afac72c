// Holds one rank's y against its reference, bit for bit or within bounds.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "judge/judge.h"
#include "ops/collectives/bounds.h"
#include "ops/collectives/operators.h"
#include "ops/collectives/provenance.h"
#include "ops/collectives/reference.h"
#include "support/hash.h"
#include "support/integers.h"
#include "tensor/chunks.h"
#include "tensor/raw_elements.h"

namespace opsweep::collectives {
namespace {

using PlainChunk = std::array<std::byte, kChunkElements * kLargestElementBytes>;
using PlainElement = std::array<std::byte, kLargestElementBytes>;

// Whether two values that differ in their bits are a NaN, a zero or a subnormal that was not kept.
bool differs_specially(DType dtype, double got, double expected) {
  if (is_integral(dtype)) return false;
  if (std::isnan(expected)) return std::isnan(got);
  return got == 0 && std::abs(expected) < float_format(dtype).min_normal;
}

class RankRule {
 public:
  RankRule(const Call& call, Judge& judge)
      : call_(call),
        judge_(judge),
        output_(*judge.output(0)),
        criteria_(judge.criteria()),
        collective_(call),
        rank_(call.rank.value()),
        y_(call.outputs.at(0).value()),
        dtype_(y_.dtype()),
        bytes_(plain_bytes(dtype_)),
        parts_(part_count(dtype_)),
        inputs_(call.inputs[0]->geometry(), criteria_.mesh_inputs->now),
        reference_(collective_, rank_, inputs_),
        is_exact_(reference_.is_unique() &&
                  !(is_block_float(dtype_) && collective_.regroups_blocks())) {}

  void judge() && {
    if (!is_exact_) {
      judge_by_bounds();
    } else if (!has_expected_bits()) {
      judge_by_bits();
    }
    if (judge_.so_far().wrong > 0) describe_worst();
  }

 private:
  bool has_expected_bits() {
    for (std::int64_t first = 0; first < y_.size(); first += kChunkElements) {
      const std::int64_t count = std::min(kChunkElements, y_.size() - first);
      read_plain(y_, first, count, got_.data());
      reference_.read(first, count, expected_.data());
      if (std::memcmp(got_.data(), expected_.data(), count * bytes_) != 0) return false;
    }
    return true;
  }

  void read_got(std::int64_t first, std::int64_t count) {
    first_ = first;
    read_plain(y_, first, count, got_.data());
    widen_plain(dtype_, got_.data(), count, got_parts_.data());
  }

  void read_expected(std::int64_t first, std::int64_t count) {
    reference_.read(first, count, expected_.data());
    widen_plain(dtype_, expected_.data(), count, expected_parts_.data());
  }

  void judge_by_bits() {
    const std::int64_t part_bytes = bytes_ / parts_;
    for_each_chunk(y_.geometry(), [&](std::int64_t first, std::int64_t count) {
      if (judge_.is_settled()) return;
      read_got(first, count);
      read_expected(first, count);
      for (std::int64_t i = 0; i < count * parts_; ++i) {
        output_.moments().add(got_parts_[i], expected_parts_[i]);
      }
      if (std::memcmp(got_.data(), expected_.data(), count * bytes_) == 0) return;
      for (std::int64_t i = 0; i < count * parts_; ++i) {
        if (std::memcmp(&got_[i * part_bytes], &expected_[i * part_bytes], part_bytes) == 0) {
          continue;
        }
        const bool is_special = differs_specially(dtype_, got_parts_[i], expected_parts_[i]);
        record(i, {.value = expected_parts_[i]},
               {.fault = is_special ? Kind::special : Kind::value, .ratio = HUGE_VAL});
        i += parts_ - 1 - i % parts_;
      }
    });
  }

  void judge_by_bounds() {
    const Bounds bounds(collective_, dtype_, criteria_);
    std::uint64_t digest = 0;
    for_each_chunk(y_.geometry(), [&](std::int64_t first, std::int64_t count) {
      if (judge_.is_settled()) return;
      read_got(first, count);
      allowances_.resize(count * parts_);
      if (!collective_.reduction) read_expected(first, count);
      for (std::int64_t done = 0; done < count;) {
        done += is_block_float(dtype_) ? allow_block(bounds, done) : allow_run(bounds, done, count);
      }
      for (std::int64_t i = 0; i < count; ++i) rule_on_element(i);
      // NaNs are alike, and so are zeros.
      for (const double part : std::span(got_parts_).first(count * parts_)) {
        digest = scramble(digest + (std::isnan(part) ? 1 : std::bit_cast<std::uint64_t>(part + 0)));
      }
    });
    judge_.set_digest(digest);
  }

  // These two fill in allowances from an element of the chunk on, and return for how many.
  std::int64_t allow_run(const Bounds& bounds, std::int64_t start, std::int64_t end) {
    const Origin origin = reference_.origin_of(first_ + start);
    const std::int64_t length = std::min(origin.length, end - start);
    terms_.resize(length * parts_);
    reference_.read_terms(origin.position, terms_);
    std::ranges::transform(terms_, &allowances_[start * parts_],
                           [&](const Terms& terms) { return bounds.allow(terms); });
    return length;
  }

  std::int64_t allow_block(const Bounds& bounds, std::int64_t start) {
    const std::int64_t width = y_.geometry().matrix().width;
    const std::int64_t block = block_elements(dtype_);
    const std::int64_t length = std::min(block, width - (first_ + start) % width);
    std::int64_t lead = 0;
    if (collective_.reduction) {
      const std::int64_t x_width = inputs_.geometry().matrix().width;
      const std::int64_t position = reference_.origin_of(first_ + start).position;
      const std::int64_t column = position % x_width;
      lead = column % block;
      terms_.resize(std::min(round_up(column + length, block), x_width) - column + lead);
      reference_.read_terms(position - lead, terms_);
    } else {
      terms_.assign(length, Terms());
      for (std::int64_t i = 0; i < length; ++i) terms_[i].add(expected_parts_[start + i]);
    }
    bounds.allow_block(terms_, lead, std::span(allowances_).subspan(start, length));
    return length;
  }

  // A complex element stands or falls with its worse part.
  void rule_on_element(std::int64_t element) {
    std::int64_t worst = element * parts_;
    Allowance::Ruling ruling;
    const auto badness = [](const Allowance::Ruling& each) {
      return std::tuple(each.fault.has_value(), each.is_skipped, each.ratio);
    };
    for (std::int64_t i = element * parts_; i < (element + 1) * parts_; ++i) {
      output_.moments().add(got_parts_[i], allowances_[i].value);
      const Allowance::Ruling own = allowances_[i].rule_on(got_parts_[i]);
      if (badness(own) <= badness(ruling)) continue;
      ruling = own;
      worst = i;
    }
    record(worst, allowances_[worst], ruling);
  }

  // `part` counts the real parts of the chunk.
  void record(std::int64_t part, const Allowance& allowance, Allowance::Ruling ruling) {
    const std::int64_t position = first_ + part / parts_;
    if (ruling.is_skipped) return output_.skip(position);
    OutputJudge::Sample sample{position, got_parts_[part], allowance.value, allowance.bound};
    if (ruling.fault) {
      if (is_poison(part / parts_)) {
        ruling.fault = Kind::unwritten;
      } else if (collective_.reduction && samples_.size() < kTracedElements) {
        samples_.push_back({position, part % parts_, sample.got, sample.bound});
      }
      const std::int64_t furthest = furthest_part(part / parts_);
      sample.got = got_parts_[furthest];
      sample.expected = expected_part(furthest);
    }
    output_.record(sample, ruling.ratio, ruling.fault, [] { return NamedValues(); });
  }

  [[nodiscard]] bool is_poison(std::int64_t element) const {
    return output_.poison().matches(&got_[element * bytes_]) &&
           output_.poison().matches(&got_[(element + 1) * bytes_ - bytes_ / parts_]);
  }

  [[nodiscard]] double expected_part(std::int64_t i) const {
    return is_exact_ ? expected_parts_[i] : allowances_[i].value;
  }

  // A complex element is as far off as the further of its parts.
  [[nodiscard]] std::int64_t furthest_part(std::int64_t element) const {
    const auto distance = [&](std::int64_t i) {
      const double got = got_parts_[i];
      if (got == expected_part(i) || (std::isnan(got) && std::isnan(expected_part(i)))) return 0.0;
      const double error = std::abs(got - expected_part(i));
      return std::isnan(error) ? HUGE_VAL : error;
    };
    return std::ranges::max({element * parts_, (element + 1) * parts_ - 1}, {}, distance);
  }

  void describe_worst() {
    const Element& worst = judge_.so_far().worst.front();
    const Strides strides = contiguous_strides(y_.shape());
    std::int64_t position = 0;
    for (std::size_t d = 0; d < strides.size(); ++d) position += worst.index[d] * strides[d];
    alignas(16) PlainElement element{};
    read_plain(y_, position, 1, element.data());
    const bool is_written = worst.fault != Kind::unwritten;
    std::string text =
        fmt::format("{}[{}] {}, expected ", call_.output_name(0), fmt::join(worst.index, ","),
                    is_written ? "is " + format_plain(dtype_, element.data()) : "was not written");
    if (reference_.is_unique()) {
      reference_.read(position, 1, element.data());
      text += format_plain(dtype_, element.data());
    } else {
      text += fmt::format("{:.{}g}", worst.expected, real_type(dtype_) == DType::f64 ? 17 : 9);
      if (is_complex(dtype_)) text += " in one part";
    }
    if (worst.bound > 0 && std::isfinite(worst.expected)) {
      text += fmt::format(" within {:.3g}", worst.bound);
    }
    judge_.describe_worst(text + trace(position, is_written));
  }

  std::string trace(std::int64_t position, bool is_written) {
    // Nobody reads the reason of a second judgement.
    if (criteria_.may_stop_early || criteria_.error_map != nullptr) return {};
    const FailedCall failed{call_, collective_, reference_, *criteria_.mesh_inputs};
    if (!collective_.reduction) return trace_move(failed, position, is_written);
    return is_written ? trace_reduction(failed, samples_) : "";
  }

  const Call& call_;
  Judge& judge_;
  OutputJudge& output_;
  const Criteria& criteria_;
  Collective collective_;
  std::int64_t rank_;
  const Tensor& y_;
  DType dtype_;
  std::int64_t bytes_;
  std::int64_t parts_;
  RankInputs inputs_;
  Reference reference_;
  bool is_exact_;
  std::vector<WrongResult> samples_;

  // The current chunk.
  std::int64_t first_ = 0;
  std::vector<Terms> terms_;
  std::vector<Allowance> allowances_;
  alignas(64) PlainChunk got_;
  alignas(64) PlainChunk expected_;
  std::array<double, 2 * kChunkElements> got_parts_;
  std::array<double, 2 * kChunkElements> expected_parts_;
};

}  // namespace

void expect(const Call& call, Judge& judge) { RankRule(call, judge).judge(); }

}  // namespace opsweep::collectives
