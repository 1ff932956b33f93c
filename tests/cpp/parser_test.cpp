#include "case/parser.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>

#include "case/printer.h"

namespace opdiff {
namespace {

std::string complaint(std::string_view line) {
  try {
    return "(accepted) " + print_case(parse_case(line));
  } catch (const ParseError& error) {
    return describe(error, line, "cases.txt", 7);
  }
}

// "column: cause", or "accepted".
std::string cause(std::string_view line) {
  try {
    parse_case(line);
    return "accepted";
  } catch (const ParseError& error) {
    return std::to_string(error.offset + 1) + ": " + error.what();
  }
}

TEST(Parser, TracersLinesPrintAsTheyWereWritten) {
  for (const std::string_view arguments : {
           "",
           R"(Tensor([2, 30],"float32"), Tensor([],"bool"), Tensor([4, 0],"float8_e5m2"), )",
           R"(list[], list[5,-6,], list[list[2,],], list[Tensor([1],"int8"),], )",
           R"(tuple(), tuple("gauss",2.5,), slice(1,None,-1), tuple(slice(None,4,None),None,), )",
           "None, True, False, Ellipsis, ",
           "Dtype(bfloat16), VarType(int32), type(numpy.float32), type(int), type(numpy.bool), ",
           "1e-07, 1e+16, 100000.0, -0.0, math.inf, -math.inf, nan, complex(nan,-math.inf), ",
           "-9223372036854775808, 9223372036854775808, ",
           R"("...ij, jk->...ik", name="two words", mode="", note="a # \"b\" \\ \n", )",
           R"(Tensor([3],"int64",place=Place(cpu)), place=Place(gpu:3), )",
           R"(Tensor([2, 3],"float16",is_contiguous=False,strides=[1, 8],stop_gradient=True), )",
       }) {
    const std::string line = "paddle._C_ops.op_(" + std::string(arguments) + ")";
    EXPECT_EQ(complaint(line), "(accepted) " + line);
  }
}

TEST(Parser, AutocastMemoryFormatsAndRangesArePartOfTheCase) {
  for (
      const std::string line : {
          R"(torch.mm(Tensor([2, 2],"float32"), ) with autocast(bfloat16))",
          "paddle.abs(1, ) with autocast(float16, O2)",
          "torch.empty(2, memory_format=MemoryFormat(channels_last_3d), )",
          R"(torch.abs(Tensor([2],"int8",range=[-3, 900]), Tensor([],"float32",range=[0.5, 1e+30]), ))",
      }) {
    EXPECT_EQ(complaint(line), "(accepted) " + line);
  }
  EXPECT_EQ(cause("torch.a() with autocast(float32)"), "25: autocast takes float16 or bfloat16");
  EXPECT_EQ(cause("torch.a() with autocast(float16, O2)"),
            "34: the only level that a line can name is Paddle's O2");
  EXPECT_EQ(cause("torch.a() with care"), "11: unexpected text after the call");
  EXPECT_EQ(cause("torch.a(MemoryFormat(nhwc))"), R"(22: unknown memory format "nhwc")");
  for (const std::string range : {"[1]", "[2, 1]", "[0, inf]", "[nan, 1]", "[0, 1, 2]"}) {
    EXPECT_EQ(cause(R"(a(Tensor([],"int8",range=)" + range + "))"),
              "26: a range takes two finite numbers, the lesser first");
  }
  for (const std::string range : {"[0.2, 0.8]", "[128, 200]"}) {
    EXPECT_EQ(cause(R"(a(Tensor([],"int8",range=)" + range + "))"),
              "26: int8 has no value in this range");
  }
}

TEST(Parser, OtherSpellingsMeanTheSame) {
  for (const auto& [typed, printed] : std::vector<std::pair<std::string, std::string>>{
           {R"("\x1b \x41 \x1")", "\"\x1b \\\\x41 \\\\x1\""},
           {"(4,3)", "tuple(4,3,)"},
           {"(4,)", "tuple(4,)"},
           {"((4), ())", "tuple(4,tuple(),)"},
           {"torch.channels_last", "MemoryFormat(channels_last)"},
           {"7.", "7.0"},
           {".25", "0.25"},
           {"+1E3", "1000.0"},
           {"1e999", "math.inf"},
           {"math.nan", "nan"},
           {"-np.inf", "-math.inf"},
           {"0099999999999999999999", "99999999999999999999"},
           {"1.5-2j", "complex(1.5,-2.0)"},
           {"complex(1, 2)", "complex(1.0,2.0)"},
           {"'it\"s'", R"("it\"s")"},
           {"\u201cmean\u201d", R"("mean")"},
           {"[1, [2]]", "list[1,list[2,],]"},
           {"\taxis\u00a0= - 1 ,", "axis=-1"},
           {"Tensor(paddle.Size([4, 2]),'bfloat16')", R"(Tensor([4, 2],"bfloat16"))"},
           {"Tensor ( [ 4 ,] , 'int8' , stop_gradient = False, )", R"(Tensor([4],"int8"))"},
           {"Tensor([4],'int8',is_contiguous=False)", R"(Tensor([4],"int8"))"},
           {"Tensor([4],'int8',is_contiguous=True,strides=[1])", R"(Tensor([4],"int8"))"},
       }) {
    EXPECT_EQ(complaint(" f(" + typed + ") # note"), "(accepted) f(" + printed + ", )");
  }
}

TEST(Parser, FillsInTheCase) {
  const Case call = parse_case(
      "paddle.Tensor.m(x=Tensor([2, 3],'int8',is_contiguous=False,strides=[1, 4]), 2, "
      "y=list[0.5,Tensor([],'complex64',place=Place(gpu:1),stop_gradient=True),], )");
  EXPECT_EQ(call.api, "paddle.Tensor.m");
  ASSERT_EQ(call.arguments.size(), 3U);
  EXPECT_EQ(call.arguments[0].keyword, "x");
  EXPECT_EQ(std::get<int64_t>(call.arguments[1].value.data), 2);
  EXPECT_TRUE(call.tensors == (std::vector<TensorSpec>{{DType::int8, {2, 3}, {1, 4}},
                                                       {DType::complex64, {}, {}, "gpu:1", true}}));
  EXPECT_EQ(tensor_arguments(call), (std::vector<size_t>{0, 2}));
  EXPECT_EQ(storage_size(call.tensors[0]), 10);
}

TEST(Parser, RefusesWhatIsMalformed) {
  for (const auto& [line, expected] : std::vector<std::pair<std::string, std::string>>{
           {"(1)", "1: expected an API name, such as paddle.abs"},
           {"f(1, ", "6: expected a value, but the line ends"},
           {"f(1, Tenso......", "6: unknown word \"Tenso\" (the line looks cut short)"},
           {"f(1)g(2)", "5: unexpected text after the call"},
           {"f(1 2)", "5: expected ',' or ')'"},
           {"f(1,,)", "5: expected a value"},
           {"f(., 1)", "3: expected a value"},
           {"f({})", "3: expected a value"},
           {"f(1+2)", "4: arithmetic is not evaluated"},
           {"f(1e)", "5: expected an exponent"},
           {"f(open('x'))", "3: unknown word \"open\""},
           {"f('abc)", "3: this string is never closed"},
           {"f('\xff')", "3: this string is not UTF-8"},
           {"f(a=1, 2)", "8: a positional argument follows a keyword argument"},
           {"f(a=1, a=2)", "8: the keyword \"a\" is repeated"},
           {"f(slice(1,2))", "3: a slice takes a start, a stop and a step"},
           {"f(type(os.system))", "8: unknown class \"os.system\""},
           {"f(Dtype(half))", "9: unknown dtype \"half\""},
           {"f(Tensor([8//4],'bool'))", "12: expected ',' or ']'"},
           {"f(Tensor([-1],'bool'))", "11: a dimension must be a whole number, 0 or more"},
           {"f(Tensor([2],'bool',strides=[1, 1]))", "21: 2 strides for 1 dimension"},
           {"f(Tensor([2],'bool',grad=True))", "21: unknown tensor field \"grad\""},
           {"f(Tensor([2],'bool',strides=[1],strides=[2]))",
            "33: the field \"strides\" is repeated"},
       }) {
    EXPECT_EQ(cause(line), expected) << line;
  }
}

TEST(Parser, NoLineThatIsCutShortParses) {
  const std::string line = "f(Tensor([2],'int8',place=Place(gpu:0)), tuple(1.5,'a)',), k=[1], )";
  for (size_t size = 0; size < line.size(); ++size) {
    EXPECT_NE(cause(line.substr(0, size)), "accepted") << size;
  }
}

TEST(Parser, TheCaretPointsAtTheFault) {
  EXPECT_EQ(complaint(R"(paddle.exp(Tensor([3],"float23"), ))"),
            "cases.txt:7:23: unknown dtype \"float23\"\n"
            "paddle.exp(Tensor([3],\"float23\"), )\n"
            "                      ^");
  EXPECT_EQ(complaint("f(\t'\u00e9', \x1b)"),
            "cases.txt:7:9: expected a value\n"
            "f( '\u00e9', \\x1b)\n"
            "        ^");
}

TEST(Parser, OfALongLineOnlyThePartNearTheFaultIsShown) {
  const std::string before(66, 'a');
  EXPECT_EQ(complaint("f('\u00e9" + before + "', ?" + std::string(99, 'b')),
            "cases.txt:7:74: expected a value\n..." + before + "', ?" + std::string(66, 'b') +
                "...\n" + std::string(72, ' ') + "^");
}

TEST(Parser, BothSidesOfEachLimit) {
  const auto padded = [](size_t size) { return "f(" + std::string(size - 3, ' ') + ")"; };
  EXPECT_EQ(cause(padded(1 << 20)), "accepted");
  EXPECT_EQ(cause(padded((1 << 20) + 1)), "1: the line is longer than 1 MiB");

  const auto nested = [](size_t n) {
    return "f(" + std::string(n, '[') + std::string(n, ']') + ")";
  };
  EXPECT_EQ(cause(nested(64)), "accepted");
  EXPECT_EQ(cause(nested(65)), "67: nested more than 64 deep");
  EXPECT_EQ(cause(nested(400'000)), "67: nested more than 64 deep");

  const auto shaped = [](const std::string& shape) { return "f(Tensor([" + shape + "],'bool'))"; };
  EXPECT_EQ(cause(shaped("4294967296, 2147483647")), "accepted");
  EXPECT_EQ(cause(shaped("4294967296, 2147483648")), "10: the element count overflows");
  EXPECT_EQ(cause(shaped("0, 4294967296, 4294967296")), "10: the element count overflows");
  EXPECT_EQ(cause(shaped("9223372036854775808")), "11: too large for a dimension");
  EXPECT_EQ(cause("f(Tensor([3],'bool',strides=[4611686018427387904]))"),
            "21: the element count overflows");
  std::string ones;
  for (int i = 0; i < 64; ++i) ones += "1,";
  EXPECT_EQ(cause(shaped(ones)), "accepted");
  EXPECT_EQ(cause(shaped(ones + "1")), "10: more than 64 dimensions");

  EXPECT_EQ(cause("f(" + std::string(40, '9') + ")"), "accepted");
  EXPECT_EQ(cause("f(" + std::string(41, '9') + ")"), "3: this integer is too long");
}

class RandomCase {
 public:
  explicit RandomCase(uint64_t seed) : random_(seed) {
    call.api = "paddle.f";
    const size_t positional = below(4);
    for (size_t i = 0, count = below(6); i < count; ++i) {
      call.arguments.push_back({i < positional ? "" : "k" + std::to_string(i), value(3)});
    }
  }
  Case call;

 private:
  size_t below(size_t limit) { return random_() % limit; }

  double real() {
    const double any = std::bit_cast<double>(random_());
    return below(2) || std::isnan(any) ? double(below(2000)) / 8 - 100 : any;
  }

  Value text() {
    constexpr std::array kPieces = {"a", "n", " ", "\"", "'", "\\", "\n", "\r", "#", ")", "\u201d"};
    std::string result;
    for (size_t left = below(6); left > 0; --left) result += kPieces[below(kPieces.size())];
    return {result};
  }

  Value tensor() {
    TensorSpec spec{DType(below(kDTypes.size())), {}, {}, below(3) ? "" : "gpu:2", below(2) == 0};
    const bool strided = below(3) == 0;
    for (size_t left = below(5); left > 0; --left) {
      spec.shape.push_back(below(1000));
      if (strided) spec.strides.push_back(below(1000));
    }
    call.tensors.push_back(spec);
    return {TensorRef{call.tensors.size() - 1}};
  }

  Value sequence(int depth) {
    Sequence result{Sequence::Kind(below(3)), {}};
    for (size_t left = result.kind == Sequence::slice ? 3 : below(4); left > 0; --left) {
      result.items.push_back(value(depth - 1));
    }
    return {result};
  }

  Value value(int depth) {
    const size_t kind = below(depth > 0 ? 14 : 11);
    if (kind == 0) return {None{}};
    if (kind == 1) return {Ellipsis{}};
    if (kind == 2) return {below(2) == 0};
    if (kind == 3) return {int64_t(random_())};
    if (kind == 4) return {BigInteger{"-9" + std::to_string(random_() | uint64_t{1} << 63)}};
    if (kind == 5) return {real()};
    if (kind == 6) return {std::complex{real(), real()}};
    if (kind == 7) return {TypeName{TypeName::Kind(below(3)), "bool"}};
    if (kind == 8) return {Place{"cpu"}};
    if (kind == 9) return text();
    return kind == 10 ? tensor() : sequence(depth);
  }

  std::mt19937_64 random_;
};

bool same_value(const Value& a, const Value& b) {
  const auto equals_b = [&]<class T>(const T& mine) {
    const T* theirs = b.as<T>();
    if constexpr (std::is_same_v<T, Sequence>) {
      return theirs && mine.kind == theirs->kind &&
             std::equal(mine.items.begin(), mine.items.end(), theirs->items.begin(),
                        theirs->items.end(), same_value);
    } else {
      return theirs && mine == *theirs;
    }
  };
  return std::visit(equals_b, a.data);
}

TEST(Parser, ReadsBackWhatThePrinterWrites) {
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    const Case original = RandomCase(seed).call;
    const std::string line = print_case(original);
    const Case parsed = parse_case(line);
    ASSERT_TRUE(parsed.tensors == original.tensors) << line;
    ASSERT_EQ(parsed.arguments.size(), original.arguments.size()) << line;
    for (size_t i = 0; i < parsed.arguments.size(); ++i) {
      ASSERT_EQ(parsed.arguments[i].keyword, original.arguments[i].keyword) << line;
      ASSERT_TRUE(same_value(parsed.arguments[i].value, original.arguments[i].value)) << line;
    }
  }
}

}  // namespace
}  // namespace opdiff
