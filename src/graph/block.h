#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "graph/box.h"
#include "opsweep/tensor.h"

/// A node's values within one box. They come in planes of one layout: the true values, their
/// variances unless they are exact, and then any samples.
namespace opsweep::graph {

inline constexpr int kSamples = 16;
inline constexpr int kVariancePlane = 1;
inline constexpr int kFirstSamplePlane = 2;
inline constexpr int kPlanesWithSamples = kFirstSamplePlane + kSamples;
inline constexpr std::int64_t kPartElements = 512;

/// A view, which owns nothing. Only an input has another type than f64.
struct Block {
  Box box;
  /// The element at the start of the box.
  const std::byte* data = nullptr;
  DType dtype = DType::f64;
  // In elements.
  Index strides{};
  std::int64_t plane_stride = 0;
  int planes = 1;

  /// For a strided tensor.
  static Block of(const Tensor& tensor);
  [[nodiscard]] Block within(const Box& part) const;
  /// `offset` counts elements from `data`.
  [[nodiscard]] double at(int plane, std::int64_t offset) const;
};

/// The axes of a box, outermost first.
class Order {
 public:
  /// Row-major, but for these axes, which come last.
  explicit Order(std::size_t rank, const Axes& last = {});
  /// Those of a dense box in this order.
  [[nodiscard]] Index strides(const Box& box) const;

 private:
  std::array<std::uint8_t, kMaxRank> axes_{};
};

/// Buffers that are used again and again, so that they stay in the cache.
class Scratch {
 public:
  /// Uninitialised, and valid until reset().
  double* take(std::int64_t count);
  double* zeros(std::int64_t count);
  void reset() { used_ = 0; }

 private:
  struct Buffer {
    std::unique_ptr<double[]> data;
    std::int64_t capacity = 0;
  };
  std::vector<Buffer> buffers_;
  std::size_t used_ = 0;
};

/// Planes without gaps, to be written.
struct Planes {
  double* data = nullptr;
  std::int64_t count = 0;
  std::int64_t plane_stride = 0;
  int planes = 1;

  static Planes take(Scratch& scratch, std::int64_t count, int planes);
  [[nodiscard]] double* operator[](int plane) const { return data + plane * plane_stride; }
  /// Calls `visit(part, first)` for parts whose planes stay in the nearest cache through several
  /// loops.
  template <class Visit>
  void for_each_part(const Visit& visit) const {
    for (std::int64_t first = 0; first < count; first += kPartElements) {
      visit(Planes{data + first, std::min(kPartElements, count - first), plane_stride, planes},
            first);
    }
  }
  [[nodiscard]] Block as_block(const Box& box, const Order& order) const;
};

/// Planes without gaps, to be read. An exact block has variances of zero, and its values as
/// samples.
class Dense {
 public:
  /// Copies the first `planes` only if the block is not in this order already.
  Dense(const Block& block, const Order& order, int planes, Scratch& scratch);

  [[nodiscard]] const double* operator[](int plane) const { return planes_[plane]; }
  /// Without its first elements.
  [[nodiscard]] Dense from(std::int64_t first) const;
  [[nodiscard]] bool is_exact() const { return is_exact_; }
  [[nodiscard]] bool is_copy() const { return is_copy_; }

 private:
  std::array<const double*, kPlanesWithSamples> planes_{};
  bool is_exact_;
  bool is_copy_ = false;
};

/// Copies the first `planes` into a destination with these strides. An exact block gives variances
/// of zero, and its values as samples.
void copy_planes(const Block& block, int planes, double* first, const Index& strides,
                 std::int64_t plane_stride);

/// For each element of a box in row-major order, its offset by these strides.
std::vector<std::int64_t> offsets_of(const Box& box, const Index& strides);

}  // namespace opsweep::graph
