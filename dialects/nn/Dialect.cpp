#include "dialects/nn/Dialect.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using mlir::AsmParser;
using mlir::ParseResult;

#include "dialects/nn/Dialect.cpp.inc"
#include "dialects/nn/Interfaces.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/nn/Attributes.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/nn/Ops.cpp.inc"

namespace nncc::nn {

void NNDialect::initialize() {
  addAttributes<FunctionAttr, ProgramAttr, SizesAttr>();
  addOperations<
#define GET_OP_LIST
#include "dialects/nn/Ops.cpp.inc"
      >();
}

static ParseResult parseFunction(AsmParser &parser, Function &function) {
  StringRef name;
  if (parser.parseKeyword(&name))
    return failure();
  std::optional<Function> found = findFunction(name);
  if (!found)
    return parser.emitError(parser.getCurrentLocation(), "unknown function '") << name << "'";
  function = *found;
  return success();
}

mlir::Attribute FunctionAttr::parse(AsmParser &parser, mlir::Type) {
  Function function{};
  if (parser.parseLess() || parseFunction(parser, function) || parser.parseGreater())
    return {};
  return get(parser.getContext(), function);
}

void FunctionAttr::print(mlir::AsmPrinter &printer) const {
  printer << '<' << nameOf(getValue()) << '>';
}

mlir::Attribute SizesAttr::parse(AsmParser &parser, mlir::Type) {
  Sizes sizes;
  auto parseOne = [&]() -> ParseResult {
    std::string spelled;
    if (parser.parseString(&spelled))
      return failure();
    return diagnoseErrors(parser.getEncodedSourceLoc(parser.getCurrentLocation()), [&] {
      sizes.push_back(parseSize(spelled));
      sizes.back().planned();
    });
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater, parseOne))
    return {};
  return get(parser.getContext(), sizes);
}

void SizesAttr::print(mlir::AsmPrinter &printer) const {
  printer << '<';
  llvm::interleaveComma(getValue(), printer, [&](const Size &size) {
    printer.printString(size.str(/*withRanges=*/true));
  });
  printer << '>';
}

static ParseResult parseArgument(AsmParser &parser, Program &program, Program::Argument &argument) {
  if (StringRef name; succeeded(parser.parseOptionalKeyword(&name))) {
    argument.kind = name.front() == 'x' ? Program::Argument::Input : Program::Argument::Result;
    if (!StringRef("xt").contains(name.front()) ||
        name.drop_front().getAsInteger(10, argument.index))
      return parser.emitError(parser.getCurrentLocation(), "expected xN, tN or a float");
    return success();
  }
  llvm::APFloat literal(0.0f);
  if (parser.parseFloat(llvm::APFloat::IEEEsingle(), literal))
    return failure();
  argument = program.addLiteral(static_cast<float>(literal.convertToDouble()));
  return success();
}

mlir::Attribute ProgramAttr::parse(AsmParser &parser, mlir::Type) {
  Program program;
  auto parseInstruction = [&]() -> ParseResult {
    Function function{};
    std::vector<Program::Argument> arguments;
    if (parseFunction(parser, function) ||
        parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, [&] {
          return parseArgument(parser, program, arguments.emplace_back());
        }))
      return failure();
    if (std::ssize(arguments) != arityOf(function))
      return parser.emitError(parser.getCurrentLocation())
             << "'" << nameOf(function) << "' takes " << arityOf(function) << " arguments";
    program.append(function, std::move(arguments));
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater, parseInstruction))
    return {};
  return get(parser.getContext(), program);
}

void ProgramAttr::print(mlir::AsmPrinter &printer) const {
  const Program &program = getValue();
  printer << '<';
  llvm::interleaveComma(
      program.instructions, printer, [&](const Program::Instruction &instruction) {
        printer << nameOf(instruction.function) << '(';
        llvm::interleaveComma(instruction.arguments, printer, [&](Program::Argument argument) {
          if (argument.kind == Program::Argument::Literal)
            printer.printFloat(llvm::APFloat(program.literals[argument.index]));
          else
            printer << (argument.kind == Program::Argument::Input ? 'x' : 't') << argument.index;
        });
        printer << ')';
      });
  printer << '>';
}

} // namespace nncc::nn
