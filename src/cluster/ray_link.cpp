#include "cluster/ray_link.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "run/interrupt.h"
#include "run/python.h"

namespace opdiff {
namespace {

constexpr int kWaitMilliseconds = 50;
constexpr double kCleanUpSeconds = 5;
constexpr size_t kLastWords = 2000;

}  // namespace

RayLink::RayLink(const std::string& address, const std::string& request) {
  std::array<int, 2> ends;
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw_errno("cannot create a socket for Ray");
  }
  channel_.emplace(Fd(ends[0]));
  const Fd theirs(ends[1]);
  const Fd output = output_.take_write_end();
  const std::vector<std::string> command = python_command("_cluster.driver", {address, request});
  pid_ = fork();
  if (pid_ < 0) throw_errno("cannot start Python for Ray");
  if (pid_ > 0) return;
  // Its own session keeps Ctrl-C for the run alone.
  setsid();
  dup2(theirs.get(), STDIN_FILENO);
  dup2(output.get(), STDOUT_FILENO);
  dup2(output.get(), STDERR_FILENO);
  execvp(command[0].c_str(), c_strings(command).data());
  write_all(STDERR_FILENO, "cannot run " + command[0]);
  _exit(127);
}

RayLink::~RayLink() {
  channel_.reset();
  for (const double deadline = now() + kCleanUpSeconds; now() < deadline; usleep(2000)) {
    output_.drain();
    if (waitpid(pid_, nullptr, WNOHANG) != 0) return;
  }
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void RayLink::send(Kind kind, uint32_t runner, std::string_view body) {
  Encoder head;
  head(kind, runner);
  // If this fails the link has ended, which receive() reports.
  channel_->send(head.bytes.append(body));
}

std::vector<RayLink::Event> RayLink::receive() {
  std::array<pollfd, 2> waiting = {{{channel_->fd(), POLLIN, 0}, {output_.fd(), POLLIN, 0}}};
  poll(waiting.data(), waiting.size(), kWaitMilliseconds);
  throw_if_interrupted();
  const bool open = channel_->receive(/*wait=*/false);
  output_.drain();
  std::vector<Event> events;
  while (const auto frame = channel_->next()) {
    Event& event = events.emplace_back();
    Decoder{*frame}(event.kind, event.runner);
    event.body = frame->substr(sizeof event.kind + sizeof event.runner);
  }
  if (open || !events.empty()) return events;
  const std::string_view said = trim(output_.text());
  throw UserError("the connection to Ray has ended:\n" +
                  std::string(said.substr(said.size() - std::min(said.size(), kLastWords))));
}

}  // namespace opdiff
