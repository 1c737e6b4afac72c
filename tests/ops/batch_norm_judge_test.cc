// The batch norm judge passes right f32 kernels, and fails what lies just outside each bound.

#include "ops/batch_norm_calls.h"
#include "ops/sum_orders.h"

namespace opsweep::test {
namespace {

using std::abs;

constexpr double kU = 0x1p-24;
const std::array<std::string, 3> kOps{"batch_norm_train", "batch_norm_infer", "batch_norm_bw"};

// Two passes over one channel, all in f32. It folds the mean into the bias, as most kernels do.
Call with_f32_results(Call call, Sum sum) {
  const batch_norm::Arguments p(call);
  const auto first = [](const auto& tensor) { return tensor ? tensor->values()[0] : 0.0F; };
  const auto put = [](const auto& tensor, const Floats& values) {
    if (tensor) tensor->write(0, values);
  };
  const Floats x = p.x->values();
  const auto each = [&](const auto& term) {
    Floats terms(x.size());
    for (std::size_t i = 0; i < x.size(); ++i) terms[i] = term(i);
    return terms;
  };
  const auto count = static_cast<float>(x.size());
  const bool is_given = p.uses_given_statistics();
  const float mean = is_given ? first(p.mean) : sum(x) / count;
  const float squares = sum(each([&](auto i) { return (x[i] - mean) * (x[i] - mean); }));
  const float variance = is_given ? first(p.variance) : squares / count;
  const float r =
      p.inv_std ? first(p.inv_std) : 1 / std::sqrt(variance + static_cast<float>(p.eps));
  const float factor = first(p.scale) * r;
  const float shift = first(p.bias) - mean * factor;
  const auto floor = static_cast<float>(p.floor);
  const auto ceiling = static_cast<float>(p.ceiling);
  const Floats y = each([&](auto i) { return std::clamp(x[i] * factor + shift, floor, ceiling); });
  const auto f = static_cast<float>(p.momentum);
  put(p.y, y);
  put(p.saved_mean, {mean});
  put(p.saved_inv_std, {r});
  put(p.new_running_mean, {(1 - f) * first(p.mean) + f * mean});
  put(p.new_running_var, {(1 - f) * first(p.variance) + f * squares / (count - 1)});
  if (!p.grad) return call;
  const Floats incoming = p.grad->values();
  const Floats grad =
      each([&](auto i) { return floor < y[i] && y[i] < ceiling ? incoming[i] : 0; });
  const float dbias = sum(grad);
  const float dscale = sum(each([&](auto i) { return grad[i] * (x[i] - mean); })) * r;
  put(p.dbias, {dbias});
  put(p.dscale, {dscale});
  put(p.dx, each([&](auto i) {
        return factor * (grad[i] - dbias / count - (x[i] - mean) * r * dscale / count);
      }));
  return call;
}

Call right(const BatchNormCall& given) { return with_rounded_results(given.make()); }

Call with_result(Call call, std::string_view output, std::int64_t position, double value) {
  call.outputs.at(output_index(call, output))->write(position, Floats{static_cast<float>(value)});
  return call;
}

std::vector<BatchNormCall> every_form(std::int64_t count, double mean) {
  std::vector<BatchNormCall> forms;
  for (const std::string& op : kOps) {
    BatchNormCall call = one_channel(op, count, mean);
    forms.insert(forms.end(), {call, with_clamp(call)});
    if (op == kOps[0]) continue;
    const Floats near{static_cast<float>(mean + 0.1)};
    if (op == kOps[1]) call.inputs.insert({{"running_mean", near}, {"running_var", {0.7F}}});
    if (op == kOps[2]) call.inputs.insert({{"saved_mean", near}, {"saved_inv_std", {1.3F}}});
    forms.insert(forms.end(), {call, with_clamp(call)});
  }
  return forms;
}

TEST(BatchNormJudge, PassesRightF32Kernels) {
  for (const std::int64_t count : {2, 3, 17, 500}) {
    for (const double mean : {0.0, 3.0, -100.0}) {
      for (BatchNormCall form : every_form(count, mean)) {
        SCOPED_TRACE(testing::Message() << form.op << " " << count << " " << mean);
        for (const DType dtype : kPlainTypes) {
          form.dtype = dtype;
          EXPECT_EQ(status(with_f32_results(form.make(), in_pairs), Profile::strict), "pass");
          EXPECT_TRUE(passes(with_f32_results(form.make(), in_sequence), Profile::standard));
        }
      }
    }
  }
}

TEST(BatchNormJudge, OnlyStrictFailsALongSequentialSum) {
  for (const std::string& op : kOps) {
    const BatchNormCall form = one_channel(op, 1 << 18, 2);
    EXPECT_EQ(status(with_f32_results(form.make(), in_pairs), Profile::strict), "pass") << op;
    const Call sequential = with_f32_results(form.make(), in_sequence);
    EXPECT_EQ(status(sequential, Profile::standard), "pass") << op;
    EXPECT_EQ(status(sequential, Profile::strict), "value") << op;
  }
}

// Element 0 passes at three quarters of the bound, and fails at five quarters, on either side.
void expect_bound(const BatchNormCall& form, Profile profile, const char* output, double bound) {
  SCOPED_TRACE(testing::Message() << output << " under " << to_string(profile));
  const Call call = right(form);
  const double truth = reference_of(call, output_index(call, output))[0];
  for (const double share : {-1.25, -0.75, 0.75, 1.25}) {
    const double moved = truth + share * (bound + kU * abs(truth));
    EXPECT_EQ(status(with_result(call, output, 0, moved), profile),
              abs(share) < 1 ? "pass" : "value")
        << share;
  }
}

// The formulas are those of docs/operators/batch-norm.md, with its letters.
TEST(BatchNormJudge, HasTheDocumentedBounds) {
  constexpr std::int64_t kCount = 64;
  const BatchNormCall train = one_channel(kOps[0], kCount);
  const BatchNormCall backward = one_channel(kOps[2], kCount);
  const Floats& x = backward.inputs.at("x");
  const Floats& grad = backward.inputs.at("grad");
  const double mean = reference_of(train.make(), 1)[0];
  const double r = reference_of(train.make(), 2)[0];
  const double v = 1 / (r * r) - 0.01;
  const double s = std::sqrt(mean * mean + v);
  const auto w = [&](std::size_t i) { return 1 + abs(x[i] - mean) * r; };
  double grad_size = 0;
  double b = 0;
  for (std::size_t i = 0; i < kCount; ++i) {
    grad_size += abs(grad[i]);
    b += abs(grad[i]) * w(i) / kCount;
  }
  for (const Profile profile : kProfiles) {
    const double gu = kU * (8 + (profile == Profile::strict ? 6 : kCount));
    const double e = gu * (1 + s * r);
    const double d = gu * s;
    const double unbiased = kCount / (kCount - 1.0);
    expect_bound(train, profile, "y", 1.5 * e * w(0) + 2 * kU * 0.25);
    expect_bound(train, profile, "saved_mean", d);
    expect_bound(train, profile, "saved_inv_std", e * r);
    expect_bound(train, profile, "new_running_mean", 0.3 * d + 4 * kU * (0.7 * 2 + 0.3 * mean));
    expect_bound(train, profile, "new_running_var",
                 0.3 * unbiased * (2 * gu * v + d * (2 * std::sqrt(v) + d)) +
                     4 * kU * (0.7 * 5 + 0.3 * unbiased * v));
    expect_bound(backward, profile, "dx", 1.5 * r * e * (abs(grad[0]) + 3 * w(0) * b));
    expect_bound(backward, profile, "dscale", e * kCount * b);
    expect_bound(backward, profile, "dbias", gu * grad_size);

    BatchNormCall infer = one_channel(kOps[1], kCount);
    infer.inputs.insert({{"saved_mean", {2}}, {"saved_inv_std", {0.5F}}});
    expect_bound(infer, profile, "y", 1.5 * 0.5 * 8 * kU * (x[0] + 2) + 2 * kU * 0.25);
  }
}

TEST(BatchNormJudge, AllowsOneRoundingOfANarrowResult) {
  BatchNormCall form = one_channel(kOps[0], 64);
  form.dtype = DType::bf16;
  const Call call = right(form);
  const double y = call.outputs[0]->values()[0];
  const double two_away = y + 2 * float_format(DType::bf16).ulp(y);
  for (const Profile profile : kProfiles) {
    EXPECT_EQ(status(right(form), profile), "pass");
    EXPECT_EQ(status(with_result(call, "y", 0, two_away), profile), "value");
  }
}

// y = x, so that the test can put it where it likes.
BatchNormCall clamp_of(const std::string& op, const Floats& x, const Floats& grad = {}) {
  BatchNormCall form = with_clamp({.op = op, .inputs = {{"x", x}, {"scale", {1}}}});
  form.inputs["bias"] = {0};
  form.inputs.insert({{"grad", grad}, {"saved_mean", {0}}, {"saved_inv_std", {1}}});
  return form;
}

TEST(BatchNormJudge, HoldsAClampedResultToItsLimit) {
  const BatchNormCall form = clamp_of(kOps[1], {-1000, 1000});
  for (const Profile profile : kProfiles) {
    EXPECT_EQ(status(right(form), profile), "pass");
    EXPECT_EQ(status(with_result(right(form), "y", 0, -0.7500002), profile), "value");
    EXPECT_EQ(status(with_result(right(form), "y", 1, 1.4999995), profile), "value");
  }
}

TEST(BatchNormJudge, LetsAGradientPassOrNotAtALimitAlone) {
  const auto passing_first = [](float first) {
    const Floats grad{1, 2, 3, 4};
    BatchNormCall form = clamp_of(kOps[2], {first, 0.5F, -0.25F, 1}, grad);
    Call call = form.make();
    form.attributes["max_val"] = 9.0;
    call.outputs = right(form).outputs;
    return call;
  };
  for (const Profile profile : kProfiles) {
    EXPECT_EQ(status(passing_first(1.5F), profile), "pass");
    EXPECT_EQ(status(passing_first(1.50001F), profile), "value");
    EXPECT_EQ(status(right(clamp_of(kOps[2], {1.5F, 1.5F}, {1, 2})), profile), "inconclusive");
  }
}

// Channel 0 is as given, and channel 1 is ordinary.
BatchNormCall beside_ordinary(BatchNormCall form) {
  const BatchNormCall ordinary = one_channel(form.op, std::ssize(form.inputs.at("x")));
  for (auto& [name, values] : form.inputs) {
    const Floats other = ordinary.inputs.contains(name) ? ordinary.inputs.at(name) : values;
    Floats both;
    for (std::size_t i = 0; i < values.size(); ++i) both.insert(both.end(), {values[i], other[i]});
    values = both;
  }
  return form;
}

const char* main_output(const std::string& op) { return op == kOps[2] ? "dx" : "y"; }

TEST(BatchNormJudge, OneChannelBeyondTheBoundMakesTheCaseInconclusive) {
  for (const std::string& op : kOps) {
    SCOPED_TRACE(op);
    // With 108 roundings, E reaches 0.1 at a mean of about 15,500 deviations.
    EXPECT_EQ(status(right(one_channel(op, 100, 13000)), Profile::standard), "pass");
    const BatchNormCall form = beside_ordinary(one_channel(op, 100, 19000));
    EXPECT_EQ(status(right(form), Profile::standard), "inconclusive");
    EXPECT_EQ(status(right(form), Profile::strict), "pass");
    EXPECT_EQ(status(with_result(right(form), main_output(op), 1, 99), Profile::standard), "value");
    EXPECT_EQ(status(with_result(right(form), main_output(op), 0, kNan), Profile::standard),
              "value");
    EXPECT_EQ(status(form.make(), Profile::standard), "unwritten");
  }
}

TEST(BatchNormJudge, JudgesThePlainSumsOfAnIllConditionedChannel) {
  const Call train = right(one_channel(kOps[0], 100, 1e5));
  EXPECT_EQ(status(with_result(train, "saved_mean", 0, 1.001e5), Profile::standard), "value");
  const Call backward = right(one_channel(kOps[2], 100, 1e5));
  EXPECT_EQ(status(with_result(backward, "dbias", 0, 0), Profile::standard), "value");
}

TEST(BatchNormJudge, PassesLongChannelsInEveryOrder) {
  constexpr std::int64_t kCount = 50'000;
  for (const auto& [name, x] : sorts_of_terms(kCount)) {
    for (const std::string& op : {kOps[0], kOps[2]}) {
      BatchNormCall form = one_channel(op, kCount);
      form.inputs["x"] = x;
      for (const auto& [order, sum] : kOrders) {
        EXPECT_TRUE(passes(with_f32_results(form.make(), sum), Profile::standard))
            << name << ", " << order;
      }
    }
  }
}

TEST(BatchNormJudge, JudgesAChannelOfMillions) {
  const Call call = with_f32_results(one_channel(kOps[0], 3'000'000).make(), in_sequence);
  EXPECT_EQ(status(call, Profile::standard), "pass");
  const double halved = call.outputs[0]->values()[0] / 2;
  EXPECT_EQ(status(with_result(call, "y", 0, halved), Profile::standard), "value");
}

TEST(BatchNormJudge, FailsALongGradientSumThatIsZeroOrHalved) {
  constexpr std::int64_t kCount = 300'000;
  BatchNormCall plain = one_channel(kOps[2], kCount);
  Random random(2);
  plain.inputs["grad"] = uniform(kCount, -1, 1, random);
  // Keeps both sums away from zero.
  for (auto x = plain.inputs["x"].begin(); float& grad : plain.inputs["grad"])
    grad += (*x++ - 2) / 50;
  for (const BatchNormCall& form : {plain, with_clamp(plain)}) {
    const Call call = with_f32_results(form.make(), in_sequence);
    EXPECT_EQ(status(call, Profile::standard), "pass");
    for (const char* output : {"dscale", "dbias"}) {
      const float sum = call.outputs[output_index(call, output)]->values()[0];
      EXPECT_EQ(status(with_result(call, output, 0, sum / 2), Profile::standard), "value")
          << output << " " << sum;
      with_result(call, output, 0, sum);
    }
  }
}

TEST(BatchNormJudge, DoesNotPassZeroForALongSumWhoseBoundAdmitsIt) {
  // The mean's error moves dscale by that share of dbias, which is far larger.
  BatchNormCall form = one_channel(kOps[2], 1 << 17, 30);
  for (float& grad : form.inputs["grad"]) grad += 2;
  const Call call = right(form);
  EXPECT_EQ(status(call, Profile::standard), "pass");
  const Call zeroed = with_result(call, "dscale", 0, 0);
  EXPECT_EQ(status(zeroed, Profile::standard), "inconclusive");
  EXPECT_EQ(status(zeroed, Profile::strict), "value");
}

TEST(BatchNormJudge, ANonFiniteChannelMustShowAndMustNotSpread) {
  for (const std::string& op : kOps) {
    for (const float special : {kNan, kInf, -kInf}) {
      SCOPED_TRACE(testing::Message() << op << " " << special);
      BatchNormCall form = one_channel(op, 8);
      form.inputs["x"][3] = special;
      form = beside_ordinary(form);
      for (const Profile profile : kProfiles) {
        EXPECT_EQ(status(right(form), profile), "pass");
        EXPECT_EQ(status(with_result(right(form), main_output(op), 0, 0), profile), "special");
        EXPECT_EQ(status(with_result(right(form), main_output(op), 1, kNan), profile), "value");
      }
    }
  }
}

TEST(BatchNormJudge, AnActivationDoesNotExcuseAFiniteGradientOfANanChannel) {
  BatchNormCall form = with_clamp(one_channel(kOps[2], 8));
  form.inputs["x"][3] = kNan;
  for (const Profile profile : kProfiles) {
    EXPECT_EQ(status(with_result(right(form), "dscale", 0, kNan), profile), "inconclusive");
    EXPECT_EQ(status(with_result(right(form), "dx", 0, 0), profile), "special");
    EXPECT_EQ(status(with_result(right(form), "dbias", 0, 1000), profile), "special");
  }
}

TEST(BatchNormJudge, GivenStatisticsKeepAnInfinityToItsElement) {
  BatchNormCall form = one_channel(kOps[1], 4);
  form.inputs.insert({{"running_mean", {2}}, {"running_var", {3}}});
  form.inputs["x"][0] = kInf;
  for (const Profile profile : kProfiles) {
    EXPECT_EQ(status(right(form), profile), "pass");
    EXPECT_EQ(status(with_result(right(form), "y", 0, kNan), profile), "special");
    EXPECT_EQ(status(with_result(right(form), "y", 1, kNan), profile), "value");
  }
}

TEST(BatchNormJudge, BlamesTheRangeWhereSquaresOverflow) {
  BatchNormCall form = one_channel(kOps[0], 8, 0);
  for (float& x : form.inputs["x"]) x *= 1e20F;
  EXPECT_EQ(status(right(form), Profile::strict), "pass");
  EXPECT_EQ(status(with_f32_results(form.make(), in_pairs), Profile::standard), "range");
}

}  // namespace
}  // namespace opsweep::test
