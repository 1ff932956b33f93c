// The supervisor's handles on its children. They only hold state; Supervisor's loop drives them.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "run/machine.h"
#include "run/protocol.h"
#include "run/status_page.h"

namespace opdiff {

// The last few kilobytes that a process wrote, however much that was.
class OutputTail {
 public:
  OutputTail();

  // -1 once every writer has closed it.
  int fd() const { return pipe_.get(); }
  // For the child; the supervisor must not keep it.
  Fd take_write_end() { return std::move(write_end_); }
  // Reads what is waiting, up to a bound, so that a flood cannot hold up the loop.
  void drain();
  void clear() { text_.clear(); }
  const std::string& text() const { return text_; }

 private:
  Fd pipe_;
  Fd write_end_;
  std::string text_;
};

struct WorkerProcess {
  uint32_t serial;
  Channel channel;
  StatusPage status;
  OutputTail output;
  OomWatch oom;
};

struct TemplateCommand {
  std::vector<std::string> arguments;
  std::map<std::string, std::string> environment;  // on top of the supervisor's
};

class TemplateProcess {
 public:
  explicit TemplateProcess(const TemplateCommand& command);
  TemplateProcess(const TemplateProcess&) = delete;
  // Ends the template and its workers, and waits for them.
  ~TemplateProcess();

  int fd() const { return control_.get(); }
  pid_t pid() const { return pid_; }
  OutputTail& output() { return output_; }
  const OomWatch& oom() const { return oom_; }
  // Empty until the frameworks are imported.
  const std::string& greeting() const { return greeting_; }

  // Reads what has arrived. Nothing once the template is gone.
  std::optional<std::vector<WorkerExit>> receive();
  // After it is gone. Ends whatever it has left behind.
  int wait_status();

  WorkerProcess start_worker();
  void kill_worker(uint32_t serial);

 private:
  pid_t pid_ = 0;
  Fd control_;
  OutputTail output_;
  OomWatch oom_;
  std::string greeting_;
  uint32_t next_serial_ = 0;
};

bool killed_by(int wait_status, int signal_number);
// By a signal that people and job managers send, and that no fault in a kernel raises.
bool killed_from_outside(int wait_status);
// "killed by SIGSEGV (Segmentation fault)" or "exited with status 3".
std::string describe_exit(int wait_status);

}  // namespace opdiff
