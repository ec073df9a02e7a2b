#include "compiler/ir/lexer.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/text.h"
#include "compiler/ir/syntax.h"

namespace plait::ir {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
// Text that was pasted from a web page has no-break spaces, and joined files have inner marks.
constexpr std::string_view kBlanks[] = {" ", "\n", "\t", "\r", "\xc2\xa0", kByteOrderMark};
constexpr std::string_view kPairs[] = {"==", "!=", "<=", ">=", "//", ".."};
constexpr std::string_view kSingles = ":()[]{},=<>+-*/%&|^~";

size_t blank_length(std::string_view text) {
  for (const std::string_view blank : kBlanks) {
    if (text.starts_with(blank)) return blank.size();
  }
  return 0;
}

}  // namespace

Lexer::Lexer(std::string_view text, std::string_view path) : text_(text), path_(path) {
  if (text_.starts_with(kByteOrderMark)) text_.remove_prefix(kByteOrderMark.size());
  if (text_.starts_with("\xff\xfe") || text_.starts_with("\xfe\xff") ||
      text_.substr(0, 2).find('\0') != text_.npos) {
    reject_at(here(), "the file is binary or UTF-16; save it as UTF-8");
  }
  scan();
}

Token Lexer::take() {
  Token taken = std::move(token_);
  scan();
  return taken;
}

bool Lexer::accept(std::string_view text) {
  if (!sees(text)) return false;
  scan();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) reject_expected(quote(text));
}

Token Lexer::expect(TokenKind kind, std::string_view what) {
  if (token_.kind != kind) reject_expected(what);
  return take();
}

int64_t Lexer::expect_integer(std::string_view what, int64_t limit) {
  const std::optional<int64_t> value = parse_integer(token_.text);
  if (!value || *value > limit) reject_expected(what);
  scan();
  return *value;
}

void Lexer::reject_expected(std::string_view what) const {
  const std::string found = token_.kind == TokenKind::kEnd      ? "the end of the file"
                            : token_.kind == TokenKind::kString ? "the string " + quote(token_.name)
                                                                : quote(token_.text);
  reject_at(token_, "expected {}, found {}", what, found);
}

std::string Lexer::place_of(const Token& token) const {
  const size_t offset = token.text.data() - text_.data();
  int64_t line = 1;
  int64_t column = 1;
  for (size_t i = 0; i < offset; ++i) {
    if (text_[i] == '\n' || (text_[i] == '\r' && !text_.substr(i).starts_with("\r\n"))) {
      ++line;
      column = 1;
    } else if ((text_[i] & 0xc0) != 0x80) {  // Columns count characters, not bytes.
      ++column;
    }
  }
  return fmt::format("{}:{}:{}", path_, line, column);
}

std::string_view Lexer::scan_while(bool (*belongs)(char)) {
  const size_t start = next_;
  while (belongs(letter()) && blank_length(text_.substr(next_)) == 0) ++next_;
  return text_.substr(start, next_ - start);
}

void Lexer::skip_blanks() {
  for (size_t before = text_.npos; before != next_;) {
    before = next_;
    if (letter() == '#') next_ = std::min(text_.find_first_of("\r\n", next_), text_.size());
    next_ += blank_length(text_.substr(next_));
  }
}

void Lexer::scan() {
  skip_blanks();
  const size_t start = next_;
  token_ = here();
  if (next_ == text_.size()) return;
  if (syntax::is_digit(letter()) || (letter() == '.' && syntax::is_digit(letter(1)))) {
    token_.kind = TokenKind::kNumber;
    scan_number();
  } else if (syntax::is_name_letter(letter())) {
    token_.kind = TokenKind::kWord;
    token_.name = scan_while(syntax::is_name_letter);
  } else if (letter() == '"') {
    token_.kind = TokenKind::kString;
    token_.name = scan_string();
  } else if (letter() == '%' && (letter(1) == '"' || syntax::is_value_letter(letter(1))) &&
             blank_length(text_.substr(next_ + 1)) == 0) {
    token_.kind = TokenKind::kValue;
    token_.name = scan_value();
  } else {
    token_.kind = TokenKind::kPunctuation;
    const bool is_pair = std::ranges::find(kPairs, text_.substr(next_, 2)) != std::end(kPairs);
    if (!is_pair && kSingles.find(letter()) == kSingles.npos) {
      reject_at(token_, "unexpected character {}", quote(text_.substr(next_, 1)));
    }
    next_ += is_pair ? 2 : 1;
  }
  token_.text = text_.substr(start, next_ - start);
}

// Takes trailing letters too, so that "12abc" is one bad number.
void Lexer::scan_number() {
  scan_while(syntax::is_name_letter);
  if (letter() == '.' && letter(1) != '.') {
    ++next_;
    scan_while(syntax::is_name_letter);
  }
  const char last = text_[next_ - 1];
  if ((last == 'e' || last == 'E') && (letter() == '+' || letter() == '-')) {
    ++next_;
    scan_while(syntax::is_name_letter);
  }
}

std::string Lexer::scan_string() {
  std::string result;
  for (++next_; letter() != '"'; ++next_) {
    if (next_ == text_.size() || letter() == '\n' || letter() == '\r') {
      reject_at(token_, "the string has no closing quote");
    }
    if (letter() != '\\') {
      result += letter();
    } else if (letter(1) == '"' || letter(1) == '\\') {
      result += text_[++next_];
    } else {
      const char digits[] = {letter(2), letter(3)};
      uint8_t code = 0;
      if (letter(1) != 'x' || std::from_chars(digits, digits + 2, code, 16).ptr != digits + 2) {
        reject_at(here(), R"(the escapes are \\, \" and \xNN)");
      }
      result += static_cast<char>(code);
      next_ += 3;
    }
  }
  ++next_;
  return result;
}

std::string Lexer::scan_value() {
  ++next_;
  std::string name;
  if (letter() == '"') {
    name = scan_string();
  } else if (const std::string_view word = scan_while(syntax::is_value_letter);
             !std::ranges::all_of(word, syntax::is_digit)) {
    name = word;
  }
  if (letter() == '\'') {
    ++next_;
    scan_while(syntax::is_digit);
  }
  return name;
}

}  // namespace plait::ir
