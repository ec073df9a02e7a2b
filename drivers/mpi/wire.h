// The notes that ranks send each other, as bytes. All ranks run one version of Plait.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "base/error.h"

namespace plait::drivers::mpi {

class WireWriter {
 public:
  explicit WireWriter(size_t room = 0) { bytes_.reserve(room); }

  template <typename T>
    requires std::is_trivially_copyable_v<T>
  WireWriter& put(const T& value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }
  template <typename T>
    requires std::is_trivially_copyable_v<T>
  WireWriter& put_all(std::span<const T> values) {
    bytes_.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    return *this;
  }
  WireWriter& put_text(std::string_view text) {
    put(uint64_t{text.size()});
    bytes_ += text;
    return *this;
  }
  WireWriter& put_error(const Error& error) { return put(error.code()).put_text(error.what()); }

  std::string take() { return std::exchange(bytes_, {}); }

 private:
  std::string bytes_;
};

// Throws kDataLoss unless `is_valid`. `part` is what another rank has sent, such as "an envelope".
inline void require_well_formed(bool is_valid, std::string_view part) {
  if (!is_valid) fail(ErrorCode::kDataLoss, "{} from another rank is malformed", part);
}

// Throws kDataLoss past the end, and for a bool or an error code that is none.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  template <typename T>
  T get() {
    T value;
    const std::string_view bytes = take(sizeof value);
    if constexpr (std::is_same_v<T, bool>) require_well_formed((bytes[0] & ~1) == 0, "a flag");
    std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }
  std::string_view get_text() { return take(get<uint64_t>()); }
  Error get_error() {
    const auto code = get<ErrorCode>();
    require_well_formed(code >= ErrorCode::kInvalidArgument && code <= ErrorCode::kInternal,
                        "an error");
    return {code, std::string(get_text())};
  }
  std::string_view rest() const { return rest_; }

 private:
  std::string_view take(size_t size) {
    if (size > rest_.size()) fail(ErrorCode::kDataLoss, "a note from another rank is cut short");
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  std::string_view rest_;
};

}  // namespace plait::drivers::mpi
