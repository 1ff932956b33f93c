#include "run/processes.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <set>

#include "base/clock.h"
#include "base/error.h"
#include "run/fork_server.h"
#include "run/orphans.h"
#include "run/python.h"

namespace opdiff {
namespace {

constexpr size_t kTailBytes = 24 << 10;
constexpr double kCleanUpSeconds = 5;

// The templates, and the children that this process had before the first of them.
std::set<pid_t>& rightful_children() {
  static std::set<pid_t> children = [] {
    const std::vector<pid_t> earlier = own_children();
    return std::set(earlier.begin(), earlier.end());
  }();
  return children;
}

// A killed template cannot clean up. Its descendants come to this process, and are told from the
// programs that this process runs itself by being in other sessions.
void end_orphans() {
  const double deadline = now() + kCleanUpSeconds;
  for (bool found = true; std::exchange(found, false) && now() < deadline;) {
    for (const pid_t pid : own_children()) {
      if (rightful_children().contains(pid) || getsid(pid) == getsid(0)) continue;
      found = true;
      kill_group(pid);
      if (waitpid(pid, nullptr, WNOHANG) == 0) usleep(1000);
    }
  }
}

std::pair<Fd, Fd> socket_pair(int type) {
  std::array<int, 2> fds;
  if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, fds.data()) != 0) {
    throw_errno("cannot create a socket for a worker");
  }
  // A stopped child must not hold up the supervisor for good.
  const timeval patience{30, 0};
  setsockopt(fds[0], SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  return {Fd(fds[0]), Fd(fds[1])};
}

[[noreturn]] void become_template(const TemplateCommand& command, pid_t parent, int control,
                                  int output) {
  // Its own session keeps Ctrl-C for the supervisor alone.
  setsid();
  prctl(PR_SET_PDEATHSIG, orphan_signal());
  if (getppid() != parent) _exit(1);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(control, kControlFd);
  fcntl(kControlFd, F_SETFD, 0);
  for (const auto& [name, value] : command.environment) setenv(name.c_str(), value.c_str(), 1);
  execvp(command.arguments[0].c_str(), c_strings(command.arguments).data());
  write_all(STDERR_FILENO,
            fmt::format("cannot run {}: {}\n", command.arguments[0], std::strerror(errno)));
  _exit(127);
}

}  // namespace

OutputTail::OutputTail() {
  std::array<int, 2> fds;
  if (pipe2(fds.data(), O_CLOEXEC) != 0) throw_errno("cannot create a pipe for a worker");
  pipe_ = Fd(fds[0]);
  write_end_ = Fd(fds[1]);
  fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
}

void OutputTail::drain() {
  std::array<char, 1 << 16> buffer;
  for (int reads = 0; pipe_ && reads < 16; ++reads) {
    const ssize_t size = read_some(fd(), buffer.data(), buffer.size());
    if (size == 0) pipe_ = Fd();
    if (size <= 0) return;
    text_.append(buffer.data(), size);
    if (text_.size() > kTailBytes) text_.erase(0, text_.size() - kTailBytes);
  }
}

TemplateProcess::TemplateProcess(const TemplateCommand& command) {
  auto [mine, theirs] = socket_pair(SOCK_SEQPACKET);
  const Fd output = output_.take_write_end();
  const pid_t self = getpid();
  std::set<pid_t>& rightful = rightful_children();
  adopt_orphans();
  pid_ = fork();
  if (pid_ < 0) throw_errno("cannot start a worker");
  if (pid_ == 0) become_template(command, self, theirs.get(), output.get());
  rightful.insert(pid_);
  control_ = std::move(mine);
}

TemplateProcess::~TemplateProcess() {
  if (pid_ == 0) return;
  control_ = Fd();
  // One that is serving ends its workers first. One that is still importing would not notice.
  const double deadline = now() + (greeting_.empty() ? 0 : kCleanUpSeconds);
  siginfo_t state = {};
  while (now() < deadline && waitid(P_PID, pid_, &state, WEXITED | WNOHANG | WNOWAIT) == 0 &&
         state.si_pid == 0) {
    usleep(1000);
  }
  wait_status();
}

std::optional<std::vector<WorkerExit>> TemplateProcess::receive() {
  std::vector<WorkerExit> exits;
  std::array<char, 1 << 16> packet;
  while (true) {
    const ssize_t size = recv(fd(), packet.data(), packet.size(), MSG_DONTWAIT);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return exits;
    if (size <= 0) return std::nullopt;
    if (greeting_.empty()) {
      greeting_.assign(packet.data(), size);
    } else {
      std::memcpy(&exits.emplace_back(), packet.data(), sizeof(WorkerExit));
    }
  }
}

int TemplateProcess::wait_status() {
  int status = 0;
  if (pid_ == 0) return status;
  kill_group(pid_);
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) continue;
  rightful_children().erase(std::exchange(pid_, 0));
  end_orphans();
  return status;
}

WorkerProcess TemplateProcess::start_worker() {
  auto [mine, theirs] = socket_pair(SOCK_STREAM);
  WorkerProcess worker{++next_serial_, Channel(std::move(mine)), {}, {}, OomWatch()};
  const Fd output = worker.output.take_write_end();
  const std::array fds = {theirs.get(), worker.status.fd(), output.get()};

  TemplateRequest request{TemplateRequest::start, worker.serial};
  iovec data{&request, sizeof request};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof fds)> control = {};
  const msghdr message{nullptr, 0, &data, 1, control.data(), control.size(), 0};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header = {CMSG_LEN(sizeof fds), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), fds.data(), sizeof fds);
  // If this fails the template is gone, which receive() reports.
  sendmsg(fd(), &message, MSG_NOSIGNAL);
  return worker;
}

void TemplateProcess::kill_worker(uint32_t serial) {
  const TemplateRequest request{TemplateRequest::kill, serial};
  send(fd(), &request, sizeof request, MSG_NOSIGNAL);
}

bool killed_by(int wait_status, int signal_number) {
  return WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == signal_number;
}

bool killed_from_outside(int wait_status) {
  return killed_by(wait_status, SIGKILL) || killed_by(wait_status, SIGTERM) ||
         killed_by(wait_status, SIGHUP);
}

std::string describe_exit(int wait_status) {
  if (!WIFSIGNALED(wait_status))
    return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
  const int number = WTERMSIG(wait_status);
  const std::map<int, std::string_view> names = {
      {SIGSEGV, "SIGSEGV"}, {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},
      {SIGILL, "SIGILL"},   {SIGKILL, "SIGKILL"}, {SIGTERM, "SIGTERM"}, {SIGTRAP, "SIGTRAP"},
      {SIGALRM, "SIGALRM"}, {SIGINT, "SIGINT"},   {SIGPIPE, "SIGPIPE"}, {SIGSYS, "SIGSYS"},
      {SIGHUP, "SIGHUP"}};
  const auto name = names.find(number);
  return fmt::format("killed by {} ({})",
                     name == names.end() ? fmt::format("signal {}", number) : name->second,
                     strsignal(number));
}

}  // namespace opdiff
