// The library call Matmul, on the stand-in for cuBLASLt.
#include <cmath>
#include <cstdint>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ral/cuda/cuda_api.h"
#include "tests/cuda_standin/small_floats.h"
#include "tests/ral/standin_fixture.h"

namespace pliant::ral {
namespace {

using enum absl::StatusCode;
using Floats = std::vector<float>;
using MatmulTest = StandinTest;
using Rounding = Matmul::Rounding;
using enum Rounding;

struct Form {
  bool column_major = false;
  bool shared = false;  // By the whole batch
  int64_t padding = 0;  // After each line
};

struct Case {
  int64_t batch = 1, m = 5, n = 19, k = 7;
  Form lhs, rhs;
  bool bias = false;
  int64_t offset = 0;  // Elements before the start of each array
  Rounding rounding = kNone;
  bool narrow_operands = false, narrow_result = false;
};

// Small integers, whose products are exact in every format.
struct Array {
  Array(const Case& test, int64_t rows, int64_t columns, const Form& form)
      : column_major(form.column_major),
        leading((column_major ? rows : columns) + form.padding),
        stride(form.shared ? 0 : leading * (column_major ? columns : rows)),
        offset(test.offset),
        values(offset + (test.batch - 1) * stride + leading * (column_major ? columns : rows)) {
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = (i * 7 + rows) % 11 - 5;
  }

  float& At(int64_t matrix, int64_t row, int64_t column) {
    return values[offset + matrix * stride +
                  (column_major ? column * leading + row : row * leading + column)];
  }

  bool column_major;
  int64_t leading, stride, offset;
  Floats values;
};

class Product {
 public:
  explicit Product(const Case& test)
      : lhs(test, test.m, test.k, test.lhs),
        rhs(test, test.k, test.n, test.rhs),
        test_(test),
        bias_(test, 1, test.n, {.shared = true}),
        result_(test, test.m, test.n, {}) {}

  Matmul Call() const {
    const int64_t at = test_.offset * (test_.narrow_operands ? 2 : 4);
    const int64_t result_at = test_.offset * (test_.narrow_result ? 2 : 4);
    return {.lhs = {{0, at}, lhs.leading, lhs.stride, lhs.column_major},
            .rhs = {{1, at}, rhs.leading, rhs.stride, rhs.column_major},
            .bias = test_.bias ? std::optional(Matmul::Place{2, result_at}) : std::nullopt,
            .result = {3, result_at},
            .batch = test_.batch,
            .m = test_.m,
            .n = test_.n,
            .k = test_.k,
            .rounding = test_.rounding,
            .narrow_operands = test_.narrow_operands,
            .narrow_result = test_.narrow_result};
  }

  absl::StatusOr<Floats> Compute(Session& session, const Matmul& call) const {
    const bool is_f16 = test_.rounding == kF16;
    const auto upload = [&](const Array& array, bool narrow) {
      std::vector<uint16_t> halves;
      for (float x : array.values) halves.push_back((is_f16 ? standin::ToF16 : standin::ToBf16)(x));
      return narrow ? session.Upload(halves) : session.Upload(array.values);
    };
    const std::vector<void*> buffers = {
        upload(lhs, test_.narrow_operands), upload(rhs, test_.narrow_operands),
        upload(bias_, test_.narrow_result), upload(result_, test_.narrow_result)};
    absl::Status status = session.stream().CallLibrary(call, {buffers, {}, 1});
    if (!status.ok()) return status;
    if (!test_.narrow_result) return session.Download<float>(buffers[3], result_.values.size());
    Floats result;
    for (uint16_t x : session.Download<uint16_t>(buffers[3], result_.values.size()))
      result.push_back((is_f16 ? standin::FromF16 : standin::FromBf16)(x));
    return result;
  }
  absl::StatusOr<Floats> Compute(Session& session) const { return Compute(session, Call()); }

  Floats Expected() {
    Array result = result_;
    for (int64_t b = 0; b < test_.batch; ++b) {
      for (int64_t i = 0; i < test_.m; ++i) {
        for (int64_t j = 0; j < test_.n; ++j) {
          float& sum = result.At(b, i, j) = test_.bias ? bias_.At(0, 0, j) : 0;
          for (int64_t k = 0; k < test_.k; ++k) sum += lhs.At(b, i, k) * rhs.At(b, k, j);
        }
      }
    }
    return result.values;
  }

  Array lhs, rhs;

 private:
  Case test_;
  Array bias_, result_;
};

// Checks the result, and returns the number of the library's calls.
int64_t Multiply(Session& session, const Case& test) {
  Product product(test);
  const int64_t before = Count("matmuls");
  const absl::StatusOr<Floats> result = product.Compute(session);
  EXPECT_EQ(result.status(), absl::OkStatus()) << standin::cudaStandinReason();
  EXPECT_EQ(result.value_or(Floats()), product.Expected());
  return Count("matmuls") - before;
}

TEST_F(MatmulTest, TakesEveryLayoutInOneCall) {
  for (int bits = 0; bits < 1 << 8; ++bits) {
    SCOPED_TRACE(bits);
    const auto bit = [&](int i) { return (bits >> i & 1) != 0; };
    EXPECT_EQ(Multiply(*session_, {.batch = bit(0) ? 3 : 1,
                                   .lhs = {bit(1), bit(2), bit(3) ? 2 : 0},
                                   .rhs = {bit(4), bit(5), bit(6) ? 3 : 0},
                                   .bias = bit(7)}),
              1);
  }
}

TEST_F(MatmulTest, TakesMatricesOf16Bits) {
  for (int bits = 0; bits < 1 << 6; ++bits) {
    SCOPED_TRACE(bits);
    const auto bit = [&](int i) { return (bits >> i & 1) != 0; };
    const ScopedSetting lacking(
        "blas_lacks", (bit(0) ? standin::kBiasEpilogue : 0) | (bit(1) ? standin::kBatches : 0));
    Session session(*device_, *module_);
    EXPECT_EQ(Multiply(session, {.batch = 3,
                                 .rhs = {.column_major = bit(2)},
                                 .bias = true,
                                 .offset = bit(3) ? 1 : 0,
                                 .rounding = bit(4) ? kF16 : kBf16,
                                 .narrow_operands = true,
                                 .narrow_result = bit(5)}),
              bit(1) ? 3 : 1);
  }
}

TEST_F(MatmulTest, PartialSumsAreNeverNarrow) {
  Product product(
      {.m = 1, .n = 1, .k = 4, .rounding = kF16, .narrow_operands = true, .narrow_result = true});
  product.lhs.values = {60'000, 60'000, -60'000, -59'968};
  product.rhs.values = {1, 1, 1, 1};
  EXPECT_EQ(product.Compute(*session_).value(), Floats{32});
}

TEST_F(MatmulTest, ReusesAnAlgorithmOnlyAtItsAlignment) {
  for (const int64_t offset : {0, 64, 4, 1, 0}) {
    EXPECT_EQ(
        Multiply(*session_, {.batch = 2, .m = 8, .n = 8, .k = 8, .bias = true, .offset = offset}),
        1);
  }
}

TEST_F(MatmulTest, DividesAHugeBatch) {
  EXPECT_EQ(Multiply(*session_, {.batch = 65537, .m = 1, .n = 3, .k = 2, .bias = true}), 3);
}

TEST_F(MatmulTest, RoundsOperandsOnlyOnRequest) {
  constexpr float kPrecise = 1 + 0x1p-9F + 0x1p-20F;
  constexpr struct {
    Rounding rounding;
    int compute_type;
    float result;
  } kCases[] = {{kTf32, cuda::kComputeFastTf32, 1 + 0x1p-9F},
                {kF16, cuda::kComputeFastF16, 1 + 0x1p-9F},
                {kBf16, cuda::kComputeFastBf16, 1},
                {kNone, cuda::kCompute32, kPrecise}};
  for (const auto& [rounding, compute_type, result] : kCases) {
    Product product({.m = 1, .n = 1, .k = 1, .rounding = rounding});
    product.lhs.values = {kPrecise};
    product.rhs.values = {1};
    EXPECT_EQ(product.Compute(*session_).value(), Floats{result});
    EXPECT_EQ(Count("compute_type"), compute_type);
  }
}

TEST_F(MatmulTest, DoesWithoutWhatTheLibraryLacksOrRefuses) {
  for (const char* setting : {"blas_lacks", "blas_refuses"}) {
    for (int lacks = 0; lacks < standin::kAnyProduct; ++lacks) {
      SCOPED_TRACE(::testing::Message() << setting << " " << lacks);
      const ScopedSetting lacking(setting, lacks);
      Session session(*device_, *module_);
      for (int round = 0; round < 2; ++round) {
        EXPECT_EQ(Multiply(session, {.batch = 3, .bias = true, .rounding = kF16}),
                  lacks & standin::kBatches ? 3 : 1);
        EXPECT_EQ(Count("compute_type"),
                  lacks & standin::kRoundedOperands ? cuda::kCompute32 : cuda::kComputeFastF16);
      }
    }
  }
}

TEST_F(MatmulTest, SaysThatThereIsNoAlgorithmAndRecovers) {
  {
    const ScopedSetting lacking("blas_lacks", standin::kAnyProduct);
    EXPECT_THAT(Product({}).Compute(*session_).status(),
                FailsWith(kUnimplemented, "no algorithm for a product of 5 x 7 by 7 x 19"));
  }
  EXPECT_EQ(Multiply(*session_, {}), 1);
}

TEST_F(MatmulTest, IsNotOfferedIfTheLibraryCannotStart) {
  const ScopedSetting broken("blas_error", cuda::kBlasNotInitialized);
  EXPECT_FALSE(device_->properties().has_matmul);
  EXPECT_THAT(Product({}).Compute(*session_).status(),
              FailsWith(kFailedPrecondition, "cuBLASLt is not available"));
  session_->ExpectUsable();
}

TEST_F(MatmulTest, RecoversFromHavingNoMemoryForItsWorkspace) {
  {
    const ScopedSetting small("memory_bytes", 1 << 20);
    EXPECT_THAT(Product({}).Compute(*session_).status(),
                FailsWith(kResourceExhausted, "device memory"));
  }
  EXPECT_EQ(Multiply(*session_, {}), 1);
}

TEST_F(MatmulTest, RefusesBadArguments) {
  const Product product({});
  void (*const changes[])(Matmul&) = {
      [](Matmul& call) { call.lhs.place.buffer = 4; },
      [](Matmul& call) { call.lhs.place.buffer = -1; },
      [](Matmul& call) { call.lhs.place.offset = 2; },
      [](Matmul& call) { call.lhs.leading = 6; },
      [](Matmul& call) { call.rhs.leading = 18; },
      [](Matmul& call) { call.rhs.batch_stride = -1; },
      [](Matmul& call) { call.bias = {4, 0}; },
      [](Matmul& call) { call.batch = 0; },
      [](Matmul& call) { call.m = int64_t{1} << 31; },
      [](Matmul& call) { call.rounding = Rounding{4}; },
      [](Matmul& call) { call.narrow_operands = true; },
      [](Matmul& call) { call.narrow_result = true; },
  };
  for (const auto& change : changes) {
    Matmul call = product.Call();
    change(call);
    EXPECT_THAT(product.Compute(*session_, call).status(),
                FailsWith(kInvalidArgument, "bad arguments"))
        << &change - changes;
  }
  EXPECT_EQ(Multiply(*session_, {}), 1);
}

TEST_F(MatmulTest, StreamsShareTheLibrary) {
  EXPECT_EQ(Multiply(*session_, {}), 1);
  const auto run = [&](int64_t n) {
    Session session(*device_, *module_);
    for (int64_t m = 1; m < 20; ++m) Multiply(session, {.m = m, .n = n, .bias = true});
  };
  const std::jthread threads[] = {std::jthread(run, 3), std::jthread(run, 3),
                                  std::jthread(run, 40)};
}

}  // namespace
}  // namespace pliant::ral
