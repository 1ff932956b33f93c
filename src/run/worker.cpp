#include "run/worker.h"

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <thread>

#include "base/clock.h"
#include "base/parallel.h"
#include "base/text.h"
#include "run/heap.h"
#include "run/protocol.h"
#include "run/status_page.h"

namespace opdiff {
namespace {

constexpr double kReportEvery = 0.02;
// A batch that takes this long was misjudged, and other workers may be idle.
constexpr double kLongestBatch = 0.25;
constexpr int kIdleMilliseconds = 100;
constexpr size_t kLongestMessage = 16 << 10;

// The supervisor has taken the case back until there is room for it.
struct Deferred {};
struct SupervisorGone {};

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
      const double began = last_report_ = now();
      for (report_.position = 0; report_.position < orders.size(); ++report_.position) {
        const bool trusted = run(orders[report_.position]);
        page_->position = -1;
        const bool last = report_.position + 1 == orders.size() || now() - began > kLongestBatch;
        report_.idle = last && trusted;
        if (last || !trusted || granted_ > kFreeMemory || now() - last_report_ > kReportEvery) {
          send_report();
        }
        if (!trusted) return;
        if (last) break;
      }
    }
  }

  void enter(Stage stage, std::optional<Side> side) override {
    page_->stage.store(stage, std::memory_order_relaxed);
    page_->side.store(side.value_or(Side::both), std::memory_order_relaxed);
    set_thread_limit(page_->threads.load(std::memory_order_relaxed));
  }

  void reserve(double bytes) override {
    if (bytes > granted_) ask_supervisor(bytes);
    if (bytes > std::max(kFreeMemory, used_)) heap_.prepare(used_ = bytes);
    // Once it has begun, the case itself holds some of what it would wait for.
    if (hooks_.device && !std::exchange(on_device_, true)) wait_for_device(bytes);
  }

  void reference_survived() override { page_->reference_survived = true; }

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
    throw Concluded{{Verdict::skipped, std::nullopt, Stage::inputs, std::nullopt, *complaint}};
  }

  void ask_supervisor(double bytes) {
    const Doing waiting(Activity::waiting);
    report_.wanted_bytes = bytes;
    send_report();
    const auto grant = decode_message<Grant>(wait_for_message());
    if (grant.answer == Grant::later) throw Deferred();
    if (grant.answer == Grant::never) {
      throw Concluded{
          {Verdict::skipped, std::nullopt, Stage::inputs, std::nullopt,
           fmt::format("too large for this machine: needs about {}, and {} is available",
                       human_bytes(bytes), human_bytes(grant.budget))}};
    }
    granted_ = bytes;
  }

  // False if the process should not run another case.
  bool run(const Order& order) {
    const double start = now();
    steps_done_ = order.steps_done;
    granted_ = std::max(order.granted_bytes, kFreeMemory);
    used_ = 0;
    on_device_ = false;
    page_->started = start;
    page_->reference_survived = false;
    page_->position = static_cast<int>(report_.position);
    bool trusted = true;
    try {
      Checked checked =
          run_check({*find_check(order.check), order.text, order.reference_first, order.confirming},
                    settings_, catalogue_, *this);
      Outcome& outcome = checked.outcome;
      // A stray write may have damaged the heap.
      trusted = outcome.verdict != Verdict::crash && outcome.verdict != Verdict::oom &&
                outcome.kind != Kind::accepted && outcome.kind != Kind::input_changed;
      if (outcome.message.size() > kLongestMessage) {
        outcome.message = shorten(outcome.message, kLongestMessage);
      }
      report_.results.push_back({report_.position, std::move(outcome),
                                 std::move(checked.operator_name), now() - start, take_spent()});
      report_.results.back().steps_done = steps_done_;
      trusted &= steps_done_ == order.steps_done;
    } catch (const Deferred&) {
      // The supervisor will hand the case out again.
      used_ = 0;
    }
    if (granted_ > kFreeMemory) hooks_.after_large_case();
    heap_.finish(used_);
    return trusted && !settings_.local.fresh_workers;
  }

  void send_report() {
    if (!channel_.send(encode_message(report_))) throw SupervisorGone();
    report_.results.clear();
    report_.wanted_bytes = 0;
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
