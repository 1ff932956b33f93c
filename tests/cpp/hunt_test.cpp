#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/text.h"
#include "case/parser.h"
#include "hunt/agenda.h"
#include "run/hunted.h"

namespace opdiff {
namespace {

// What a made-up framework does with a call, and how long that takes.
using Conduct = std::function<Result(const Case& call, const Order& order)>;

Result giving(Verdict verdict, std::string message = "", double seconds = 0.002) {
  Outcome outcome{.verdict = verdict, .message = std::move(message)};
  if (verdict != Verdict::pass)
    std::tie(outcome.stage, outcome.side) = std::pair(Stage::forward, Side::subject);
  if (verdict == Verdict::mismatch) outcome.kind = Kind::value;
  return {.outcome = std::move(outcome), .seconds = seconds};
}

int64_t axis_in(const Case& call) {
  return call.arguments.size() > 1 ? *call.arguments[1].value.as<int64_t>() : 0;
}
size_t rank_in(const Case& call) { return call.tensors.empty() ? 0 : call.tensors[0].shape.size(); }
bool is_in(const Case& call, DType dtype) {
  return !call.tensors.empty() && call.tensors[0].dtype == dtype;
}

// A hunt with one worker and a clock that only its cases move.
struct FakeHunt {
  FakeHunt(size_t apis, double seconds, Conduct conduct,
           std::vector<std::string> checks = {"accuracy"}, const std::string& known = "")
      : seconds(seconds),
        conduct(std::move(conduct)),
        agenda(std::vector(apis, 1.0), approaches_for(std::move(checks), {.edge_values = true}),
               {seconds, 1, 5}, Known("known.yaml", known), std::bind_front(&FakeHunt::draw, this),
               [this](const Row& row, int64_t) {
                 rows[row.id] = row;
                 return 1;
               }) {}

  SharedLine draw(size_t api) {
    if (lines_left-- <= 0) return nullptr;
    std::vector<int64_t> shape(1 + random() % 4);
    for (int64_t& extent : shape) extent = 1 + int64_t(random() % 3);
    shape.back() = 1 + int64_t(random() % 37) * (random() % 16 == 0 ? 1000 : 1);
    const std::array dtypes = {"float32", "float64", "float16"};
    return read_hunt_line(fmt::format("paddle.op{}(Tensor([{}],\"{}\"), axis={})", api,
                                      fmt::join(shape, ","), dtypes[random() % 3],
                                      int(random() % 8) - 4));
  }

  FakeHunt& run() {
    while (clock < seconds) {
      std::vector<Errand> errands = agenda.next(seconds - clock);
      if (errands.empty()) break;
      for (Errand& errand : errands) {
        const Case call = parse_case(errand.order.text);
        Result result = conduct(call, errand.order);
        if (const double limit = errand.order.timeout_seconds; result.seconds > limit) {
          result = giving(Verdict::timeout, "still running", limit);
        }
        const bool confirmed = is_finding(result.outcome) && agenda.confirms(errand, result);
        confirmations += confirmed;
        const double taken = result.seconds + (confirmed ? kFreshWorkerCharge : 0);
        clock += taken;
        by_api[call.api] += taken;
        by_check[errand.order.check] += result.seconds;
        by_verdict[result.outcome.verdict] += result.seconds;
        agenda.settle(errand, std::move(result));
      }
    }
    return *this;
  }

  int64_t count(const std::function<bool(const Row&, const Case&)>& test) const {
    return std::ranges::count_if(
        rows, [&](const auto& entry) { return test(entry.second, parse_case(entry.second.text)); });
  }
  int64_t count(Verdict verdict) const {
    return count([&](const Row& row, const Case&) { return row.outcome.verdict == verdict; });
  }

  double seconds;
  Conduct conduct;
  Agenda agenda;
  std::mt19937 random{7};
  int64_t lines_left = INT64_MAX;
  double clock = 0;
  int confirmations = 0;
  std::map<uint64_t, Row> rows;
  std::map<std::string, double> by_api;
  std::map<std::string, double> by_check;
  std::map<Verdict, double> by_verdict;
};

TEST(Hunt, ApisShareTimeAndNotCases) {
  FakeHunt hunt(3, 9, [](const Case& call, const Order&) {
    return giving(Verdict::pass, "", call.api == "paddle.op0" ? 0.05 : 0.005);
  });
  for (const auto& [api, seconds] : hunt.run().by_api) EXPECT_NEAR(seconds, 3, 0.5) << api;
}

TEST(Hunt, LargeLinesRunButDoNotTakeTheTimeOfTheSmall) {
  double large = 0;
  FakeHunt(1, 20, [&](const Case& call, const Order&) {
    const double seconds = 0.005 * (1 + input_elements(call) / 1000);
    large += input_elements(call) > 16000 ? seconds : 0;
    return giving(Verdict::pass, "", seconds);
  }).run();
  // As they come, they would take two thirds.
  EXPECT_GT(large, 1);
  EXPECT_LT(large, 0.3 * 20);
}

TEST(Hunt, AnApiThatShowsNewCausesGetsMoreAndOneWithoutKernelsLess) {
  FakeHunt hunt(3, 3, [](const Case& call, const Order&) {
    if (call.api == "paddle.op0") return giving(Verdict::unsupported, "no kernel", 0.005);
    const bool fails = call.api == "paddle.op2" && axis_in(call) != 0 && rank_in(call) == 4;
    const std::string complaint = fmt::format("{:c}{:c}", 'e' + axis_in(call), 'z');
    return giving(fails ? Verdict::error : Verdict::pass, fails ? complaint : "", 0.005);
  });
  hunt.run();
  EXPECT_LT(hunt.by_api["paddle.op0"], hunt.by_api["paddle.op1"] / 2);
  EXPECT_GT(hunt.by_api["paddle.op2"], hunt.by_api["paddle.op1"] * 1.5);
}

TEST(Hunt, EveryCheckRunsOnLegalLinesAndOnlyWholeRowsClaimEdgeValues) {
  const auto conduct = [](const Case& call, const Order& order) {
    EXPECT_TRUE(order.check == "accuracy" || axis_in(call) >= 0);
    Result result = giving(axis_in(call) < 0 ? Verdict::invalid : Verdict::pass, "", 0.005);
    result.outcome.message = order.only_fill.empty() ? "all" : "";
    return result;
  };
  FakeHunt hunt(1, 5, conduct, hunting_checks());
  EXPECT_EQ(hunt.run().by_check.size(), hunting_checks().size() - 1);  // but for `device`
  std::set<std::string> whole;
  for (const auto& [id, row] : hunt.rows) {
    if (row.outcome.verdict != Verdict::pass) continue;
    EXPECT_EQ(row.outcome.message, is_partial(row.outcome) ? "typical values only" : "all");
    if (!is_partial(row.outcome)) whole.insert(row.check);
  }
  EXPECT_EQ(whole.size(), hunt.by_check.size());
}

TEST(Hunt, CompilesKeepToTheirShareAndStarveNoApi) {
  const auto conduct = [](const Case&, const Order& order) {
    return giving(Verdict::pass, "", order.check == "compiled" ? 3 : 0.05);
  };
  FakeHunt hunt(20, 100, conduct, {"accuracy", "compiled"});
  EXPECT_GE(hunt.run().by_check["compiled"], 3);
  EXPECT_LE(hunt.by_check["compiled"], 10);
  for (const auto& [api, seconds] : hunt.by_api) EXPECT_GT(seconds, 4) << api;
}

TEST(Hunt, AKnownCrashIsNoLongerFedButHidesNoOtherFault) {
  FakeHunt hunt(1, 20, [](const Case& call, const Order&) {
    if (axis_in(call) < 0) return giving(Verdict::crash, "SIGSEGV", 0.05);
    const bool rare = axis_in(call) == 3 && rank_in(call) == 4 && is_in(call, DType::float16);
    return giving(rare ? Verdict::mismatch : Verdict::pass, "", 0.01);
  });
  // Half of all lines crash, which would take 83% of the time.
  EXPECT_LT(hunt.run().by_verdict[Verdict::crash], 0.2 * 20);
  EXPECT_LT(hunt.count(Verdict::crash), 12);
  EXPECT_GT(hunt.count(Verdict::mismatch), 0);
}

TEST(Hunt, ASecondFaultWithTheSameSymptomIsKeptToo) {
  const auto second = [](const Case& call) { return axis_in(call) == 3 && rank_in(call) == 4; };
  FakeHunt hunt(1, 8, [&](const Case& call, const Order&) {
    return giving(axis_in(call) < 0 || second(call) ? Verdict::mismatch : Verdict::pass, "", 0.005);
  });
  EXPECT_GT(hunt.run().count([&](const Row& row, const Case& call) {
    return is_finding(row.outcome) && second(call);
  }),
            0);
  EXPECT_LT(hunt.confirmations, 20);
}

TEST(Hunt, AFaultOnEveryLineHasAnExampleInEachDtypeAndHidesNoOther) {
  FakeHunt hunt(1, 5, [](const Case& call, const Order&) {
    const bool rare = axis_in(call) == -4 && rank_in(call) == 3;
    return giving(rare ? Verdict::crash : Verdict::mismatch, "", 0.01);
  });
  EXPECT_GT(hunt.run().count(Verdict::crash), 0);
  for (const DType dtype : {DType::float16, DType::float32, DType::float64}) {
    EXPECT_GT(hunt.count([&](const Row& row, const Case& call) {
      return row.outcome.verdict == Verdict::mismatch && is_in(call, dtype);
    }),
              0);
  }
}

Result failing_on_long_rows(const Case& call, const Order&) {
  const bool fails = rank_in(call) > 0 && call.tensors[0].shape.back() > 32;
  return giving(fails ? Verdict::error : Verdict::pass, fails ? "too long" : "");
}

TEST(Hunt, OneCaseOfACauseIsShrunkUnlessItIsAccepted) {
  const auto is_shrunk = [](const Row& row, const Case& call) {
    if (text_detail(row.outcome.details, "shrunk_from").empty()) return false;
    EXPECT_EQ(call.tensors[0].shape, Shape{33});
    EXPECT_EQ(call.arguments.size(), 1U);
    return true;
  };
  EXPECT_EQ(FakeHunt(1, 4, failing_on_long_rows).run().count(is_shrunk), 1);
  FakeHunt accepted(1, 2, failing_on_long_rows, {"accuracy"}, "- {device: cpu, reason: old}");
  EXPECT_EQ(accepted.run().count(is_shrunk), 0);
  EXPECT_EQ(accepted.agenda.sightings().causes(), 0);
  EXPECT_LT(accepted.count(Verdict::error), 12);
}

TEST(Hunt, AHangIsProvedOnceAndALongCaseIsNone) {
  FakeHunt hunt(2, 120, [](const Case& call, const Order&) {
    const double slow = call.api == "paddle.op0" ? 1e9 : 4.5;
    return giving(Verdict::pass, "", axis_in(call) == -1 ? slow : 0.1);
  });
  EXPECT_EQ(hunt.run().count(Verdict::timeout), 1);
  EXPECT_EQ(hunt.count([](const Row& row, const Case&) {
    return is_finding(row.outcome) && row.api == "paddle.op0" && row.seconds == 5;
  }),
            1);
  EXPECT_GT(hunt.count(Verdict::skipped), 0);
  // An eighth of the lines hang, which would take over two thirds of the time.
  EXPECT_LT(hunt.by_verdict[Verdict::timeout], 0.3 * 120);
}

TEST(Hunt, ItEndsEarlyWithoutLinesOnceAllIsShrunk) {
  FakeHunt hunt(2, 1000, failing_on_long_rows);
  hunt.lines_left = 40;
  EXPECT_LT(hunt.run().clock, 10);
  EXPECT_EQ(hunt.agenda.sightings().causes(), 2);
  EXPECT_EQ(hunt.agenda.sightings().unshrunk(), 0U);
}

TEST(Hunt, WhatAnEarlierHuntStoredIsKnown) {
  FakeHunt first(1, 3, failing_on_long_rows);
  FakeHunt second(1, 1, failing_on_long_rows);
  for (const auto& [id, row] : first.run().rows) {
    second.agenda.recall(row, 1, read_hunt_line(row.text), 0);
  }
  second.random = first.random;
  EXPECT_GE(first.confirmations, 3);
  EXPECT_LE(second.run().confirmations, 1);
}

}  // namespace
}  // namespace opdiff
