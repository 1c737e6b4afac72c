#include "replay/benchdnn.h"

#include <fmt/format.h>
#include <regex.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "support/text.h"

namespace opsweep::replay {
namespace {

using Names = std::vector<std::string>;
using Choice = std::map<std::string, std::string>;

constexpr std::size_t kMostCombinations = 100'000;

// The options whose lists multiply, with their defaults.
const Choice& default_choice() {
  static const Choice choice{{"dir", "fwd_d"}, {"dt", "f32"}, {"tag", "abx"},       {"strides", ""},
                             {"flags", ""},    {"mb", "0"},   {"attr-post-ops", ""}};
  return choice;
}

// These choose how benchdnn runs or checks a problem, not which problem it is.
bool is_ignored(std::string_view name) {
  constexpr std::array kPrefixes{"inplace",
                                 "check-alg",
                                 "debug-check-ws",
                                 "engine",
                                 "mode",
                                 "verbose",
                                 "fast-ref",
                                 "ctx-",
                                 "perf-",
                                 "max-ms",
                                 "fix-times",
                                 "skip-impl",
                                 "impl",
                                 "allow-enum",
                                 "cold-cache",
                                 "memory-kind",
                                 "attr-scratchpad",
                                 "attr-deterministic",
                                 "canonical",
                                 "summary",
                                 "stream-kind"};
  return std::ranges::any_of(kPrefixes,
                             [&](const char* prefix) { return name.starts_with(prefix); });
}

std::string option_name(std::string_view word) {
  return word.starts_with("--") ? lower_case(word.substr(2, word.find('=') - 2)) : "";
}

bool is_descriptor(std::string_view word) {
  return word.size() > 2 &&
         std::ranges::count(Names{"mb", "ic", "id", "ih", "iw", "ep"}, word.substr(0, 2)) > 0 &&
         (word.starts_with("eps") || std::isdigit(static_cast<unsigned char>(word[2])) != 0) &&
         word.find("ic") != std::string_view::npos;
}

struct Descriptor {
  Shape shape;
  std::string eps = "0.0625";
};

Descriptor read_descriptor(std::string_view word) {
  Descriptor descriptor;
  std::map<std::string, std::int64_t, std::less<>> sizes{
      {"mb", 2}, {"ic", 0}, {"id", 0}, {"ih", 0}, {"iw", 0}};
  for (std::string_view rest = word; !rest.empty() && rest[0] != 'n'; rest = trim(rest, "_")) {
    const bool is_eps = rest.starts_with("eps");
    const auto size = sizes.find(rest.substr(0, 2));
    if (!is_eps && size == sizes.end()) {
      throw Error(fmt::format("'{}' has no size or eps at '{}'", word, rest));
    }
    rest.remove_prefix(is_eps ? 3 : 2);
    const std::string_view number =
        rest.substr(0, rest.find_first_not_of(is_eps ? "0123456789.e+-" : "0123456789"));
    rest.remove_prefix(number.size());
    if (is_eps) {
      descriptor.eps = number;
    } else {
      size->second = parse_integer(number);
    }
  }
  if (sizes["ic"] == 0) throw Error(fmt::format("'{}' gives no channels (ic)", word));
  // A missing inner size repeats the one before it.
  descriptor.shape = {sizes["mb"], sizes["ic"]};
  for (const char* key : {"id", "ih", "iw"}) {
    if (sizes[key] == 0 && descriptor.shape.size() == 2) continue;
    descriptor.shape.push_back(sizes[key] > 0 ? sizes[key] : descriptor.shape.back());
  }
  return descriptor;
}

std::string strides_of(const Choice& choice) {
  if (!choice.at("strides").empty()) return choice.at("strides");
  const std::string& tag = choice.at("tag");
  if (std::ranges::count(Names{"abx", "ab", "abc", "abcd", "abcde", "nc", "ncw", "nchw", "ncdhw"},
                         tag) > 0) {
    return "contiguous";
  }
  if (std::ranges::count(Names{"axb", "acb", "acdb", "acdeb", "nwc", "nhwc", "ndhwc"}, tag) > 0) {
    return "channels_last";
  }
  throw LeftOut("benchdnn bnorm with --tag=" + tag.substr(0, 40));
}

CaseLine direction_line(const std::string& direction, const std::function<bool(char)>& has) {
  const Names directions{"fwd_d", "fwd_i", "bwd_d", "bwd_dw"};
  if (std::ranges::count(directions, direction) == 0) {
    throw Error(unknown_name("direction", direction, directions));
  }
  if (direction.starts_with("fwd")) {
    if (has('g')) return {"batch_norm_infer", {{"running", "yes"}}};
    if (direction == "fwd_i") return {"batch_norm_infer"};
    return {"batch_norm_train", {{"saved", "yes"}}};
  }
  // With G the statistics are constants, which makes it the gradient of inference.
  if (has('g')) throw LeftOut("benchdnn bnorm backward with flag G");
  std::string outputs = "dx";
  if (direction == "bwd_dw" && (has('c') || has('s'))) outputs += "+dscale";
  if (direction == "bwd_dw" && (has('h') || has('s'))) outputs += "+dbias";
  return {"batch_norm_bw", {{"saved", "yes"}, {"outputs", outputs}}};
}

Command make_command(Descriptor descriptor, const Choice& choice) {
  const std::string& flags = choice.at("flags");
  if (flags.find_first_not_of("gchras") != std::string::npos) {
    throw Error(fmt::format("--flags takes G, C, H, R and A, not '{}'", flags));
  }
  const auto has = [&](char flag) { return flags.find(flag) != std::string::npos; };
  const std::string& dtype = choice.at("dt");
  const std::string& post_ops = choice.at("attr-post-ops");
  if (has('a')) throw LeftOut("benchdnn bnorm with flag A");
  if (dtype != "f32" && dtype != "bf16" && dtype != "f16") {
    throw LeftOut("benchdnn bnorm with --dt=" + dtype.substr(0, 40));
  }
  if (!post_ops.empty() && post_ops != "relu") {
    throw LeftOut("benchdnn bnorm with --attr-post-ops=" + post_ops.substr(0, 40));
  }
  if (const std::int64_t batch = parse_integer(choice.at("mb")); batch > 0)
    descriptor.shape[0] = batch;
  Command command{direction_line(choice.at("dir"), has)};
  Settings& settings = command.line.settings;
  settings.insert(settings.end(), {{"shape", format_dims(descriptor.shape)},
                                   {"dtype", dtype},
                                   {"param.dtype", "f32"},
                                   {"strides", strides_of(choice)},
                                   {"eps", descriptor.eps},
                                   {"input", "channels"},
                                   {"grad.input", "normal"}});
  if (!has('c') && !has('s')) settings.emplace_back("scale.input", "1");
  if (!has('h') && !has('s')) settings.emplace_back("bias.input", "0");
  if (has('r') || !post_ops.empty()) settings.emplace_back("activation", "relu");
  return command;
}

bool matches(const std::string& pattern, const std::string& text) {
  regex_t compiled;
  if (regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0) {
    throw Error(fmt::format("--match: '{}' is not a regular expression", pattern));
  }
  const bool found = regexec(&compiled, text.c_str(), 0, nullptr, 0) == 0;
  regfree(&compiled);
  return found;
}

}  // namespace

bool is_benchdnn_word(std::string_view word) {
  const std::string name = option_name(word);
  if (word.find('=') == std::string_view::npos) {
    return name == "bnorm" || name == "reset" || is_descriptor(word);
  }
  return default_choice().contains(name) || name == "batch" || name == "match" || is_ignored(name);
}

void BenchdnnReader::read(const std::string& word, const Sink& sink) {
  if (word.starts_with('-')) {
    set_option(word);
  } else if (driver_ != "bnorm") {
    sink([&]() -> Command { throw LeftOut("benchdnn --" + driver_); });
  } else if (match_.empty() || matches(match_, word)) {
    const Descriptor descriptor = read_descriptor(word);
    for (const Choice& choice : combinations())
      sink([&] { return make_command(descriptor, choice); });
  }
}

void BenchdnnReader::set_option(const std::string& word) {
  const std::string name = option_name(word);
  const std::size_t equals = word.find('=');
  if (word.starts_with("-v") || is_ignored(name)) return;
  if (equals == std::string::npos && !name.empty() && !default_choice().contains(name)) {
    *this = BenchdnnReader(name == "reset" ? driver_ : name.substr(0, 40));
    return;
  }
  if (driver_ != "bnorm") return;
  if (equals == std::string::npos) throw Error(fmt::format("expected {}=VALUE", word));
  const std::string value = word.substr(equals + 1);
  if (name == "match") {
    match_ = value;
  } else if (default_choice().contains(name)) {
    Names& values = options_[name] = {};
    for (const std::string_view item : split(value, ",")) {
      values.push_back(item.empty() ? default_choice().at(name) : lower_case(item));
    }
  } else {
    Names names{"match", "batch", "inplace"};
    for (const auto& [known, fallback] : default_choice()) names.push_back(known);
    throw Error(unknown_name("benchdnn option", name, names));
  }
}

std::vector<Choice> BenchdnnReader::combinations() const {
  std::vector<Choice> choices{default_choice()};
  for (const auto& [name, values] : options_) {
    if (choices.size() * values.size() > kMostCombinations) {
      throw Error(fmt::format("the options make more than {} combinations", kMostCombinations));
    }
    std::vector<Choice> extended;
    for (const Choice& choice : choices) {
      for (const std::string& value : values) extended.emplace_back(choice)[name] = value;
    }
    choices = std::move(extended);
  }
  return choices;
}

}  // namespace opsweep::replay
