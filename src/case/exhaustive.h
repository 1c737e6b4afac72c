#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

/// `input=exhaustive`: every bit pattern of some operands, streamed through one call after another.
namespace opsweep {

struct Case;

inline constexpr std::string_view kSliceKey = "slice";

/// One of `count` runs of consecutive calls, which count from 1.
struct Slice {
  std::int64_t index = 1;
  std::int64_t count = 1;

  /// Reads "I/N". Throws Error.
  static Slice parse(std::string_view text);
  [[nodiscard]] std::string to_string() const;
};

struct CallRange {
  std::int64_t first = 0;
  std::int64_t end = 1;
  /// In all slices together.
  std::int64_t total = 1;
};

/// For a case whose operands are complete. Throws InvalidError.
CallRange exhaustive_calls(const Case& subject, Slice slice);

/// The values of one exhaustive input. Several such inputs take every combination.
class PatternSequence {
 public:
  PatternSequence(const Case& subject, std::size_t input);

  /// Each has its pattern in its top bits. Positions go on from one call to the next.
  void fill(std::int64_t first, std::span<float> values) const;

 private:
  int total_bits_ = 0;
  int bits_before_ = 0;
};

}  // namespace opsweep
