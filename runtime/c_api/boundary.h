// What the functions of the C API share: they check pointers and struct sizes, and turn exceptions
// into errors.
#pragma once

#include <algorithm>
#include <cstring>
#include <new>
#include <span>
#include <string_view>

#include "base/error.h"
#include "base/ref.h"
#include "hal/failure.h"
#include "runtime/handles.h"

struct plait_error {
  plait::Error error;
};

namespace plait::runtime {

// For when there is no memory even for an error. It is never deleted.
inline const plait_error kNoRoomForError = {{ErrorCode::kResourceExhausted, "out of memory"}};

template <typename Body>
plait_error* guarded(Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    auto* error = new (std::nothrow) plait_error{hal::current_failure()};
    return error != nullptr ? error : const_cast<plait_error*>(&kNoRoomForError);
  }
}

template <typename T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) reject("{} is NULL", name);
  return *pointer;
}

template <typename Struct>
Struct& sized(Struct* pointer, std::string_view name) {
  if (required(pointer, name).struct_size < sizeof(Struct)) {
    reject("{}: struct_size is {}; set it to the struct's sizeof", name, pointer->struct_size);
  }
  return *pointer;
}

// A newer caller may pass a larger struct, so long as it leaves the new fields at their defaults.
template <typename Struct>
const Struct& understood(const Struct* pointer, std::string_view name) {
  const std::span bytes(reinterpret_cast<const char*>(pointer), sized(pointer, name).struct_size);
  if (std::ranges::any_of(bytes.subspan(sizeof(Struct)), [](char byte) { return byte != 0; })) {
    fail(ErrorCode::kUnsupported, "{}: sets fields that Plait {} does not have", name,
         PLAIT_VERSION);
  }
  return *pointer;
}

// An older caller knows less of the struct, but `first_size` at least. The rest takes its defaults.
template <typename Struct>
Struct completed(const Struct* pointer, std::string_view name, size_t first_size) {
  const size_t size = required(pointer, name).struct_size;
  if (size < first_size || size >= sizeof(Struct) || size % alignof(Struct) != 0) {
    return understood(pointer, name);
  }
  Struct whole = {};
  std::memcpy(&whole, pointer, size);
  return whole;
}

// What a child inherits may be locked, or be waiting for threads, so there it is left as it is.
template <typename Class, typename Handle>
void release(Handle* handle) {
  if (handle != nullptr && !handle->is_inherited()) static_cast<Class*>(handle)->release();
}

inline Error error_of(plait_code code, const char* message) {
  if (code < PLAIT_INVALID_ARGUMENT || code > PLAIT_INTERNAL) {
    reject("{} is not the code of an error", static_cast<int>(code));
  }
  return {static_cast<ErrorCode>(code), &required(message, "message")};
}

// Memory that the application has lent. It is told when this goes, but only once the function that
// took the loan can no longer fail.
class Loan final : public Object {
 public:
  ~Loan() override {
    if (release_ != nullptr) release_(user_data_);
  }

  void confirm(plait_release_callback release, void* user_data) {
    release_ = release;
    user_data_ = user_data;
  }

 private:
  plait_release_callback release_ = nullptr;
  void* user_data_ = nullptr;
};

}  // namespace plait::runtime
