#include "pool/scheduler.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace opdiff {
namespace {

constexpr double kBudget = 1000;

Result ending_in(Verdict verdict, uint32_t position = 0, Side side = Side::subject) {
  return {position, {.verdict = verdict, .side = side, .message = "why"}};
}

// A scheduler and what it has settled.
struct Bench {
  Bench(uint32_t cases, size_t workers, double weight = 1)
      : scheduler(
            tasks(cases), workers, kBudget, [weight](const Task&) { return weight; },
            [this](const Task& task, const Result& result) {
              EXPECT_TRUE(settled.emplace(task.case_index, result.outcome).second);
            }) {}

  static std::vector<Task> tasks(uint32_t cases) {
    std::vector<Task> all(cases);
    for (uint32_t i = 0; i < cases; ++i) all[i].case_index = i;
    return all;
  }

  Job only_job(size_t worker) {
    const std::vector<Job> jobs = scheduler.assign(worker);
    EXPECT_EQ(jobs.size(), 1U);
    return jobs.at(0);
  }

  // Gives the worker its next job, which asks for memory.
  Grant::Answer start_needing(size_t worker, double bytes) {
    only_job(worker);
    return scheduler.request_memory(worker, 0, bytes).answer;
  }

  std::map<uint32_t, Outcome> settled;
  Scheduler scheduler;
};

TEST(Scheduler, OnlyAFailureIsTriedAgain) {
  for (const Verdict verdict : {Verdict::pass, Verdict::invalid, Verdict::unsupported,
                                Verdict::unchecked, Verdict::skipped}) {
    Bench bench(1, 1);
    EXPECT_FALSE(bench.only_job(0).needs_fresh_worker);
    bench.scheduler.finish(0, ending_in(verdict));
    EXPECT_TRUE(bench.scheduler.done());
    EXPECT_EQ(bench.settled.at(0).verdict, verdict);
  }
}

TEST(Scheduler, WhatAWorkerGivesBackOfABatchGoesToTheNextIdleOne) {
  Bench bench(100, 2);
  bench.only_job(0);
  bench.scheduler.finish(0, ending_in(Verdict::pass));
  ASSERT_GT(bench.scheduler.assign(0).size(), 3U);
  Result slow = ending_in(Verdict::pass);
  slow.seconds = 5;
  bench.scheduler.finish(0, slow);
  EXPECT_EQ(bench.only_job(0).task.case_index, 2U);
  EXPECT_EQ(bench.only_job(1).task.case_index, 3U);
}

Outcome after_two_attempts(const Result& first, const Result& second) {
  Bench bench(1, 1);
  bench.only_job(0);
  bench.scheduler.finish(0, first);
  EXPECT_FALSE(bench.scheduler.done());
  EXPECT_TRUE(bench.only_job(0).needs_fresh_worker);
  bench.scheduler.finish(0, second);
  EXPECT_TRUE(bench.scheduler.done());
  return bench.settled.at(0);
}

TEST(Scheduler, ASteeredRunAsksForMoreOnceNoTaskWaitsAndMaySpareAConfirmation) {
  Bench bench(0, 1);
  uint32_t given = 0;
  const auto more = [&] { return given < 2 ? std::vector{Task{given++, 0}} : std::vector<Task>(); };
  bench.scheduler.steer(
      {more, [](const Task& task, const Result&) { return task.case_index > 0; }});
  EXPECT_FALSE(bench.scheduler.done());
  EXPECT_EQ(bench.only_job(0).task.case_index, 0U);
  EXPECT_EQ(given, 1U);
  bench.scheduler.finish(0, ending_in(Verdict::mismatch));
  EXPECT_EQ(bench.settled.at(0).verdict, Verdict::mismatch);
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_FALSE(bench.scheduler.done());
    EXPECT_EQ(bench.only_job(0).task.case_index, 1U);
    bench.scheduler.finish(0, ending_in(Verdict::mismatch));
  }
  EXPECT_TRUE(bench.scheduler.done());
}

// Worker 0 has just failed its first case, and worker 1 is in the background.
struct BackgroundBench : Bench {
  explicit BackgroundBench(Verdict verdict, uint32_t cases = 1000) : Bench(cases, 1) {
    scheduler.set_background(1, /*available=*/true);
    EXPECT_FALSE(scheduler.has_background_work(1));
    EXPECT_TRUE(scheduler.assign(1).empty());
    only_job(0);
    fail(verdict);
  }

  void fail(Verdict verdict) {
    Result result = ending_in(verdict);
    result.seconds = 1;
    scheduler.finish(0, result);
  }
};

TEST(Scheduler, AWorkerGoesOnInItsProcessWhileTheBackgroundConfirms) {
  BackgroundBench bench(Verdict::mismatch);
  const Job next = bench.only_job(0);
  EXPECT_EQ(next.task.case_index, 1U);
  EXPECT_FALSE(next.needs_fresh_worker);
  ASSERT_TRUE(bench.scheduler.has_background_work(1));
  const Job again = bench.only_job(1);
  EXPECT_TRUE(again.order.confirming && again.needs_fresh_worker);
  bench.scheduler.finish(1, ending_in(Verdict::mismatch));
  EXPECT_EQ(bench.settled.at(0).verdict, Verdict::mismatch);
  EXPECT_FALSE(bench.only_job(0).needs_fresh_worker);
}

TEST(Scheduler, AProcessIsReplacedOnceItsFailureDoesNotRecur) {
  BackgroundBench bench(Verdict::mismatch);
  bench.only_job(1);
  bench.scheduler.finish(1, ending_in(Verdict::pass));
  EXPECT_TRUE(bench.only_job(0).needs_fresh_worker);
}

TEST(Scheduler, AWorkerConfirmsWhatCannotWaitForTheBackground) {
  EXPECT_TRUE(BackgroundBench(Verdict::crash).only_job(0).order.confirming);
  EXPECT_TRUE(BackgroundBench(Verdict::mismatch, 1).only_job(0).order.confirming);
  EXPECT_FALSE(BackgroundBench(Verdict::oom).scheduler.has_background_work(1));

  BackgroundBench retired(Verdict::mismatch);
  retired.scheduler.set_background(1, /*available=*/false);
  EXPECT_TRUE(retired.only_job(0).order.confirming);

  BackgroundBench behind(Verdict::mismatch);
  int unconfirmed = 1;
  for (; !behind.only_job(0).order.confirming; ++unconfirmed) behind.fail(Verdict::mismatch);
  EXPECT_EQ(unconfirmed, 32);
}

TEST(Scheduler, AnIdleBackgroundRunsAnOperatorThatHasCrashedUnlessItIsOnADevice) {
  for (const bool on_device : {false, true}) {
    BackgroundBench bench(Verdict::crash);
    if (on_device) bench.scheduler.place(1, 0, 0);
    bench.only_job(0);
    bench.fail(Verdict::crash);
    // All tasks here have one operator.
    bench.only_job(0);
    EXPECT_EQ(bench.scheduler.has_background_work(1), !on_device);
    EXPECT_EQ(bench.scheduler.assign(1).empty(), on_device);
  }
}

TEST(Scheduler, OnlyAFirstAttemptOnTheCpuIsProvisional) {
  Bench bench(2, 2);
  bench.scheduler.place(1, 0, 0);
  EXPECT_TRUE(bench.only_job(0).order.provisional);
  EXPECT_FALSE(bench.only_job(1).order.provisional);
  bench.scheduler.finish(0, ending_in(Verdict::mismatch));
  EXPECT_FALSE(bench.only_job(0).order.provisional);
}

TEST(Scheduler, AMismatchThatTheExactReferenceOverrulesIsNotFlaky) {
  Result overruled = ending_in(Verdict::pass);
  overruled.overruled = true;
  EXPECT_EQ(after_two_attempts(ending_in(Verdict::mismatch), overruled).verdict, Verdict::pass);
  EXPECT_EQ(after_two_attempts(ending_in(Verdict::crash), overruled).verdict, Verdict::flaky);
}

TEST(Scheduler, AFindingIsConfirmedOrFlaky) {
  for (const Verdict verdict :
       {Verdict::mismatch, Verdict::error, Verdict::crash, Verdict::timeout}) {
    EXPECT_EQ(after_two_attempts(ending_in(verdict), ending_in(verdict)).verdict, verdict);
    const Outcome flaky = after_two_attempts(ending_in(verdict), ending_in(Verdict::pass));
    EXPECT_EQ(flaky.verdict, Verdict::flaky);
    EXPECT_EQ(flaky.message,
              std::string(name_of(verdict)) + " at first, pass in a fresh worker: why");
  }
}

TEST(Scheduler, AFlakyRowSaysWhenTheReferenceEndedTheSecondAttempt) {
  const Outcome flaky = after_two_attempts(ending_in(Verdict::timeout),
                                           ending_in(Verdict::timeout, 0, Side::reference));
  EXPECT_EQ(flaky.message,
            "timeout at first, timeout on the reference's side in a fresh worker: why");
}

TEST(Scheduler, WhatWasNotTheSubjectsFaultIsNotFlaky) {
  for (const Result& first :
       {ending_in(Verdict::oom), ending_in(Verdict::crash, 0, Side::reference)}) {
    EXPECT_EQ(after_two_attempts(first, ending_in(Verdict::pass)).verdict, Verdict::pass);
  }
}

TEST(Scheduler, MemoryIsGrantedInOrderOfAsking) {
  Bench bench(4, 4);
  EXPECT_EQ(bench.start_needing(0, 600), Grant::granted);
  EXPECT_EQ(bench.start_needing(1, kBudget), Grant::later);
  EXPECT_EQ(bench.start_needing(2, 100), Grant::later);
  EXPECT_EQ(bench.start_needing(3, kBudget + 1), Grant::never);
  EXPECT_TRUE(bench.scheduler.assign(1).empty());
  bench.scheduler.finish(0, ending_in(Verdict::pass));
  EXPECT_EQ(bench.only_job(0).task.case_index, 1U);
  EXPECT_EQ(bench.scheduler.reserved_by(0), kBudget);
  EXPECT_TRUE(bench.scheduler.assign(1).empty());
  bench.scheduler.finish(0, ending_in(Verdict::pass));
  EXPECT_EQ(bench.only_job(1).bytes, 100);
}

TEST(Scheduler, AReleasedWorkerReturnsItsJobAndItsMemory) {
  Bench bench(2, 2);
  bench.start_needing(0, kBudget);
  bench.scheduler.release(0);
  EXPECT_EQ(bench.scheduler.reserved_by(0), 0);
  const Job again = bench.only_job(1);
  EXPECT_EQ(again.task.case_index, 0U);
  EXPECT_FALSE(again.needs_fresh_worker);
}

TEST(Scheduler, AKilledCaseRunsAloneAndIsBlamedTheThirdTime) {
  Bench bench(1, 1);
  for (int kills = 0; kills < 3; ++kills) {
    EXPECT_FALSE(bench.scheduler.done());
    EXPECT_EQ(bench.only_job(0).bytes, kills == 0 ? 0 : kBudget);
    bench.scheduler.killed(0, ending_in(Verdict::oom));
    bench.scheduler.release(0);
  }
  EXPECT_EQ(bench.settled.at(0).verdict, Verdict::oom);
}

TEST(Scheduler, AKillFromOutsideChangesNothingUntilTheTenth) {
  Bench bench(1, 1);
  bench.only_job(0);
  bench.scheduler.finish(0, ending_in(Verdict::mismatch));
  for (int kills = 0; kills < 10; ++kills) {
    EXPECT_FALSE(bench.scheduler.done());
    const Job job = bench.only_job(0);
    EXPECT_TRUE(job.earlier && job.bytes == 0 && !job.reference_first && !job.alone);
    bench.scheduler.killed(0, ending_in(Verdict::crash));
    bench.scheduler.release(0);
  }
  EXPECT_EQ(bench.settled.at(0).verdict, Verdict::crash);
}

TEST(Scheduler, OnlyQuickSmallCasesAreBatched) {
  const auto second_batch = [](double seconds, double bytes) {
    Bench bench(1000, 2, bytes);
    bench.only_job(0);
    bench.scheduler.finish(0, {.seconds = seconds});
    return bench.scheduler.assign(0).size();
  };
  EXPECT_GT(second_batch(1e-4, 1), 100U);
  EXPECT_EQ(second_batch(1, 1), 1U);
  EXPECT_EQ(second_batch(1e-4, 1e9), 1U);
}

TEST(Scheduler, APositionThatIsNotHeldIsGarbled) {
  Bench bench(1, 1);
  bench.only_job(0);
  EXPECT_THROW(bench.scheduler.finish(0, ending_in(Verdict::pass, 1)), Garbled);
  bench.scheduler.finish(0, ending_in(Verdict::pass));
  EXPECT_THROW(bench.scheduler.finish(0, ending_in(Verdict::pass)), Garbled);
}

TEST(Scheduler, WhateverHappensEachCaseSettlesOnceWithinTheBudget) {
  constexpr size_t kWorkers = 3;
  for (uint32_t seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    Bench bench(60, kWorkers);
    Scheduler& scheduler = bench.scheduler;
    std::array<std::pair<uint32_t, size_t>, kWorkers> batches = {};
    for (int step = 0; !scheduler.done(); ++step) {
      ASSERT_LT(step, 10'000) << "stuck with seed " << seed;
      const size_t worker = random() % kWorkers;
      auto& [next, size] = batches[worker];
      const uint32_t event = random() % 10;
      if (next == size) {
        batches[worker] = {0, scheduler.assign(worker).size()};
      } else if (event < 2) {
        if (event == 0) scheduler.killed(worker, ending_in(Verdict::oom, next));
        scheduler.release(worker);
        size = next;
      } else if (event < 5) {
        next += scheduler.request_memory(worker, next, 1 + random() % 1200).answer == Grant::later;
      } else {
        scheduler.finish(worker, ending_in(Verdict(random() % kVerdictNames.size()), next++));
      }
      ASSERT_LE(scheduler.reserved_by(0) + scheduler.reserved_by(1) + scheduler.reserved_by(2),
                kBudget);
    }
    EXPECT_EQ(bench.settled.size(), 60U);
  }
}

}  // namespace
}  // namespace opdiff
