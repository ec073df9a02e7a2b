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

namespace plait::compiler {

// Takes comments and a byte-order mark. Refuses a key that an object repeats.
nlohmann::json parse_json(std::string_view text);

// A value in a document. Each accessor throws if the value is of another type.
class JsonValue {
 public:
  static JsonValue parse(std::string_view text);

  // Throws, with the way to this value in front, such as `functions[0].name`.
  [[noreturn]] void refuse(std::string_view message) const;

  std::string text() const;
  int64_t integer() const;
  std::vector<JsonValue> elements() const;
  std::vector<std::pair<std::string, JsonValue>> members() const;

  // Throws if the object has any other key.
  void allow_keys(const std::vector<std::string>& keys) const;
  std::optional<JsonValue> find(const std::string& key) const;
  JsonValue at(const std::string& key) const;

 private:
  JsonValue(std::shared_ptr<const nlohmann::json> value, std::string place)
      : value_(std::move(value)), place_(std::move(place)) {}

  void expect(bool holds, std::string_view wanted) const;

  std::shared_ptr<const nlohmann::json> value_;
  std::string place_;
};

// With U+FFFD for each byte that is not UTF-8.
std::string valid_utf8(const std::string& text);
// The same, as a JSON string.
std::string json_string(const std::string& text);

}  // namespace plait::compiler
