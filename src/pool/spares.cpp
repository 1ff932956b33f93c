#include "pool/spares.h"

#include <algorithm>

namespace opdiff {

void Spares::replenish(TemplateProcess& parent) {
  while (waiting_.size() < most_) {
    std::vector<Order> get_ready;
    waiting_.push_back({parent.start_worker()});
    waiting_.back().process.channel.send(encode_message(get_ready));
  }
}

WorkerProcess Spares::take(TemplateProcess& parent) {
  if (!wanted()) return parent.start_worker();
  // It gets ready too, so that whichever a device turns away dies outside any case.
  replenish(parent);
  WorkerProcess process = std::move(waiting_.front().process);
  waiting_.pop_front();
  replenish(parent);
  return process;
}

void Spares::end_all(TemplateProcess& parent) {
  for (const Spare& spare : waiting_) parent.kill_worker(spare.process.serial);
  waiting_.clear();
}

void Spares::add_events(std::vector<pollfd>& events) {
  for (Spare& spare : waiting_) {
    if (!spare.connected || spare.ready) continue;
    events.push_back({spare.process.channel.fd(), POLLIN, 0});
    events.push_back({spare.process.output.fd(), POLLIN, 0});
  }
}

void Spares::read() {
  for (Spare& spare : waiting_) {
    if (!spare.connected || spare.ready) continue;
    spare.process.output.drain();
    spare.connected = spare.process.channel.receive(/*wait=*/false);
    spare.ready = spare.process.channel.next().has_value();
  }
}

void Spares::note_exit(const WorkerExit& exit, TemplateProcess& parent) {
  const auto is_it = [&](const Spare& spare) { return spare.process.serial == exit.serial; };
  if (std::erase_if(waiting_, is_it) == 0 || killed_from_outside(exit.wait_status)) return;
  most_ = 0;
  end_all(parent);
}

}  // namespace opdiff
