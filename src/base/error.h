#pragma once

#include <stdexcept>
#include <string>

namespace opdiff {

// Bad usage or set-up: the command prints the message and exits with status 2.
class UserError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Throws a UserError reading "<action>: <what errno says>".
[[noreturn]] void throw_errno(const std::string& action);

}  // namespace opdiff
