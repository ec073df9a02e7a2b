// A verified MLIR module as plain data. The parser's plug-in fills it in, so that nothing else
// needs MLIR's headers or its library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace plait::compiler::mlir {

// A position in Module::types. Whatever is defined earlier in the text has a lower one.
using ValueId = int;

// Stands for `?` in a shape, and for the next operand in a list of offsets or sizes.
inline constexpr int64_t kDynamic = INT64_MIN;

struct Type {
  // As MLIR spells it. For anything but a plain ranked tensor, this is the whole type.
  std::string element;
  bool is_tensor = false;
  std::vector<int64_t> shape;
};

struct AffineExpr {
  enum class Kind : uint8_t { kConstant, kOperand, kAdd, kMul, kMod, kFloorDiv, kCeilDiv };

  Kind kind = Kind::kConstant;
  // Operands count a map's dimensions, and then its symbols.
  int64_t value = 0;
  std::vector<AffineExpr> operands;
};

struct AffineMap {
  int dimensions = 0;
  std::vector<AffineExpr> results;
};

// Row-major elements, in whole bytes each: a part of the file if they lie there, or else a copy.
struct Blob {
  std::span<const std::byte> in_file;
  std::vector<std::byte> copy;
};

struct Attribute;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Attribute {
  enum class Kind : uint8_t { kOther, kInteger, kString, kList, kSplat, kBlob };

  Kind kind = Kind::kOther;
  // The value of a kInteger, the bits of a float or of a splat's element, or a position in
  // Module::blobs.
  int64_t number = 0;
  // A string, the name of a symbol, or how a kOther starts.
  std::string text;
  std::vector<Attribute> items;
  AffineMap map;
  // Of elements, or the type that the attribute is.
  std::optional<Type> type;

  bool is_uniform() const { return kind == Kind::kInteger || kind == Kind::kSplat; }
};

struct Operation;

// The entry block. Any other is reached only through an op that the importer refuses.
struct Region {
  std::vector<ValueId> arguments;
  std::vector<Operation> operations;
};

// A function's argument or result.
struct Port {
  Type type;
  Attributes attributes;
};

struct Operation {
  std::string name;
  // "FILE:LINE:COLUMN", or empty.
  std::string location;
  std::vector<ValueId> operands;
  std::vector<ValueId> results;
  // Values from outside of it are lower.
  ValueId first_value = 0;
  Attributes attributes;
  std::vector<Region> regions;
  // Of a structured linalg op, named or generic: one for each operand.
  std::vector<AffineMap> indexing_maps;
  // Of a function.
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  const Attribute* find(std::string_view attribute) const {
    const auto found = attributes.find(attribute);
    return found == attributes.end() ? nullptr : &found->second;
  }
};

struct Module {
  std::vector<Operation> operations;
  std::vector<Type> types;
  std::vector<Blob> blobs;
};

struct Diagnostic {
  std::string location;
  std::string message;
};

// What the plug-in exports. `contents` are those of the file at `path`, text or bytecode, mapped.
using Parse = void(const std::string& path, std::string_view contents, Module& module,
                   std::optional<Diagnostic>& error);
inline constexpr const char* kParseSymbol = "plait_parse_mlir";

}  // namespace plait::compiler::mlir
