#pragma once

#include "cluster/messages.h"
#include "cluster/ray_link.h"
#include "cluster/task_assigner.h"
#include "pool/worker_pool.h"

namespace opdiff {

// A runner on each node of a Ray cluster. Nodes may come and go; one is admitted only if its
// verdicts come about as the run's do.
class ClusterPool : public WorkerPool {
 public:
  using Note = std::function<void(const std::string&)>;

  // `stored` is the store's. Throws UserError.
  ClusterPool(RunOptions& options, const std::set<std::string>& frameworks,
              const Provenance& stored, Note note);

  // Also puts the first node's kinds of device into the settings.
  Provenance start() override;
  double run(Work work) override;

 private:
  struct Runner {
    std::string node;
    size_t workers = 0;  // 0 until it is admitted
    int64_t doubts = 0;  // that it has raised and not cleared
  };

  void ask_for_more();
  void take_events();
  void admit(uint32_t runner, std::string_view hello);
  void take_answers(uint32_t runner, std::string_view message);
  void drop(uint32_t runner, const std::string& what, const std::string& why);

  RunOptions& options_;
  std::set<std::string> frameworks_;
  Note note_;
  Provenance standard_;
  std::optional<RayLink> link_;
  std::map<uint32_t, Runner> runners_;
  bool admitted_any_ = false;
  Work work_;
  TaskAssigner assigner_{0};
};

}  // namespace opdiff
