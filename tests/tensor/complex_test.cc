#include <limits>

#include "tensor/exact_values.h"
#include "testing/errors.h"
#include "testing/tensors.h"

namespace opsweep::test {
namespace {

std::vector<ExactValue> values_of(const Tensor& tensor) {
  std::vector<ExactValue> values(tensor.size());
  read_exact(tensor, 0, values);
  return values;
}

TEST(Complex, ValuesSurviveAnyStrides) {
  std::vector<ExactValue> values;
  values.reserve(40 * 50);
  for (int i = 0; i < 40 * 50; ++i) {
    values.emplace_back(1 + i * 0x1p-52, i * std::numeric_limits<double>::denorm_min());
  }
  const Tensor flipped(Geometry({40, 50}, DType::c128, strided({-1, 43})));
  write_exact(flipped, 0, values);
  EXPECT_EQ(values_of(flipped.to(DType::c128, strided({100, 2}))), values);
}

TEST(Complex, TakesRealsButDoesNotBecomeThem) {
  const Tensor real(Geometry({1}, DType::f64));
  write_exact(real, 0, std::vector<ExactValue>{0.1});
  EXPECT_EQ(values_of(real.to(DType::c128))[0], ExactValue(0.1));
  EXPECT_EQ(values_of(real.to(DType::c64))[0], ExactValue(0.1F));
  EXPECT_ERROR(InvalidError, real.to(DType::c64).to(DType::f32), "no imaginary part");
}

}  // namespace
}  // namespace opsweep::test
