#include "sweep/call_verdicts.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/text.h"

namespace opsweep {
namespace {

constexpr std::size_t kLongestReason = 1000;
constexpr std::size_t kLongestTrace = 8000;

}  // namespace

std::optional<Verdict> guarded(const std::function<void()>& action) {
  try {
    action();
    return std::nullopt;
  } catch (const Unsupported& refusal) {
    return verdict_of(refusal);
  } catch (const OtherDTypes& choice) {
    Verdict verdict =
        Verdict::of(Status::unsupported, fmt::format("the backend gives {}", choice.what()));
    verdict.output_dtypes = choice.what();
    return verdict;
  } catch (const WrongShape& fault) {
    return Verdict::failure(Kind::shape, fault.what());
  } catch (const DeviceLost& fault) {
    return Verdict::failure(Kind::crash, fmt::format("the device failed: {}", fault.what()));
  } catch (const OutOfMemory&) {
    Verdict verdict =
        Verdict::of(Status::inconclusive, "the backend has too little memory for the case");
    verdict.lacks = kLacksMemory;
    return verdict;
  } catch (const std::exception& error) {
    const std::string_view message = error.what();
    const std::string_view reason = message.substr(0, std::min(message.find('\n'), kLongestReason));
    Verdict verdict = Verdict::failure(Kind::error, std::string(reason));
    verdict.output = trim(message.substr(reason.size(), kLongestTrace), "\n");
    return verdict;
  }
}

Verdict verdict_of(Comparison comparison, bool detailed) {
  Verdict verdict{std::move(comparison)};
  if (verdict.elements > verdict.skipped) verdict.add_error(0);
  if (verdict.kind) {
    verdict.status = Status::fail;
    return verdict;
  }
  if (!detailed) verdict.worst.clear();
  if (verdict.reason.empty() && verdict.elements > 0 && verdict.skipped == verdict.elements) {
    verdict.reason = "this profile cannot tell a right result from a wrong one for any element";
  }
  if (!verdict.reason.empty()) verdict.status = Status::inconclusive;
  return verdict;
}

Verdict verdict_of(const Unsupported& refusal) {
  Verdict verdict =
      Verdict::of(Status::unsupported, std::string(refusal.what()).substr(0, kLongestReason));
  verdict.lacks = refusal.lacks();
  return verdict;
}

Verdict graver(const Verdict& earlier, const Verdict& later) {
  return earlier.kind && !later.kind ? earlier : later;
}

Verdict with_results(Verdict fault, const Comparison& results) {
  if (!results.kind || !(has_results(fault) || fault.kind == Kind::nondeterministic)) return fault;
  fault.result_kind = std::min(fault.result_kind.value_or(*results.kind), *results.kind);
  fault.add_counts(results);
  return fault;
}

bool has_results(const std::optional<Verdict>& fault) {
  return !fault || fault->kind == Kind::overrun || fault->kind == Kind::input_changed;
}

}  // namespace opsweep
