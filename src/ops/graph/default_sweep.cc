#include "ops/graph/default_sweep.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "case/case_size.h"
#include "graph/model.h"
#include "inputs/fill.h"

namespace opsweep::graph {
namespace {

using Choices = std::map<std::string, std::string>;

// In elements, or their worth in products.
constexpr double kUsualWork = 1 << 19;
constexpr double kMostWork = 1 << 23;

Choices with(Choices choices, const Choices& more) {
  for (const auto& [key, value] : more) choices[key] = value;
  return choices;
}

// Whether some finite operands would give NaN.
bool has_domain(const Graph& graph) {
  static const std::set<std::string> functions{"log",  "log2",  "log10", "log1p",  "pow",  "asin",
                                               "acos", "acosh", "atanh", "erfinv", "xlogy"};
  const std::vector<double> lowest = lowest_values(graph);
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    const bool needs_sign = node.primitive == Primitive::sqrt ||
                            node.primitive == Primitive::rsqrt ||
                            (node.primitive == Primitive::function && node.name.starts_with("log"));
    return needs_sign ? lowest[node.operands[0]] < 0 : functions.contains(node.name);
  });
}

// Whether the case is valid, and the reference gives no NaN for its inputs.
bool is_defined(const GraphOperator& op, const Case& subject, bool has_finite_inputs = true) {
  if (subject.invalid) return false;
  const Reference reference = op.instance_of(subject.problem)->references[0];
  if (has_finite_inputs && !has_domain(*reference.graph)) return true;
  Call call = outline_of(subject);
  for (std::optional<Tensor>& input : call.inputs)
    input.emplace(Geometry(input->shape(), input->dtype()));
  fill_inputs(subject, subject.seed, call);
  return !gives_nan(reference, call.inputs);
}

class SweepMaker {
 public:
  explicit SweepMaker(const GraphOperator& op)
      : op_(op), signature_(op.signature()), choices_(op.definition().sweep) {
    for (std::size_t i = 0; i < signature_.inputs.size(); ++i) {
      const Input& input = signature_.inputs[i];
      if (is_parameter(input.role) || (input.dtype && is_integral(*input.dtype))) continue;
      if (input.source == "example") continue;
      if (is_floating(choices_.dtypes.at(0)) || input.dtype)
        varied_.push_back(input.name + ".input");
    }
  }

  SweepSpace make() && {
    if (choices_.example) {
      Choices example{choices_.example->begin(), choices_.example->end()};
      for (const std::string& key : varied_) example[key] = "example";
      add("example", example, true);
      for (const Settings& more : choices_.more_examples)
        add("example", with(example, {more.begin(), more.end()}), true);
    }
    const Choices small = reduced_sizes();
    find_domains(small);
    const Choices usual = with(work_at({}) <= kMostWork ? Choices() : small, values_);
    add("values", usual, !choices_.example);
    add_values(usual);
    for (const auto& [key, value] : choices_.attributes) {
      add("attributes", with(with(small, values_), {{key, value}}));
      add_if_in_domain("attributes", with(with_all(with(small, values_), "small"), {{key, value}}));
    }
    declare(with(small, values_));
    return std::move(space_);
  }

 private:
  [[nodiscard]] Case make_case(Choices choices) const {
    choices[case_key(signature_, "dtype")] = to_string(choices_.dtypes[0]);
    return opsweep::make_case(op_, {choices.begin(), choices.end()});
  }

  [[nodiscard]] double work_at(const Choices& choices) const {
    const Case subject = make_case(choices);
    return subject.invalid ? HUGE_VAL : work_of(subject);
  }

  // `is_due` keeps a case that is invalid, so that the run says why.
  void add(const std::string& suite, const Choices& choices, bool is_due = false) {
    if (!is_due && make_case(choices).invalid) return;
    opsweep::Axes axes{{case_key(signature_, "dtype"), {}}};
    for (const DType dtype : choices_.dtypes) axes[0].second.emplace_back(to_string(dtype));
    for (const auto& [key, value] : choices) axes.push_back({key, {value}});
    space_.suites.push_back({suite, std::move(axes)});
  }

  void add_if_in_domain(const std::string& suite, const Choices& choices) {
    if (is_in_domain(choices)) add(suite, choices);
  }

  [[nodiscard]] bool is_in_domain(const Choices& choices) const {
    return is_defined(op_, make_case(choices));
  }

  // Each input takes both signs if the reference allows that, and otherwise the example's values.
  void find_domains(const Choices& sizes) {
    for (const std::string& key : varied_) values_[key] = "scaled_normal";
    if (!is_in_domain(with(sizes, values_))) {
      for (const char* family : {choices_.example ? "resampled" : "positive", "unit_uniform"}) {
        for (const std::string& key : varied_) values_[key] = family;
        if (is_in_domain(with(sizes, values_))) break;
      }
    }
    for (const std::string& key : varied_) {
      const Choices wider = with(values_, {{key, "scaled_normal"}});
      if (wider == values_ || is_in_domain(with(sizes, wider))) values_ = wider;
    }
  }

  [[nodiscard]] Choices with_all(Choices choices, const char* family) const {
    for (const std::string& key : varied_) {
      if (values_.at(key) == "scaled_normal") choices[key] = family;
    }
    return choices;
  }

  [[nodiscard]] std::string lead_key() const {
    return signature_.inputs[signature_.lead()].name + ".input";
  }

  void add_values(const Choices& usual) {
    for (const std::string& key : varied_) {
      std::vector families{"large", "small", "negative_mean"};
      if (key == lead_key())
        families.insert(families.end(), {"large_mean", "spike", "row_scales", "unit_uniform"});
      if (values_.at(key) != "scaled_normal") families = {"positive", "unit_uniform"};
      for (const char* family : families) add_if_in_domain("values", with(usual, {{key, family}}));
    }
    for (const char* family : {"large", "small", "constant", "unit_uniform"}) {
      add_if_in_domain("values", with_all(usual, family));
    }
  }

  [[nodiscard]] bool is_free(const DimSpec& dim) const {
    return !choices_.sizes.contains(dim.name);
  }

  [[nodiscard]] static std::int64_t size_in(const Choices& choices, const DimSpec& dim) {
    return choices.contains(dim.name) ? std::stoll(choices.at(dim.name)) : dim.default_extent;
  }

  // Halves the largest dimensions of a large example, since it will be run at many sizes.
  [[nodiscard]] Choices reduced_sizes() const {
    constexpr std::int64_t kLeastHalved = 32;
    Choices sizes;
    std::vector<DimSpec> dims = signature_.dims;
    std::erase_if(dims, [&](const DimSpec& dim) { return !is_free(dim); });
    while (!dims.empty() && work_at(sizes) > kUsualWork) {
      const auto largest =
          std::ranges::max_element(dims, {}, [&](const auto& dim) { return size_in(sizes, dim); });
      const std::int64_t size = size_in(sizes, *largest);
      const Choices halved = with(sizes, {{largest->name, std::to_string(size / 2)}});
      if (size < kLeastHalved || make_case(halved).invalid) {
        dims.erase(largest);
      } else {
        sizes = halved;
      }
    }
    return sizes;
  }

  void declare(const Choices& usual) {
    space_.usual.assign(usual.begin(), usual.end());
    space_.dtypes = choices_.dtypes;
    declare_sizes(usual);
    declare_values(usual);
    for (const auto& [key, value] : choices_.attributes) {
      if (signature_.find_attribute(key)->type != AttributeType::real) {
        space_.modes.push_back({{}, {{key, value}}});
      } else if (std::ranges::count(space_.scalars, key) == 0) {
        space_.scalars.push_back(key);
      }
    }
    if (choices_.varies_strides) {
      for (const std::string& key : varied_) space_.strided.push_back(key.substr(0, key.find('.')));
    }
    // Those that PyTorch can make of a fresh tensor.
    space_.stride_patterns = {"transposed", "padded", "stepped"};
    if (signature_.inputs[signature_.lead()].dims.size() >= 4)
      space_.stride_patterns.emplace_back("channels_last");
    // Atomic adds are sound.
    space_.is_deterministic = false;
    space_.is_in_domain = [&op = op_](const Settings& settings) {
      return is_defined(op, opsweep::make_case(op, settings));
    };
  }

  void declare_sizes(const Choices& usual) {
    if (signature_.dims.empty()) return;
    ShapeForm& form = space_.forms.emplace_back(named_form(signature_));
    for (std::size_t d = 0; d < form.dims.size(); ++d) {
      const DimSpec& dim = signature_.dims[d];
      form.dims[d].usual = size_in(usual, dim);
      if (!is_free(dim)) {
        form.dims[d] = {size_in(usual, dim), Limits::listed, choices_.sizes.at(dim.name)};
        continue;
      }
      const auto ends_with_it = [&](const Input& input) {
        return !input.dims.empty() && input.dims.back() == dim.name;
      };
      if (std::ranges::none_of(signature_.inputs, ends_with_it)) form.dims[d].limits = Limits::rows;
      for (const std::int64_t size : {dim.default_extent - 1, dim.default_extent + 1}) {
        if (size > 0) add("shapes", with(usual, {{dim.name, std::to_string(size)}}));
      }
    }
  }

  // As a softmax does, for which -inf is an ordinary value.
  [[nodiscard]] bool takes_logits(const Choices& masked) const {
    const Case subject = make_case(masked);
    if (subject.invalid) return false;
    const Reference reference = op_.instance_of(subject.problem)->references[0];
    const auto has = [&](Primitive primitive) {
      return std::ranges::count(reference.graph->nodes, primitive, &Node::primitive) > 0;
    };
    return has(Primitive::max) && has(Primitive::exp) && is_defined(op_, subject, false);
  }

  void declare_values(const Choices& usual) {
    Alternatives& families = space_.inputs.emplace_back(1);
    for (const char* family : {"large", "small", "constant"}) {
      const Choices all = with_all(usual, family);
      if (all == usual || !is_in_domain(all)) continue;
      Settings& settings = families.emplace_back();
      for (const std::string& key : varied_) settings.emplace_back(key, all.at(key));
    }
    if (!values_.contains(lead_key()) || values_.at(lead_key()) != "scaled_normal") return;
    // What stands in for the elements past the end of a row matters only beside such values.
    Alternatives beside_tails;
    for (const char* family : {"negative_mean", "spike"}) {
      if (is_in_domain(with(usual, {{lead_key(), family}})))
        beside_tails.push_back({{lead_key(), family}});
    }
    if (const Choices masked = with(usual, {{lead_key(), "masked"}}); takes_logits(masked)) {
      add("values", masked);
      beside_tails.push_back({{lead_key(), "masked"}});
    }
    if (beside_tails.empty()) return;
    beside_tails.emplace_back();
    space_.modes.push_back(std::move(beside_tails));
  }

  const GraphOperator& op_;
  const Signature& signature_;
  const SweepChoices& choices_;
  // The keys of the inputs whose values are varied, and the family that each has otherwise.
  std::vector<std::string> varied_;
  Choices values_;
  SweepSpace space_;
};

}  // namespace

SweepSpace sweep_space(const GraphOperator& op) { return SweepMaker(op).make(); }

}  // namespace opsweep::graph
