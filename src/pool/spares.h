// Workers that are started before they are needed, so that nobody waits for a fork, an import or a
// device's context.
#pragma once

#include <poll.h>

#include <deque>

#include "pool/processes.h"

namespace opdiff {

class Spares {
 public:
  explicit Spares(size_t most) : most_(most) {}

  // False if it keeps none, or has given up.
  bool wanted() const { return most_ > 0; }
  bool has_ready() const { return !waiting_.empty() && waiting_.front().ready; }

  void replenish(TemplateProcess& parent);
  // The oldest, ready or not. Another starts in its place.
  WorkerProcess take(TemplateProcess& parent);
  void end_all(TemplateProcess& parent);

  void add_events(std::vector<pollfd>& events);
  // Reads what has arrived, without waiting.
  void read();
  // A spare that cannot get ready shows that its device admits no further process, as a card in
  // exclusive mode does not. Then there are no more.
  void note_exit(const WorkerExit& exit, TemplateProcess& parent);

 private:
  struct Spare {
    WorkerProcess process;
    bool connected = true;
    bool ready = false;
  };

  size_t most_;
  std::deque<Spare> waiting_;
};

}  // namespace opdiff
