// The one loop that owns the children: it starts templates and workers, carries messages between
// them and the scheduler, and watches time and memory.
#pragma once

#include <memory>

#include "pool/exit_report.h"
#include "pool/scheduler.h"
#include "pool/spares.h"

namespace opdiff {

// A template and the number of workers to fork from it.
struct WorkerGroup {
  ChildCommand command;
  size_t workers = 1;
  std::optional<double> device_bytes;  // if they share an accelerator: its memory, 0 if unknown
  // If not 0, a worker runs one case, and its wrapper exits so if it has seen an error in it.
  int wrapper_error_status = 0;
  // So many further processes may stand ready, and as many confirm findings beside the workers.
  size_t spares = 0;
};

class Supervisor {
 public:
  struct Limits {
    double timeout_seconds;
    double memory_budget;
    int cores;
  };

  // Starts the templates and waits until they are ready. Throws UserError if one cannot start.
  explicit Supervisor(std::vector<WorkerGroup> groups);

  // What the first template said of itself.
  const std::string& greeting() const { return greeting_; }

  // Until the scheduler is done, calling `tick` several times a second. Throws Interrupted, or
  // UserError if workers cannot be kept alive.
  void run(Scheduler& scheduler, const Limits& limits, const std::function<void()>& tick);

 private:
  struct WorkerState {
    size_t group;
    std::optional<WorkerProcess> process;
    bool busy = false;
    bool connected = false;
    std::optional<KillReason> kill_reason;
    int killed_at_position = -1;
    double dispatched = 0;
    std::vector<double> timeouts;  // of the batch's orders
    double baseline_bytes = 0;     // what it shares with its template
    std::optional<Result> held;    // until the wrapper has said whether it saw an error
  };

  void wait_for_events();
  void read_template(size_t group);
  void read_worker(size_t index);
  void dispatch(size_t index);
  bool is_background(size_t index) const { return index >= foreground_; }
  bool can_confirm(size_t index);
  void replace_process(size_t index, bool alone);
  void clear_device_for(size_t index);
  void handle_exit(size_t index, int wait_status);
  void stop_worker(size_t index, std::optional<KillReason> kill_reason);
  void watch();
  void watch_memory();
  void note_failure(const std::string& what, const OutputTail& output);

  std::vector<WorkerGroup> groups_;
  std::vector<std::unique_ptr<TemplateProcess>> templates_;
  std::deque<Spares> spares_;  // of each group
  std::vector<WorkerState> workers_;
  size_t foreground_ = 0;      // so many of the workers are the groups' own, and come first
  std::vector<bool> started_;  // whether each has ever had a process
  std::string greeting_;
  Scheduler* scheduler_ = nullptr;
  Limits limits_ = {};
  // Deaths since the last result that no case can be blamed for.
  size_t idle_failures_ = 0;
};

}  // namespace opdiff
