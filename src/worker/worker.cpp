#include "worker/worker.h"

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <thread>

#include "base/clock.h"
#include "base/json.h"
#include "base/parallel.h"
#include "base/text.h"
#include "os/float_modes.h"
#include "os/heap.h"
#include "worker/protocol.h"
#include "worker/status_page.h"

namespace opdiff {
namespace {

constexpr double kReportEvery = 0.04;
// A batch that takes this long was misjudged, and other workers may be idle.
constexpr double kLongestBatch = 0.4;
// For the repeats of one case in an experiment.
constexpr double kLongestRounds = 0.25;
constexpr int kIdleMilliseconds = 100;
constexpr size_t kLongestMessage = 16 << 10;

// The supervisor has taken the case back until there is room for it.
struct Deferred {};
struct SupervisorGone {};

struct StateChange {
  ChangedSwitches switches;
  std::optional<Stage> stage;
  Side side;

  std::string in_words() const {
    std::string words;
    for (const auto& [name, how] : switches) words += (words.empty() ? "" : ", ") + how;
    return words;
  }
};

Outcome blame_for(const StateChange& change) {
  Outcome outcome{Verdict::mismatch, Kind::state_changed, change.stage, change.side,
                  "the call leaves " + change.in_words()};
  Json names;
  for (const auto& [name, how] : change.switches) names.push_back(name);
  add_detail(outcome.details, "switches", to_text(names));
  return outcome;
}

// A pass would be the CPU's, and not the device's.
void note_fallbacks(Outcome& outcome, const std::string& kernels) {
  if (kernels.empty()) return;
  if (outcome.verdict == Verdict::pass) {
    outcome = {Verdict::unchecked, std::nullopt, std::nullopt, Side::subject, "nothing is wrong"};
  }
  add_note(outcome, "the device left " + kernels + " to the CPU");
}

// Reading all of the state takes as long as a small case, so it is done before each report. No
// result leaves the worker until the state that it was reached in is known to be sound.
class Worker : public Host {
 public:
  Worker(WorkerEnds ends, const Settings& settings, Catalogue& catalogue, const WorkerHooks& hooks)
      : channel_(std::move(ends.socket)),
        page_(std::move(ends.status)),
        settings_(settings),
        catalogue_(catalogue),
        hooks_(hooks) {
    page_->pid = getpid();
  }

  void serve() {
    while (true) {
      pollfd order{channel_.fd(), POLLIN, 0};
      if (heap_.holds_memory() && poll(&order, 1, kIdleMilliseconds) == 0) heap_.release();
      const auto orders = decode_message<std::vector<Order>>(wait_for_message());
      if (orders.empty()) {
        hooks_.get_ready();
        send_report();
      }
      const double began = last_report_ = now();
      for (report_.position = 0; report_.position < orders.size(); ++report_.position) {
        const Order& order = orders[report_.position];
        const bool experiment = order.rounds > 0;
        bool trusted = run(order);
        const bool last =
            report_.position + 1 == orders.size() || (!experiment && now() - began > kLongestBatch);
        if (last && experiment) {
          WorkerHeap::inspect();
          trusted = false;
        }
        // If a later case killed the worker, a fault that shows only now and then would be lost.
        const bool failed = !report_.results.empty() && went_wrong(report_.results.back().outcome);
        const bool reports = last || failed || !trusted || granted_ > kFreeMemory ||
                             now() - last_report_ > kReportEvery;
        if (reports && !audit()) trusted = false;
        page_->position = -1;
        report_.idle = last && trusted;
        if (reports) send_report();
        if (!trusted) return;
        if (last) break;
      }
    }
  }

  void enter(Stage stage, std::optional<Side> side) override {
    // At once, since nothing after it can be trusted.
    if (watched_ && look_for_change() && change_->side == Side::subject) {
      throw Concluded{blame_for(*change_)};
    }
    page_->stage.store(stage, std::memory_order_relaxed);
    page_->side.store(side.value_or(Side::both), std::memory_order_relaxed);
    set_thread_limit(page_->threads.load(std::memory_order_relaxed));
  }

  void enter_fill(std::string_view id) override {
    page_->fill[id.copy(page_->fill.data(), page_->fill.size() - 1)] = 0;
  }

  void reserve(double bytes) override {
    if (bytes > granted_) ask_supervisor(bytes);
    if (bytes > std::max(kFreeMemory, used_)) heap_.prepare(used_ = bytes);
    // Once it has begun, the case itself holds some of what it would wait for.
    if (hooks_.device && !std::exchange(on_device_, true)) wait_for_device(bytes);
  }

  void reference_survived() override { page_->reference_survived = true; }

  bool is_provisional() const override { return provisional_; }
  void reference_overruled() override { overruled_ = true; }

  void go_on_afresh(int steps) override { steps_done_ = steps; }
  int steps_done() const override { return steps_done_; }

 private:
  void wait_for_device(double bytes) {
    if (bytes <= kFreeMemory && hooks_.device->required_bytes == 0) return;
    const Doing waiting(Activity::waiting);
    const auto complaint = wait_for_room(*hooks_.device, bytes, [&](double seconds) {
      // The wait is no part of the case's time limit.
      page_->started = now() + seconds;
      std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
    });
    if (!complaint) return;
    throw Concluded{because(Reason::no_room, Stage::inputs, *complaint)};
  }

  void ask_supervisor(double bytes) {
    const Doing waiting(Activity::waiting);
    Report request{{}, report_.position, bytes};
    if (!channel_.send(encode_message(request))) throw SupervisorGone();
    const auto grant = decode_message<Grant>(wait_for_message());
    if (grant.answer == Grant::later) throw Deferred();
    if (grant.answer == Grant::never) {
      throw Concluded{
          because(Reason::no_room, Stage::inputs,
                  fmt::format("too large for this machine: needs about {}, and {} is available",
                              human_bytes(bytes), human_bytes(grant.budget)))};
    }
    granted_ = bytes;
  }

  // Since the last call.
  ChangedSwitches read_changes() {
    const FloatModes modes = FloatModes::read();
    const std::string in_unit = modes.change_from(std::exchange(float_modes_, modes));
    ChangedSwitches changed = hooks_.changes();
    if (!in_unit.empty()) changed.emplace_back("the floating-point modes", in_unit);
    return changed;
  }

  // Blames a change on the side that has just run.
  bool look_for_change() {
    ChangedSwitches what = read_changes();
    if (what.empty()) return false;
    if (!change_ || change_->side != Side::subject) {
      change_ = {std::move(what), page_->stage.load(), page_->side.load()};
    }
    return true;
  }

  // Whether the cases since the last audit have left the state alone. If not, only the result of
  // one that is known to have done it is kept.
  bool audit() {
    const size_t cases = std::exchange(unaudited_, 0);
    ChangedSwitches what = cases == 0 ? ChangedSwitches() : read_changes();
    if (what.empty()) return true;
    if (cases == 1 && !deferred_) {
      blame(report_.results.back(), {std::move(what), std::nullopt, Side::both});
    } else {
      report_.results.clear();
      report_.state_changed = true;
    }
    return false;
  }

  static void blame(Result& result, const StateChange& change) {
    result.changed_state = true;
    const Verdict verdict = result.outcome.verdict;
    if (verdict != Verdict::crash && verdict != Verdict::oom) result.outcome = blame_for(change);
  }

  // For a watched case, whose changes are each known to be one side's.
  void judge_change(Result& result, const Order& order) const {
    if (change_->side == Side::subject) return blame(result, *change_);
    result.changed_state = true;
    const std::string note = fmt::format(
        "{} leaves {}", change_->side == Side::reference ? "the reference" : "preparing the call",
        change_->in_words());
    // A table's own code says what is right, in whatever state it likes.
    if (find_check(order.check)->judges_rows || result.outcome.verdict == Verdict::crash) {
      return add_note(result.outcome, note);
    }
    result.outcome = {Verdict::unchecked, std::nullopt, change_->stage, Side::reference, note};
  }

  Checked check_once(const Order& order, const Settings& settings) {
    if (order.only_fill != settings.local.only_fill ||
        order.spared_fills != settings.local.spared_fills) {
      Settings narrowed = settings;
      narrowed.local.only_fill = order.only_fill;
      narrowed.local.spared_fills = order.spared_fills;
      // The dump of the fill that ended a worker is to stay.
      if (!order.spared_fills.empty()) narrowed.local.dump_folder.clear();
      return check_once(order, narrowed);
    }
    enter_fill("");
    used_ = 0;
    on_device_ = false;
    page_->started = now();
    page_->side = Side::both;
    page_->reference_survived = false;
    // A case that was put off may have left some.
    hooks_.take_fallbacks();
    Checked checked =
        run_check({*find_check(order.check), order.text, order.reference_first, order.confirming},
                  settings, catalogue_, *this);
    // A check that goes on in a fresh worker has no verdict yet.
    if (steps_done_ == order.steps_done) note_fallbacks(checked.outcome, hooks_.take_fallbacks());
    return checked;
  }

  Checked check_in_experiment(const Order& order) {
    // What a damaged worker computes must replace no dump and no recording.
    Settings settings = settings_;
    settings.local.dump_folder.clear();
    if (find_check(order.check)->writes_recordings) settings.place.clear();
    const double began = now();
    for (uint32_t round = 1;; ++round) {
      Checked checked = check_once(order, settings);
      const bool enough = round >= order.rounds || now() - began > kLongestRounds;
      if (enough || went_wrong(checked.outcome)) return checked;
      heap_.shift();
    }
  }

  // False if the process should not run another case.
  bool run(const Order& order) {
    const double start = now();
    steps_done_ = order.steps_done;
    granted_ = std::max(order.granted_bytes, kFreeMemory);
    watched_ = order.watched;
    provisional_ = order.provisional;
    deferred_ = overruled_ = false;
    ++unaudited_;
    page_->started = start;
    page_->position = static_cast<int>(report_.position);
    bool trusted = true;
    try {
      Checked checked =
          order.rounds > 0 ? check_in_experiment(order) : check_once(order, settings_);
      Outcome& outcome = checked.outcome;
      // A stray write may have damaged the heap.
      trusted = outcome.verdict != Verdict::crash && outcome.verdict != Verdict::oom &&
                outcome.kind != Kind::accepted && outcome.kind != Kind::input_changed;
      if (outcome.message.size() > kLongestMessage) {
        outcome.message = shorten(outcome.message, kLongestMessage);
      }
      report_.results.push_back({report_.position, std::move(outcome),
                                 std::move(checked.operator_name), now() - start, take_spent()});
      report_.results.back().overruled = overruled_;
      report_.results.back().steps_done = steps_done_;
      trusted &= steps_done_ == order.steps_done;
    } catch (const Deferred&) {
      // The supervisor will hand the case out again.
      used_ = 0;
      deferred_ = true;
    }
    if (granted_ > kFreeMemory) hooks_.after_large_case();
    heap_.finish(used_);
    return state_is_intact(order) && trusted && !settings_.local.fresh_workers;
  }

  // After each case. It may miss what only an audit sees.
  bool state_is_intact(const Order& order) {
    if (order.watched) {
      look_for_change();
      unaudited_ = 0;
      if (change_ && !deferred_) judge_change(report_.results.back(), order);
      return !change_;
    }
    if (order.rounds > 0) return audit();
    if (FloatModes::read() == float_modes_ && !hooks_.plainly_changed()) return true;
    // This case did it, so the audit need not doubt the others. They run again, unaudited as they
    // are.
    if (!deferred_) {
      report_.results.erase(report_.results.begin(), report_.results.end() - 1);
      unaudited_ = 1;
    }
    return false;
  }

  void send_report() {
    if (!channel_.send(encode_message(report_))) throw SupervisorGone();
    report_.results.clear();
    report_.idle = false;
    last_report_ = now();
  }

  std::string_view wait_for_message() {
    while (true) {
      if (const auto message = channel_.next()) return *message;
      if (!channel_.receive(/*wait=*/true)) throw SupervisorGone();
    }
  }

  Channel channel_;
  StatusPage page_;
  const Settings& settings_;
  Catalogue& catalogue_;
  const WorkerHooks& hooks_;
  bool on_device_ = false;  // the case has been given room there
  int steps_done_ = 0;
  Report report_;
  double last_report_ = 0;
  double granted_ = 0;
  double used_ = 0;  // the most that a large case has said it needs
  WorkerHeap heap_;
  FloatModes float_modes_ = FloatModes::read();
  bool watched_ = false;
  bool provisional_ = false;
  bool overruled_ = false;
  bool deferred_ = false;  // the latest case, which so has no result
  size_t unaudited_ = 0;
  std::optional<StateChange> change_;  // by a watched case, which is the worker's last
};

}  // namespace

void serve_orders(WorkerEnds ends, const Settings& settings, Catalogue& catalogue,
                  const WorkerHooks& hooks) {
  try {
    Worker(std::move(ends), settings, catalogue, hooks).serve();
  } catch (const SupervisorGone&) {
    // The usual end.
  }
}

}  // namespace opdiff
