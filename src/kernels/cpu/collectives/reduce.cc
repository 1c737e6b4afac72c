// reduce_boxes works on one chunk of y at a time, so that the accumulators stay in the L1 cache.

#include <algorithm>
#include <array>
#include <type_traits>

#include "kernels/cpu/collectives/box_runs.h"
#include "kernels/cpu/collectives/boxes.h"
#include "support/integers.h"
#include "support/threads.h"
#include "tensor/chunks.h"
#include "tensor/plain_elements.h"
#include "tensor/raw_elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/collectives/reduce.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// These plain loops are compiled for each instruction set, and the compiler vectorises them.
HWY_BEFORE_NAMESPACE();
namespace opsweep::cpu::HWY_NAMESPACE {

using collectives::Reduction;

template <class Term, class Total>
void fold_as(const Reduction* reduction, const std::byte* term_bytes, std::int64_t count,
             std::byte* total_bytes) {
  const auto* HWY_RESTRICT terms = reinterpret_cast<const Term*>(term_bytes);
  auto* HWY_RESTRICT totals = reinterpret_cast<Total*>(total_bytes);
  // Integers are added as unsigned, so that overflow wraps.
  using Sum = typename std::conditional_t<std::is_integral_v<Total>, std::make_unsigned<Total>,
                                          std::type_identity<Total>>::type;
  const auto fold = [&](const auto& combine) HWY_ATTR {
    for (std::int64_t i = 0; i < count; ++i) totals[i] = combine(totals[i], Total{terms[i]});
  };
  if (reduction == nullptr) {
    fold([](Total, Total b) HWY_ATTR { return b; });
  } else if (*reduction == Reduction::sum) {
    fold([](Total a, Total b)
             HWY_ATTR { return static_cast<Total>(static_cast<Sum>(a) + static_cast<Sum>(b)); });
  } else if (*reduction == Reduction::min) {
    fold([](Total a, Total b) HWY_ATTR { return b != b ? b : b < a ? b : a; });  // NOLINT(misc-*)
  } else {
    fold([](Total a, Total b) HWY_ATTR { return b != b ? b : b > a ? b : a; });  // NOLINT(misc-*)
  }
}

// Accumulates `count` real terms into their totals, or initialises the totals if `reduction` is
// null. Terms of floating types narrower than f32 are passed as f32.
void fold_terms(DType dtype, const Reduction* reduction, const std::byte* terms, std::int64_t count,
                std::byte* totals) {
  switch (dtype) {
    case DType::f64: return fold_as<double, double>(reduction, terms, count, totals);
    case DType::f32: return fold_as<float, double>(reduction, terms, count, totals);
    case DType::boolean:
    case DType::u8: return fold_as<std::uint8_t, std::uint8_t>(reduction, terms, count, totals);
    case DType::i8: return fold_as<std::int8_t, std::int8_t>(reduction, terms, count, totals);
    case DType::i16: return fold_as<std::int16_t, std::int16_t>(reduction, terms, count, totals);
    case DType::i32: return fold_as<std::int32_t, std::int32_t>(reduction, terms, count, totals);
    case DType::i64: return fold_as<std::int64_t, std::int64_t>(reduction, terms, count, totals);
    default: return fold_as<float, float>(reduction, terms, count, totals);
  }
}

void round_totals(const double* HWY_RESTRICT totals, std::int64_t count,
                  float* HWY_RESTRICT values) {
  for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(totals[i]);
}

}  // namespace opsweep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsweep::cpu {
namespace {

HWY_EXPORT(fold_terms);
HWY_EXPORT(round_totals);

constexpr std::int64_t kTermsPerThread = 1 << 16;

class ChunkReducer {
 public:
  ChunkReducer(collectives::Reduction reduction, const Tensor& y)
      : reduction_(reduction),
        y_(y),
        real_(real_type(y.dtype())),
        is_narrow_(is_floating(real_) && element_bits(real_) < 32),
        term_bytes_(is_narrow_ ? 4 : plain_bytes(y.dtype())) {
    if (real_ == DType::boolean && reduction == collectives::Reduction::sum) {
      reduction_ = collectives::Reduction::max;
    }
  }

  void add(const Tensor& tensor, const BoxRuns& runs, Chunk chunk, bool is_first) {
    const std::byte* terms = staged_.data();
    runs.for_each(chunk.first, chunk.count, [&](auto position, auto length, auto done) {
      if (is_narrow_) {
        tensor.read(position, std::span(as_floats(staged_) + done, length));
      } else if (length == chunk.count && tensor.geometry().is_contiguous()) {
        terms = tensor.address({0, position});
      } else {
        read_raw(tensor, position, length, staged_.data() + done * term_bytes_);
      }
    });
    HWY_DYNAMIC_DISPATCH(fold_terms)
    (real_, is_first ? nullptr : &reduction_, terms, chunk.count * part_count(y_.dtype()),
     totals_.data());
  }

  void store(Chunk chunk) {
    if (is_narrow_) return y_.write(chunk.first, std::span(as_floats(totals_), chunk.count));
    if (real_ != DType::f32) return write_raw(y_, chunk.first, chunk.count, totals_.data());
    HWY_DYNAMIC_DISPATCH(round_totals)
    (reinterpret_cast<const double*>(totals_.data()), chunk.count * part_count(y_.dtype()),
     as_floats(staged_));
    write_raw(y_, chunk.first, chunk.count, staged_.data());
  }

 private:
  using Buffer = std::array<std::byte, kChunkElements * kLargestElementBytes>;

  static float* as_floats(Buffer& buffer) { return reinterpret_cast<float*>(buffer.data()); }

  alignas(64) Buffer staged_;
  alignas(64) Buffer totals_;
  collectives::Reduction reduction_;
  const Tensor& y_;
  DType real_;
  bool is_narrow_;
  std::int64_t term_bytes_;
};

}  // namespace

void reduce_boxes(collectives::Reduction reduction, const std::vector<Part>& parts,
                  const Tensor& y) {
  if (y.size() == 0) return;
  std::vector<BoxRuns> runs;
  runs.reserve(parts.size());
  for (const Part& part : parts) runs.emplace_back(part.tensor.shape(), part.from, y.shape());
  // A thread takes the chunks that start in its range.
  const auto reduce_range = [&](std::int64_t begin, std::int64_t end) {
    ChunkReducer reducer(reduction, y);
    for (std::int64_t position = begin; position < end;) {
      const Chunk chunk = chunk_at(y.geometry(), position);
      position = chunk.first + chunk.count;
      if (chunk.first < begin) continue;
      for (std::size_t i = 0; i < parts.size(); ++i) {
        reducer.add(parts[i].tensor, runs[i], chunk, i == 0);
      }
      reducer.store(chunk);
    }
  };
  parallel_ranges(y.size(), divide_up(kTermsPerThread, std::ssize(parts)), reduce_range);
}

}  // namespace opsweep::cpu
#endif
