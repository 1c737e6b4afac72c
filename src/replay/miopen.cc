#include "replay/miopen.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "support/text.h"

namespace opsweep::replay {
namespace {

// The driver has no flag for it.
constexpr const char* kEpsilon = "0.001";
constexpr std::int64_t kMostTimedCalls = 1000;

// Statistics and the gradients of parameters are always f32.
struct TypeMix {
  std::string_view name;
  const char* data;
  const char* parameters;
  const char* gradients;
};

constexpr std::array<TypeMix, 5> kTypeMixes{{{"bnorm", "f32", "f32", "f32"},
                                             {"bnormfp16", "f16", "f32", "f16"},
                                             {"bnormbfp16", "bf16", "f32", "bf16"},
                                             {"bnormfp16fp32", "f16", "f16", "f32"},
                                             {"bnormbfp16fp32", "bf16", "bf16", "f32"}}};

struct Flag {
  char letter;
  std::string_view name;
  std::string_view fallback;
};

constexpr std::array<Flag, 27> kFlags{{{'n', "batchsize", "32"},
                                       {'c', "in_channels", "3"},
                                       {'H', "in_h", "32"},
                                       {'W', "in_w", "32"},
                                       {'D', "in_d", "0"},
                                       {'L', "layout", "NCHW"},
                                       {'m', "mode", "0"},
                                       {'F', "forw", "0"},
                                       {'b', "back", "0"},
                                       {'s', "save", "0"},
                                       {'r', "run", "0"},
                                       {'I', "inverse_variance", "0"},
                                       {'Q', "ping_pong_buffers", "0"},
                                       {'f', "activ_mode", "0"},
                                       {'x', "activ_alpha", "1"},
                                       {'y', "activ_beta", "1"},
                                       {'z', "activ_gamma", "1"},
                                       {'A', "alpha", "1"},
                                       {'B', "beta", "0"},
                                       {'i', "iter", "10"},
                                       {'V', "verify", "1"},
                                       {'t', "time", "0"},
                                       {'w', "wall", "0"},
                                       {'P', "printconv", "1"},
                                       {'&', "tuning_policy", "0"},
                                       {'~', "gpubuffer_check", "0"},
                                       {'J', "use_hip_graph", "0"}}};

const Flag* find_flag(std::string_view word) {
  word = word.substr(0, word.find('='));
  const std::string name = word.starts_with("--") ? lower_case(word.substr(2)) : "";
  const auto* const found = std::ranges::find_if(kFlags, [&](const Flag& flag) {
    return flag.name == name || (word.size() == 2 && word[0] == '-' && word[1] == flag.letter);
  });
  return found == kFlags.end() ? nullptr : found;
}

class FlagValues {
 public:
  explicit FlagValues(Words words) {
    for (const Flag& flag : kFlags) values_[flag.letter] = flag.fallback;
    for (std::size_t i = 0; i < words.size(); ++i) {
      const std::string& word = words[i];
      const Flag* flag = find_flag(word);
      if (flag == nullptr) refuse_unknown(word);
      const std::size_t equals = word.find('=');
      if (equals == std::string::npos && (i + 1 == words.size() || is_miopen_flag(words[i + 1]))) {
        throw Error(fmt::format("{} has no value", word));
      }
      values_[flag->letter] = equals == std::string::npos ? words[++i] : word.substr(equals + 1);
      if (flag->letter != 'L') real(flag->letter);
    }
  }

  [[nodiscard]] const std::string& text(char letter) const { return values_.at(letter); }

  double real(char letter) const {
    return parsed(letter, [&] { return parse_real(text(letter)); });
  }

  [[nodiscard]] std::int64_t integer(char letter, std::int64_t low, std::int64_t high) const {
    return parsed(letter, [&] {
      const std::int64_t value = parse_integer(text(letter));
      if (value >= low && value <= high) return value;
      throw Error(fmt::format("{} is not from {} to {}", value, low, high));
    });
  }

  [[nodiscard]] bool is_on(char letter) const { return integer(letter, 0, 1) == 1; }

 private:
  template <class Parse>
  static auto parsed(char letter, const Parse& parse) -> decltype(parse()) {
    try {
      return parse();
    } catch (const Error& error) {
      throw Error(fmt::format("-{} (--{}): {}", letter,
                              std::ranges::find(kFlags, letter, &Flag::letter)->name,
                              error.what()));
    }
  }

  [[noreturn]] static void refuse_unknown(const std::string& word) {
    if (!word.starts_with("--")) throw Error(fmt::format("'{}' is not a flag of bnorm", word));
    std::vector<std::string> names;
    names.reserve(kFlags.size());
    for (const Flag& flag : kFlags) names.push_back(fmt::format("--{}", flag.name));
    throw Error(unknown_name("flag", word, names));
  }

  std::map<char, std::string> values_;
};

Settings shape_settings(const FlagValues& flags) {
  const auto size = [&](char letter) { return flags.integer(letter, 0, kMaxElements); };
  Shape shape{size('n'), size('c'), size('H'), size('W')};
  if (size('D') > 0) shape.insert(shape.begin() + 2, size('D'));
  const std::vector<std::string> layouts{"nchw", "nhwc", "ncdhw", "ndhwc"};
  const std::string layout = lower_case(flags.text('L'));
  if (std::ranges::count(layouts, layout) == 0)
    throw Error(unknown_name("layout", layout, layouts));
  return {{"shape", format_dims(shape)},
          {"layout", layout},
          {"mode", flags.is_on('m') ? "spatial" : "per_activation"}};
}

Settings activation_settings(const FlagValues& flags) {
  switch (flags.integer('f', 0, 10)) {
    case 0: return {};
    case 3: return {{"activation", "relu"}};
    case 7: return {{"activation", "clip"}, {"max_val", flags.text('x')}};
    case 10:
      return {{"activation", "clamp"}, {"min_val", flags.text('x')}, {"max_val", flags.text('y')}};
    default: throw LeftOut(fmt::format("bnorm with activation -f {}", flags.text('f')));
  }
}

// Forward wins when both directions are asked for, and training when neither is.
CaseLine direction_line(const FlagValues& flags) {
  const std::int64_t forward = flags.integer('F', 0, 2);
  const bool backward = flags.is_on('b') && forward == 0;
  const bool saved = flags.is_on('s');
  const bool running = flags.is_on('r');
  if (flags.is_on('I') && forward != 2) throw Error("-I 1 needs --forw 2");
  if (flags.is_on('Q') && (forward != 1 || !running)) throw Error("-Q 1 needs --forw 1 and -r 1");
  const auto yes_if = [](bool is_set) { return is_set ? "yes" : "no"; };
  if (backward) return {"batch_norm_bw", {{"saved", yes_if(saved)}}};
  if (forward == 2) {
    return {"batch_norm_infer", {{flags.is_on('I') ? "saved" : "running", yes_if(running)}}};
  }
  // The driver weighs iteration i by 1 / (i + 1); the case is its last iteration.
  const double momentum =
      flags.is_on('J') ? 0.1 : 1 / static_cast<double>(flags.integer('i', 1, INT32_MAX));
  return {"batch_norm_train",
          {{"saved", yes_if(saved)},
           {"running", yes_if(running)},
           {"momentum", fmt::format("{}", momentum)}}};
}

}  // namespace

bool is_miopen_batch_norm(std::string_view name) { return lower_case(name).starts_with("bnorm"); }

bool is_miopen_flag(std::string_view word) { return find_flag(word) != nullptr; }

Command read_miopen(Words words) {
  const std::string name = lower_case(words.front());
  const auto* const mix = std::ranges::find(kTypeMixes, name, &TypeMix::name);
  if (mix == kTypeMixes.end()) throw LeftOut(words.front().substr(0, 40));
  const FlagValues flags(words.subspan(1));
  Command command{direction_line(flags)};
  Settings& settings = command.line.settings;
  std::ranges::copy(shape_settings(flags), std::back_inserter(settings));
  std::ranges::copy(activation_settings(flags), std::back_inserter(settings));
  settings.insert(settings.end(), {{"x.dtype", mix->data},
                                   {"scale.dtype", mix->parameters},
                                   {"bias.dtype", mix->parameters},
                                   {"grad.dtype", mix->gradients},
                                   {"dx.dtype", mix->gradients},
                                   {"dscale.dtype", "f32"},
                                   {"dbias.dtype", "f32"},
                                   {"saved_mean.dtype", "f32"},
                                   {"saved_inv_std.dtype", "f32"},
                                   {"eps", kEpsilon},
                                   {"low", "0"},
                                   {"high", "2"},
                                   {"grad.low", "-2"}});
  if (flags.real('t') != 0 || flags.real('w') != 0) {
    command.timed_calls = std::min(flags.integer('i', 1, INT32_MAX), kMostTimedCalls);
  }
  return command;
}

}  // namespace opsweep::replay
