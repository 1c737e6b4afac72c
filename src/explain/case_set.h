#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace opsweep {

/// A subset of a table's rows, as a bitset. Sets that are combined must be of the same table.
class CaseSet {
 public:
  CaseSet() = default;
  explicit CaseSet(std::size_t rows) : words_((rows + kWordBits - 1) / kWordBits) {}

  static CaseSet all(std::size_t rows) {
    CaseSet set(rows);
    for (std::size_t row = 0; row < rows; ++row) set.insert(row);
    return set;
  }

  void insert(std::size_t row) { words_[row / kWordBits] |= std::uint64_t{1} << row % kWordBits; }
  [[nodiscard]] bool contains(std::size_t row) const {
    return (words_[row / kWordBits] >> row % kWordBits & 1) != 0;
  }

  [[nodiscard]] std::int64_t size() const {
    std::int64_t count = 0;
    for (const std::uint64_t word : words_) count += count_bits(word);
    return count;
  }
  [[nodiscard]] bool empty() const {
    return std::ranges::all_of(words_, [](std::uint64_t word) { return word == 0; });
  }

  [[nodiscard]] bool is_within(const CaseSet& other) const { return (*this - other).empty(); }

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (std::size_t i = 0; i < words_.size(); ++i) {
      for (std::uint64_t word = words_[i]; word != 0; word &= word - 1) {
        visit(i * kWordBits + std::countr_zero(word));
      }
    }
  }

  friend CaseSet operator&(CaseSet a, const CaseSet& b) {
    for (std::size_t i = 0; i < a.words_.size(); ++i) a.words_[i] &= b.words_[i];
    return a;
  }
  friend CaseSet operator|(CaseSet a, const CaseSet& b) {
    for (std::size_t i = 0; i < a.words_.size(); ++i) a.words_[i] |= b.words_[i];
    return a;
  }
  friend CaseSet operator-(CaseSet a, const CaseSet& b) {
    for (std::size_t i = 0; i < a.words_.size(); ++i) a.words_[i] &= ~b.words_[i];
    return a;
  }
  bool operator==(const CaseSet&) const = default;

  /// A sparse copy of a set, without its zero words, for fast intersection counts with many others.
  class Packed {
   public:
    explicit Packed(const CaseSet& set) {
      for (std::size_t i = 0; i < set.words_.size(); ++i) {
        if (set.words_[i] != 0) words_.emplace_back(i, set.words_[i]);
      }
    }

    [[nodiscard]] std::int64_t count_in(const CaseSet& other) const {
      std::int64_t count = 0;
      for (const auto& [index, word] : words_) count += count_bits(word & other.words_[index]);
      return count;
    }

   private:
    std::vector<std::pair<std::size_t, std::uint64_t>> words_;
  };

 private:
  static constexpr std::size_t kWordBits = 64;

  // On baseline x86-64, std::popcount is a call into a library.
  static constexpr std::int64_t count_bits(std::uint64_t word) {
    word -= word >> 1 & 0x5555555555555555;
    word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
    return static_cast<std::int64_t>(
        ((word + (word >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56);
  }

  std::vector<std::uint64_t> words_;
};

}  // namespace opsweep
