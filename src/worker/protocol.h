// What the supervisor, a template and a worker say to each other.
//
// The supervisor sends an idle worker a batch of orders. The worker reports results in groups, a
// few milliseconds' worth at a time, so a death loses only work that is cheap to do again. What
// it is doing right now stands in a page of shared memory, which costs it no system call and is
// still there after it dies. An empty batch tells a spare to get ready, and to send an empty report
// once it is.
#pragma once

#include <atomic>

#include "base/activity.h"
#include "os/channel.h"
#include "verdict/outcome.h"

namespace opdiff {

// A worker may use this much for a case without asking.
inline constexpr double kFreeMemory = 64 << 20;

struct Order {
  std::string text;
  std::string check;
  int steps_done = 0;  // see Host::go_on_afresh
  double granted_bytes = 0;
  bool reference_first = false;
  bool confirming = false;
  bool provisional = false;     // see Host::is_provisional
  bool crashed_before = false;  // its operator has, for all that this supervisor may know
  bool watched = false;         // the process's state is read after each pass
  // If not 0, the batch is a search's experiment, which leaves no files and ends the worker. The
  // case runs up to so many times, until it fails.
  uint32_t rounds = 0;
  // Under edge values: if not empty, the one family or the id of the one fill that is to run.
  std::string only_fill;
  // The ids of fills that have ended a worker. Their families stop short of them.
  std::vector<std::string> spared_fills;
  double timeout_seconds = 0;  // if not 0, in place of the run's

  std::string_view api() const {
    return std::string_view(text).substr(0, text.find_first_of("( "));
  }
};

struct Result {
  uint32_t position = 0;  // in the batch
  Outcome outcome;
  std::string operator_name;
  double seconds = 0;
  Spent spent;
  bool changed_state = false;  // whichever side did it
  bool overruled = false;      // see Host::reference_overruled
  int steps_done = 0;          // if more than the order's, the check is to go on in a fresh worker
};

// What becomes of a task's row after it is settled: see CulpritFinder.
enum class Revision : uint8_t { doubted, cleared, replaced };

// Whether the case went wrong in a way that an earlier case in its worker could explain.
inline bool went_wrong(const Outcome& outcome) {
  return outcome.verdict == Verdict::crash ||
         (is_finding(outcome) && outcome.verdict != Verdict::oom);
}

// From a worker. If it wants memory, it waits for a Grant.
struct Report {
  std::vector<Result> results;
  uint32_t position = 0;
  double wanted_bytes = 0;
  bool idle = false;  // the worker gives back what is left of the batch, and will take another
  // One of the unreported cases up to `position` has changed the process's state.
  bool state_changed = false;
};

struct Grant {
  enum Answer : uint8_t { granted, later, never } answer;
  double budget;
};

struct WorkerStatus {
  std::atomic<int> pid = 0;
  std::atomic<int> position = -1;  // of the order in progress
  std::atomic<double> started = 0;
  std::atomic<Stage> stage = Stage::inputs;
  std::atomic<Side> side = Side::both;  // `both` while neither side is running
  std::atomic<bool> reference_survived = false;
  std::atomic<int> threads = 1;     // set by the supervisor: how many the comparator may use
  std::array<char, 256> fill = {};  // the id of the fill of edge values in progress, up to a 0
};

// Between the supervisor and a template, one packet each. A `start` carries the worker's socket,
// status page and output pipe.
struct TemplateRequest {
  enum Action : uint32_t { start, kill } action;
  uint32_t serial;
};
struct WorkerExit {
  uint32_t serial;
  int wait_status;
};

template <class Archive>
void fields(Archive& archive, Order& order) {
  archive(order.text, order.check, order.granted_bytes, order.reference_first, order.confirming,
          order.crashed_before, order.watched, order.rounds, order.steps_done, order.only_fill,
          order.spared_fills, order.timeout_seconds, order.provisional);
}

template <class Archive>
void fields(Archive& archive, TensorErrors& tensor) {
  archive(tensor.leg, tensor.stage, tensor.name, tensor.dtype, tensor.elements, tensor.bad,
          tensor.absolute, tensor.relative, tensor.details);
}

template <class Archive>
void fields(Archive& archive, Result& result) {
  Outcome& outcome = result.outcome;
  archive(result.position, result.operator_name, result.seconds, result.spent, outcome.verdict,
          outcome.kind, outcome.stage, outcome.side, outcome.message, outcome.outputs_compared,
          outcome.gradients_compared, outcome.details, outcome.tensors, outcome.reference,
          outcome.reason, result.changed_state, result.overruled, result.steps_done);
}

template <class Archive>
void fields(Archive& archive, Report& report) {
  archive(report.results, report.position, report.wanted_bytes, report.idle, report.state_changed);
}

template <class T>
std::string encode_message(T& value) {
  Encoder encoder;
  encoder(value);
  return std::move(encoder.bytes);
}

// Throws Garbled.
template <class T>
T decode_message(std::string_view bytes) {
  T value{};
  Decoder{bytes}(value);
  return value;
}

}  // namespace opdiff
