// The few functions of fmt that are not in its headers' usual part. The installed libraries hold
// their own copy, since libfmt changes its ABI with each release.
#include <fmt/format-inl.h>

#include <locale>

namespace fmt {

template auto detail::dragonbox::to_decimal(float) noexcept -> decimal_fp<float>;
template auto detail::dragonbox::to_decimal(double) noexcept -> decimal_fp<double>;
template auto detail::decimal_point_impl<char>(locale_ref) -> char;
template auto detail::thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;

}  // namespace fmt
