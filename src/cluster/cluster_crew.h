#pragma once

#include "cluster/dealer.h"
#include "cluster/messages.h"
#include "cluster/ray_link.h"
#include "run/crew.h"

namespace opdiff {

// A runner on each node of a Ray cluster. Nodes may come and go; one is admitted only if its
// verdicts come about as the run's do.
class ClusterCrew : public Crew {
 public:
  // `promised` is the store's. Throws UserError.
  ClusterCrew(RunOptions& options, const std::set<std::string>& frameworks,
              const Provenance& promised, RunObserver& observer);

  // Also puts the first node's kinds of device into the settings.
  Provenance start() override;
  double run(Work work) override;

 private:
  struct Runner {
    std::string node;
    size_t workers = 0;  // 0 until it is admitted
    int64_t doubts = 0;  // that it has raised and not cleared
  };

  void hear();
  void admit(uint32_t runner, std::string_view hello);
  void take_answers(uint32_t runner, std::string_view message);
  void drop(uint32_t runner, const std::string& what, const std::string& why);

  RunOptions& options_;
  std::set<std::string> frameworks_;
  RunObserver& observer_;
  Provenance standard_;
  std::optional<RayLink> link_;
  std::map<uint32_t, Runner> runners_;
  bool admitted_any_ = false;
  Work work_;
  Dealer dealer_{0};
};

}  // namespace opdiff
