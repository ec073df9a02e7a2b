#include "base/error.h"

namespace plait {

Error Error::at(std::string_view place) const {
  return {code_, fmt::format("{}: {}", place, what())};
}

void detail::throw_error(ErrorCode code, fmt::string_view format, fmt::format_args arguments) {
  std::string message;
  for (const char letter : fmt::vformat(format, arguments)) {
    // A zero would end the message for everyone who reads it.
    letter == '\0' ? message += "\\x00" : message += letter;
  }
  throw Error(code, message);
}

void detail::assertion_failed(const char* condition, const char* file, int line) {
  fail(ErrorCode::kInternal, "internal error (a bug in Plait) at {}:{}: {}", file, line, condition);
}

}  // namespace plait
