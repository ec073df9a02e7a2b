// What a context tells the application, besides its errors.
#pragma once

#include <fmt/format.h>

#include <array>
#include <utility>

#include "plait/plait.h"

namespace plait::runtime {

struct Log {
  // A long line is cut short, so that this does not allocate.
  template <typename... Arguments>
  void write(plait_log_level level, fmt::format_string<Arguments...> format,
             Arguments&&... arguments) const {
    if (callback == nullptr) return;
    std::array<char, 1024> line;
    *fmt::format_to_n(line.data(), line.size() - 1, format, std::forward<Arguments>(arguments)...)
         .out = '\0';
    callback(user_data, level, line.data());
  }

  decltype(plait_context_options::on_log) callback = nullptr;
  void* user_data = nullptr;
};

}  // namespace plait::runtime
