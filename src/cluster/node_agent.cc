#include "cluster/node_agent.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "workers/protocol.h"

namespace opsweep::cluster {
namespace {

// Thrown to stop the agent's thread. Not a std::exception, so no handler mistakes it for a failure.
struct Closing {};

std::string numbered(std::int64_t id, const std::string& text) {
  return std::to_string(id) + ' ' + text;
}

std::pair<std::int64_t, std::string> split_number(const std::string& text) {
  return {std::stoll(text), text.substr(text.find(' ') + 1)};
}

}  // namespace

std::string Greeting::write() const {
  return json_line(
      {{"backend", protocol::write_info(backend)}, {"host", host}, {"work", work}, {"jobs", jobs}});
}

Greeting Greeting::read(const std::string& text) {
  const auto json = nlohmann::ordered_json::parse(text);
  return {protocol::read_info(json.at("backend").get<std::string>()),
          json.at("host").get<std::string>(), json.at("work").get<std::string>(),
          json.at("jobs").get<int>()};
}

std::string write_job(const Job& job, const CaseOptions& options) {
  return numbered(job.id, protocol::write_case(job, options));
}

std::pair<std::int64_t, Verdict> read_job_verdict(const std::string& text) {
  const auto [id, verdict] = split_number(text);
  return {id, protocol::read_verdict(verdict)};
}

NodeAgent::NodeAgent(PoolOptions pool, Greeting greeting)
    : thread_(&NodeAgent::serve, this, std::move(pool), std::move(greeting)) {}

NodeAgent::~NodeAgent() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void NodeAgent::add_job(const std::string& text) {
  const auto [id, line] = split_number(text);
  auto job = protocol::read_case(line);
  job.first.id = id;
  const std::scoped_lock lock(mutex_);
  jobs_.push_back(std::move(job));
  changed_.notify_all();
}

std::vector<Message> NodeAgent::take_messages(std::chrono::microseconds patience) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [&] { return !messages_.empty(); });
  return std::exchange(messages_, {});
}

void NodeAgent::serve(PoolOptions pool, Greeting greeting) {
  pool.check_interrupt = [this] {
    if (is_closing_) throw Closing{};
  };
  try {
    const std::unique_ptr<Runner> runner = start_workers(std::move(pool));
    greeting.backend = runner->backend();
    post(kReady, greeting.write());
    while (const std::optional<CaseOptions> options = await_job()) {
      runner->run(
          *options, [&] { return take_job(); },
          [&](const Job& job, const Verdict& verdict) {
            post(kVerdict, numbered(job.id, protocol::write_verdict(verdict)));
          });
    }
  } catch (const Closing&) {
    return;
  } catch (const std::exception& error) {
    post(kRefusal, "on " + greeting.host + ": " + error.what());
  }
}

std::optional<CaseOptions> NodeAgent::await_job() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return is_closing_ || !jobs_.empty(); });
  return is_closing_ ? std::nullopt : std::optional(jobs_.front().second);
}

std::optional<Job> NodeAgent::take_job() {
  const std::scoped_lock lock(mutex_);
  if (jobs_.empty()) return std::nullopt;
  Job job = std::move(jobs_.front().first);
  jobs_.pop_front();
  return job;
}

void NodeAgent::post(Tag tag, std::string text) {
  const std::scoped_lock lock(mutex_);
  messages_.push_back({kLeader, tag, std::move(text)});
  changed_.notify_all();
}

}  // namespace opsweep::cluster
