// What one way of checking has met in one API, and so which of its lines are not worth their time.
#pragma once

#include <array>
#include <deque>
#include <set>
#include <vector>

#include "hunt/region.h"

namespace opdiff {

// One thing that a case did. A case with several failures has several.
struct Behaviour {
  enum Sort : uint8_t {
    clean,         // it ran, and nothing is wrong
    illegal,       // both sides refuse it
    unjudged,      // the kernel is missing, or the check does not apply
    partly_wrong,  // in backward or on a fill, so the rest was still checked
    wrong,
    fatal,  // it cost a worker, or the time limit
  } sort;
  uint64_t key;  // equal for behaviours with one explanation

  bool is_finding() const { return sort >= partly_wrong; }
};

class Experience {
 public:
  // Whether the line would only show a known behaviour again, which has had its share of the time.
  // No behaviour's share is nothing, since another fault may lie behind it.
  bool shuns(const Features& line) const;
  // Whether it would take lines of its size past their share. A few would otherwise take most of
  // the time. This goes by the lines that were given, since many may be under way.
  bool is_too_large(const HuntLine& line) const;
  void give(const HuntLine& line);
  bool has_had(uint64_t dtype) const { return dtypes_.contains(dtype); }
  // Whether the behaviour is known here, but from lines that have nothing telling in common with
  // this one. It may then be a second fault with the same symptom.
  bool is_elsewhere(const Behaviour& behaviour, const Features& line) const;
  void add(const SharedLine& line, std::span<const Behaviour> behaviours, double seconds);

  int64_t cases() const { return cases_; }
  double seconds() const { return seconds_; }
  // How many of these no line so far has had.
  size_t unseen(const Features& line) const { return (line & ~seen_).count(); }

 private:
  struct Met {
    Behaviour behaviour;
    FailingRegion region;
    double seconds = 0;
  };
  struct Judged {
    SharedLine line;
    std::vector<uint64_t> keys;
  };

  std::vector<const Features*> lines_without(uint64_t key) const;
  void place(const Behaviour& behaviour, const Features& line, double seconds);

  std::vector<Met> met_;
  std::deque<Judged> recent_;  // those that got far enough to have shown any behaviour
  Features seen_;
  std::set<uint64_t> dtypes_;
  double work_ = 0;
  std::array<double, 2> work_by_size_ = {};  // of the large lines, and of the very large
  int64_t cases_ = 0;
  double seconds_ = 0;
};

}  // namespace opdiff
