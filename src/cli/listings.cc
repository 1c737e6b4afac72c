// The commands that list runs, operators, backends and bundled files.

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "ops/operator.h"
#include "opsweep/error.h"
#include "opsweep/kernels.h"
#include "plan/bundled.h"
#include "report/operator_text.h"
#include "report/table.h"
#include "store/case_queue.h"
#include "store/store.h"

namespace opsweep::cli {
namespace {

using Json = nlohmann::ordered_json;

Json describe_op(const Signature& signature) {
  Json object{{"name", signature.name},
              {"signature", signature.to_string()},
              {"summary", signature.summary},
              {"attributes", Json::object()},
              {"scalars", Json::array()}};
  for (const Input& input : signature.inputs) {
    object["inputs"].push_back(input.name);
    if (input.may_be_scalar) object["scalars"].push_back(input.name);
  }
  for (const Output& output : signature.outputs) object["outputs"].push_back(output.name);
  for (const Attribute& attribute : signature.attributes) {
    Json& value = object["attributes"][attribute.name];
    if (attribute.default_value) {
      const auto* real = std::get_if<double>(&*attribute.default_value);
      value = real != nullptr ? Json(*real) : Json(to_string(*attribute.default_value));
    }
  }
  return object;
}

// A plug-in does not list its operators, so it is offered a small case of each in the usual forms.
Row operators_of(Runner& runner) {
  if (!runner.backend().operators.empty()) return runner.backend().operators;
  PlanRequest request{.overrides = {{"dtype", {"f32", "bf16", "f16", "f64"}}}};
  for (const auto& op : request.operators.all()) {
    request.lines.push_back({op->name(), op->name()});
    request.lines.push_back({op->name() + " layout=tile", op->name()});
    request.lines.push_back({op->name() + " shard=height", op->name()});
  }
  CaseQueue queue(Plan(request), {});
  std::set<std::string, std::less<>> found;
  const auto next = [&] {
    std::optional<Job> job = queue.next();
    while (job && found.contains(operator_of(job->line))) job = queue.next();
    if (job) job->diagnoses = false;
    return job;
  };
  runner.run({}, next, [&](const Job& job, const Verdict& verdict) {
    if (verdict.status == Status::unsupported || verdict.status == Status::invalid) return;
    found.emplace(operator_of(job.line));
  });
  return {found.begin(), found.end()};
}

// Opens the backend in a worker, which is the one sure way to learn whether it can run here.
Json describe_backend(const std::string& name, PoolOptions pool) {
  pool.backend = BackendSpec::parse(name);
  Json object{{"name", name}, {"available", true}};
  if (const auto caveat = caveat_of(pool.backend); !caveat.empty()) object["caveat"] = caveat;
  try {
    const std::unique_ptr<Runner> runner = start_workers(pool);
    const BackendInfo& info = runner->backend();
    object.update(
        {{"version", info.version}, {"takes", Json::array()}, {"flushes", Json::array()}});
    for (const auto& [is_taken, ability] : {std::pair{info.takes.strides, "strides"},
                                            {info.takes.tiles, "tiles"},
                                            {info.takes.shards, "shards"},
                                            {info.takes.block_floats, "block_floats"},
                                            {info.takes.extra_dtypes, "extra_dtypes"}}) {
      if (is_taken) object["takes"].push_back(ability);
    }
    for (int number = 0; number < kDTypeCount; ++number) {
      const auto dtype = static_cast<DType>(number);
      if (is_narrow_format(dtype) && info.takes.has(dtype))
        object["narrow_dtypes"].push_back(to_string(dtype));
    }
    for (const DType dtype : info.flushed) object["flushes"].push_back(to_string(dtype));
    if (name == "cpu") object["devices"] = instruction_sets();
    if (std::ranges::count(built_in_backends(), pool.backend.target) == 0) {
      object["operators"] = operators_of(*runner);
    }
    for (const Misspelling& each : info.misspellings)
      object["misspellings"].push_back(each.message);
  } catch (const Error& error) {
    object.update({{"available", false}, {"reason", error.what()}});
  }
  return object;
}

std::string backend_notes(const Json& backend) {
  std::vector<std::string> notes;
  for (const char* key : {"reason", "caveat"}) {
    if (backend.contains(key)) notes.push_back(backend.at(key).get<std::string>());
  }
  for (const char* key : {"operators", "takes", "flushes", "devices"}) {
    const auto names = backend.value(key, std::vector<std::string>());
    if (!names.empty()) notes.push_back(fmt::format("{} {}", key, fmt::join(names, ", ")));
  }
  std::ranges::copy(backend.value("misspellings", Row()), std::back_inserter(notes));
  return fmt::format("{}", fmt::join(notes, "; "));
}

}  // namespace

int list_runs(const Options& options) {
  std::vector<Row> rows;
  for (const RunRecord& run : open_store(options).runs()) {
    if (options.json) {
      print_json({{"id", run.id},
                  {"started", run.started},
                  {"title", run.title},
                  {"backend", run.backend},
                  {"backend_version", run.backend_version},
                  {"profile", run.profile},
                  {"machine", run.machine},
                  {"opsweep_version", run.opsweep_version},
                  {"part", run.part.to_string()},
                  {"cases", run.cases},
                  {"finished", run.finished},
                  {"passed", run.passed},
                  {"failed", run.failed}});
    }
    rows.push_back({std::to_string(run.id), run.started, run.backend + " " + run.backend_version,
                    run.profile, std::to_string(run.cases), std::to_string(run.finished),
                    std::to_string(run.passed), std::to_string(run.failed),
                    run.part.count > 1
                        ? fmt::format("{} (part {})", run.title, run.part.to_string())
                        : run.title});
  }
  if (!options.json) {
    print(format_table(
        {"run", "started", "backend", "profile", "cases", "finished", "pass", "fail", "of"}, rows));
  }
  return kNothingUnexpected;
}

int list_ops(const Options& options) {
  std::vector<const Operator*> chosen;
  for (const auto& pattern : options.targets.empty() ? Row{"*"} : options.targets) {
    for (const Operator* op : options.operators().match(pattern)) {
      if (options.json) print_json(describe_op(op->signature()));
      chosen.push_back(op);
    }
  }
  if (!options.json) print(format_operators(options.operators(), chosen));
  return kNothingUnexpected;
}

int list_backends(const Options& options) {
  std::vector<Row> rows;
  for (const std::string& name : options.targets.empty() ? built_in_backends() : options.targets) {
    const Json backend = describe_backend(name, options.pool);
    if (options.json) print_json(backend);
    rows.push_back({name, backend.value("version", "unavailable"), backend_notes(backend)});
  }
  if (!options.json) print(format_table({"backend", "version", "notes"}, rows));
  return kNothingUnexpected;
}

int list_bundled(const Options& options) {
  const BundledFile* const chosen =
      options.targets.empty() ? nullptr : &find_bundled(options.targets[0], std::nullopt);
  std::vector<Row> rows;
  for (const BundledFile& file : bundled_files()) {
    if (chosen != nullptr && chosen != &file) continue;
    const Row& row =
        rows.emplace_back(Row{fmt::format("{}{}", kBundledPrefix, file.name),
                              file.folder == BundledFile::Folder::sweeps ? "sweep" : "rules"});
    if (options.json) print_json({{"name", row[0]}, {"holds", row[1]}, {"text", file.text}});
  }
  if (!options.json)
    print(chosen != nullptr ? std::string(chosen->text) : format_table({"name", "holds"}, rows));
  return kNothingUnexpected;
}

}  // namespace opsweep::cli
