// Reads the constants of a `.pir` file, whose elements are in the text or in files that it names.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/mapped_file.h"
#include "compiler/ir/expr_parser.h"
#include "compiler/ir/lexer.h"
#include "compiler/ir/program.h"

namespace plait::ir {

class ConstantParser {
 public:
  // Files are relative to the folder of `text_path`, and each is mapped once.
  ConstantParser(Lexer& lexer, const std::string& text_path)
      : lexer_(lexer), folder_(std::filesystem::path(text_path).parent_path()) {}

  // What follows the word "constant".
  std::pair<TensorType, Data> read(ExprParser& exprs);

 private:
  void read_elements(ExprParser& exprs, ElementType type, std::span<const int64_t> sizes,
                     std::vector<std::byte>& bytes);
  Data map(const std::string& name, int64_t offset, int64_t size);

  Lexer& lexer_;
  std::filesystem::path folder_;
  std::map<std::string, std::shared_ptr<const MappedFile>> files_;
};

}  // namespace plait::ir
