// JSON that people edit: read strictly, with errors that name the place.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/device_spec.h"

namespace plait::compiler {

// A value in a document. Each accessor throws if the value is of another type, or out of range.
class JsonValue {
 public:
  // Takes comments and a byte-order mark, and refuses a key that an object repeats. `what` is the
  // kind of file that is expected, such as "a plan".
  static JsonValue parse(std::string_view text, std::string_view what);

  // Throws, with the way to this value in front, such as `functions[0].name`.
  [[noreturn]] void refuse(std::string_view message) const;

  bool is_null() const;
  std::string text() const;
  int64_t integer(int64_t least, int64_t most) const;
  // `what` is its unit, such as "a time in seconds".
  double number(std::string_view what, double least, double most) const;
  DeviceSpec device() const;  // As --device takes it.
  std::vector<JsonValue> elements() const;
  std::vector<std::pair<std::string, JsonValue>> members() const;

  // Throws if the object has any other key.
  void allow_keys(const std::vector<std::string>& keys) const;
  bool has(const std::string& key) const;  // False for all but objects.
  std::optional<JsonValue> find(const std::string& key) const;
  JsonValue at(const std::string& key) const;

  // Throws unless the object's "version" is one from 1 to `newest`.
  void check_version(int newest) const;

 private:
  JsonValue(std::shared_ptr<const nlohmann::json> value, std::string place)
      : value_(std::move(value)), place_(std::move(place)) {}

  void expect(bool holds, std::string_view wanted) const;

  std::shared_ptr<const nlohmann::json> value_;
  std::string place_;
};

// With U+FFFD for each byte that is not UTF-8, as it would be read back from JSON.
std::string valid_utf8(std::string_view text);

}  // namespace plait::compiler
