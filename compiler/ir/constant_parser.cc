#include "compiler/ir/constant_parser.h"

#include "base/text.h"
#include "compiler/ir/syntax.h"
#include "compiler/ir/text.h"

namespace plait::ir {

std::pair<TensorType, Data> ConstantParser::read(ExprParser& exprs) {
  const Token start = lexer_.peek();
  const TensorType type = exprs.read_type();
  // For each axis, the number of bytes in a list that starts there.
  std::vector<int64_t> sizes(type.shape.size() + 1, size_of(type.element));
  for (size_t axis = type.shape.size(); axis-- > 0;) {
    const int64_t extent = type.shape[axis].as_integer().value_or(-1);
    if (extent < 0 || __builtin_mul_overflow(sizes[axis + 1], extent, &sizes[axis])) {
      lexer_.reject_at(start, "a constant cannot have the shape {}", to_string(type.shape));
    }
  }
  if (lexer_.accept("file")) {
    const Token name = lexer_.expect(TokenKind::kString, "a file's name, in quotes");
    const int64_t offset = lexer_.accept("at") ? lexer_.expect_integer("an offset in bytes") : 0;
    return {type, lexer_.at(name, [&] { return map(name.name, offset, sizes[0]); })};
  }
  std::vector<std::byte> bytes;
  read_elements(exprs, type.element, sizes, bytes);
  return {type, Data(std::move(bytes))};
}

// A flat list, or a list of rows.
void ConstantParser::read_elements(ExprParser& exprs, ElementType type,
                                   std::span<const int64_t> sizes, std::vector<std::byte>& bytes) {
  const Token start = lexer_.peek();
  const size_t first = bytes.size();
  const int64_t element_size = sizes.back();
  lexer_.expect("[");
  const bool has_rows = lexer_.sees("[") && sizes.size() > 2;
  lexer_.read_list("]", [&] {
    if (has_rows) return read_elements(exprs, type, sizes.subspan(1), bytes);
    const Token token = lexer_.peek();
    const bool negative = lexer_.accept("-");
    std::optional<syntax::Literal> literal = exprs.read_literal();
    if (!literal) lexer_.reject_expected("a number");
    literal->negative = negative;
    bytes.resize(bytes.size() + element_size);
    lexer_.at(token, [&] { literal->store(type, &bytes[bytes.size() - element_size]); });
  });
  if (bytes.size() - first != sizes[0]) {
    lexer_.reject_at(start, "expected {} elements, found {}", sizes[0] / element_size,
                     (bytes.size() - first) / element_size);
  }
}

Data ConstantParser::map(const std::string& name, int64_t offset, int64_t size) {
  const std::string path = folder_ / name;
  std::shared_ptr<const MappedFile>& file = files_[path];
  if (!file) file = std::make_shared<const MappedFile>(path);
  const int64_t available = std::ssize(file->bytes());
  if (offset > available || size > available - offset) {
    reject("{} has {} bytes, too few for {} at offset {}", quote(path), available, size, offset);
  }
  return {file, path, file->bytes().subspan(offset, size)};
}

}  // namespace plait::ir
