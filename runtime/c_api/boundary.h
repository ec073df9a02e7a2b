// What the functions of the C API share: they check pointers and struct sizes, and turn exceptions
// into errors.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <new>
#include <span>
#include <string_view>
#include <type_traits>

#include "base/error.h"
#include "base/limits.h"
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

// A list of the caller's. It may be null if it is empty.
template <typename T>
std::span<T> listed(T* items, size_t count, std::string_view name) {
  return {count != 0 ? &required(items, name) : nullptr, count};
}

inline std::span<const int64_t> checked_shape(const int64_t* shape, size_t rank,
                                              std::string_view name) {
  if (rank > limits::kAxes) {
    fail(ErrorCode::kResourceExhausted, "{}: {} axes are more than the limit of {}", name, rank,
         limits::kAxes);
  }
  return listed(shape, rank, name);
}

// The size that each struct had when it was first released, which stays as it is when that grows.
template <typename Struct>
constexpr size_t kFirstSize = 0;
#define PLAIT_FIRST_SIZE(Struct, last_field) \
  template <>                                \
  inline constexpr size_t kFirstSize<Struct> = offsetof(Struct, last_field) + sizeof(uint64_t)
PLAIT_FIRST_SIZE(plait_module_options, name);
PLAIT_FIRST_SIZE(plait_parameters_options, user_data);
PLAIT_FIRST_SIZE(plait_host_function, user_data);
PLAIT_FIRST_SIZE(plait_context_options, cancel_token);
PLAIT_FIRST_SIZE(plait_tensor_view, size);
PLAIT_FIRST_SIZE(plait_call, donated);
#undef PLAIT_FIRST_SIZE

// Throws unless some release could have a struct of that size. One that the caller has forgotten to
// set must not decide how much of its memory is read.
template <typename Struct>
Struct& sized(Struct* pointer, std::string_view name) {
  constexpr size_t kLeastSize = kFirstSize<std::remove_const_t<Struct>>, kMostSize = 1024;
  static_assert(kLeastSize != 0);
  const size_t size = required(pointer, name).struct_size;
  if (size < kLeastSize || size > kMostSize || size % alignof(Struct) != 0) {
    reject("{}: struct_size is {}; set it to the struct's sizeof", name, size);
  }
  return *pointer;
}

// A copy of the caller's struct. The fields that an older caller lacks are zero. A newer caller
// must have left those that this library lacks at zero.
template <typename Struct>
Struct read_struct(const Struct* pointer, std::string_view name) {
  const size_t size = sized(pointer, name).struct_size;
  if (size == sizeof(Struct)) return *pointer;
  const std::span bytes(reinterpret_cast<const char*>(pointer), size);
  const size_t known = std::min(size, sizeof(Struct));
  if (std::ranges::any_of(bytes.subspan(known), [](char byte) { return byte != 0; })) {
    fail(ErrorCode::kUnsupported, "{}: sets fields that Plait {} does not have", name,
         PLAIT_VERSION);
  }
  Struct whole = {};
  std::memcpy(&whole, pointer, known);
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
