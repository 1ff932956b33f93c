#include "hunt/hunt.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "hunt/agenda.h"
#include "hunt/hunt_meter.h"
#include "hunt/line_supply.h"
#include "os/interrupt.h"
#include "report/traits.h"
#include "run/hunted.h"
#include "run/resume.h"
#include "run/start.h"
#include "run/stored_sources.h"

namespace opdiff {
namespace {

// Of the hunt's time.
constexpr double kTimeoutShare = 0.01;
constexpr double kSearchShare = 0.05;
constexpr double kLeastHuntTimeout = 5;
constexpr double kLeastTimeoutOnAccelerator = 30;
constexpr double kMostHuntTimeout = 60;
// After a kill, the lines since then are drawn again and found to be stored.
constexpr double kSaveSeconds = 5;
// A search may yet convict any of a worker's last few thousand cases.
constexpr size_t kErrandsKeptPerWorker = 16384;

struct TimeIsUp {};

class Hunt {
 public:
  Hunt(HuntRequest request, Store& store, RunObserver& observer, Terminal& terminal)
      : seconds_(request.seconds),
        options_(std::move(request.options)),
        known_(request.known),
        store_(store),
        observer_(observer),
        meter_(terminal),
        supply_(request.apis, options_),
        reached_(supply_.size()) {
    for (const ApiDescription& api : request.apis) whole_ += hash_bytes(api.api);
    for (const std::string& check : options_.checks) whole_ += hash_bytes(check);
    choose_dump_folder(options_, store);
  }

  Spent execute() {
    catch_interrupts();
    // Before the pool, which tells a cluster's nodes of these.
    const bool has_timeout = options_.timeout_seconds > 0;
    if (!has_timeout) options_.timeout_seconds = kMostHuntTimeout;
    options_.search_seconds = kSearchShare * seconds_;
    const StartedPool started =
        start_pool(options_, supply_.frameworks(), true, SIZE_MAX, store_, observer_);
    workers_ = std::max(started.workers, 1);
    options_.search_seconds *= workers_;
    if (!has_timeout) options_.timeout_seconds = hunt_timeout();
    plan();
    doubts_.emplace(store_);
    const int64_t stored = resume();
    observer_.note(
        fmt::format("{} for {}{}{}", counted(standing_.apis, "API"), human_duration(seconds_),
                    stored > 0 ? ", after " + counted(stored, "stored verdict") : "",
                    started.workers > 0 ? ", " + counted(started.workers, "worker") : ""));
    observer_.started();
    save(/*finished=*/false);
    mark_starting(store_, false);
    store_.commit();
    began_ = saved_ = now();
    try {
      started.pool->run(work());
      observer_.note("There are no more cases to try");
    } catch (const TimeIsUp&) {
      // The cases under way are given up.
    } catch (...) {
      save(/*finished=*/false);
      throw;
    }
    save(/*finished=*/true);
    conclude();
    spent_[Activity::waiting] = 0;
    spent_[Activity::waiting] = std::max(0.0, (now() - began_) * workers_ - spent_.total());
    return spent_;
  }

 private:
  void plan() {
    const auto keep = [this](const Row& row, int64_t replaces) {
      doubts_->settled(row.id);
      observer_.settled(row);
      return store_.add(row, replaces);
    };
    agenda_.emplace(
        supply_.weights(), approaches_for(options_.checks, options_.settings),
        AgendaLimits{seconds_, workers_, options_.timeout_seconds, options_.settings.device},
        known_, [this](size_t api) { return supply_.draw(api); }, keep);
    standing_ = {.seconds = seconds_, .apis = int64_t(supply_.size())};
  }

  double hunt_timeout() const {
    const double least =
        options_.settings.device == "cpu" ? kLeastHuntTimeout : kLeastTimeoutOnAccelerator;
    return std::clamp(kTimeoutShare * seconds_, least, kMostHuntTimeout);
  }

  // Returns the number of the APIs' stored verdicts.
  int64_t resume() {
    int64_t count = 0;
    const std::vector<StoredVerdict> stored = store_.verdicts();
    store_.for_each_row([&](const Row& row) {
      throw_if_interrupted();
      if (row.outcome.stage == Stage::parse && !try_parse(row.text)) return;
      const SharedLine line = read_hunt_line(row.text);
      const std::optional<size_t> api = supply_.api_of(row);
      if (row.check == agenda_->policy().approaches()[0].check) supply_.leave_out(line->identity);
      agenda_->recall(row, find_verdict(stored, row.id)->place, line, api);
      if (!api) return;
      reach(*api);
      ++count;
      if (options_.rerun.contains(row.outcome.verdict) || doubts_->left_open(row.id)) {
        agenda_->repeat(row, line);
      }
    });
    places_ = hunt_places(store_);
    for (size_t api = 0; api < supply_.size(); ++api) {
      const HuntPlace& place = places_[supply_.name(api)];
      supply_.position(api) = place.line;
      agenda_->policy().set_account(api, place.account);
    }
    recalled_causes_ = agenda_->sightings().causes();
    return count;
  }

  void save(bool finished) {
    int64_t unreached = 0;
    for (size_t api = 0; api < supply_.size(); ++api) {
      places_[supply_.name(api)] = {supply_.position(api), agenda_->policy().account(api)};
      unreached += !reached_[api] && !supply_.is_exhausted(api);
    }
    std::string gap = finished ? "" : "the hunt was stopped or is still going";
    if (finished && unreached > 0) {
      gap = fmt::format("the hunt's time ran out before {} of its {} had a case",
                        with_commas(unreached), counted(standing_.apis, "API"));
    }
    record_hunt(store_, places_, gap);
    if (options_.shard) record_shard(store_, {*options_.shard, id_text(whole_), finished});
    doubts_->save();
  }

  void conclude() {
    observer_.note(fmt::format("Ran {} of {} in {}", counted(standing_.cases, "case"),
                               counted(standing_.reached, "API"), human_duration(now() - began_)));
    for (size_t api = 0; api < supply_.size(); ++api) {
      if (const std::string why = supply_.complaint(api); !why.empty()) {
        observer_.note(fmt::format("No line could be made for {}: {}", supply_.name(api), why));
      }
    }
    if (const size_t left = agenda_->sightings().unshrunk(); left > 0) {
      observer_.note(fmt::format("No time was left to shrink {}; opdiff shrink does that",
                                 counted(int64_t(left), "cause")));
    }
  }

  Work work() {
    const auto confirms = [this](const Task& task, const Result& result) {
      return agenda_->confirms(errand_of(task)->errand, result);
    };
    return {{},
            [this](const Task& task) { return errand_of(task)->errand.order; },
            [this](const Task& task) { return errand_of(task)->errand.attempt.line->bytes; },
            std::bind_front(&Hunt::settle, this),
            [this] { tick(); },
            std::bind_front(&Hunt::revise, this),
            {[this] { return more(); }, confirms}};
  }

  std::vector<Task> more() {
    while (errands_.size() > kErrandsKeptPerWorker * workers_ && errands_.front().settled) {
      errands_.pop_front();
      ++first_errand_;
    }
    std::vector<Task> tasks;
    for (Errand& errand : agenda_->next(seconds_ - (now() - began_))) {
      tasks.push_back({static_cast<uint32_t>(first_errand_ + errands_.size()), 0});
      errands_.push_back({std::move(errand)});
    }
    return tasks;
  }

  void settle(const Task& task, Result result) {
    auto& [errand, settled] = *errand_of(task);
    settled = true;
    spent_ += result.spent;
    ++standing_.cases;
    if (errand.purpose == Errand::explore) reach(errand.attempt.api);
    agenda_->settle(errand, std::move(result));
    errand.shrinking.reset();
  }

  void revise(const Task& task, Revision revision, Result result) {
    if (errand_of(task) == nullptr) return;
    const Errand& errand = errand_of(task)->errand;
    const uint64_t id = row_id(errand.attempt.line->identity, errand.order.check);
    if (revision == Revision::doubted && agenda_->has_row(id)) doubts_->raise(id);
    if (revision == Revision::cleared) doubts_->clear(id);
    if (revision == Revision::replaced) agenda_->convict(errand, std::move(result));
  }

  void tick() {
    if (now() - began_ >= seconds_) throw TimeIsUp();
    if (now() - saved_ > kSaveSeconds) {
      save(/*finished=*/false);
      saved_ = now();
    }
    doubts_->save();
    store_.commit_if_due();
    standing_.elapsed = std::min(now() - began_, seconds_);
    standing_.causes = agenda_->sightings().causes() - recalled_causes_;
    meter_.show(standing_);
  }

  void reach(size_t api) {
    standing_.reached += !reached_[api];
    reached_[api] = true;
  }

  struct Given {
    Errand errand;
    bool settled = false;
  };
  // Null if it was settled long ago.
  Given* errand_of(const Task& task) {
    const uint32_t place = task.case_index - first_errand_;
    return place < errands_.size() ? &errands_[place] : nullptr;
  }

  double seconds_;
  RunOptions options_;
  const Known& known_;
  Store& store_;
  RunObserver& observer_;
  HuntMeter meter_;
  LineSupply supply_;
  std::vector<bool> reached_;  // by API
  uint64_t whole_ = 0;         // what all shards of this hunt share
  int workers_ = 1;
  std::optional<Agenda> agenda_;
  std::optional<SuspectRows> doubts_;
  HuntPlaces places_;
  std::deque<Given> errands_;  // by their tasks' numbers
  uint32_t first_errand_ = 0;
  HuntStanding standing_;
  int64_t recalled_causes_ = 0;
  Spent spent_;
  double began_ = 0;
  double saved_ = 0;
};

}  // namespace

Spent hunt(HuntRequest request, Store& store, RunObserver& observer, Terminal& terminal) {
  return committing(store,
                    [&] { return Hunt(std::move(request), store, observer, terminal).execute(); });
}

}  // namespace opdiff
