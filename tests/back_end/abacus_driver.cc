// The runtime's half of the abacus: a device behind the RAL.
//
// Its memory holds every bit inverted, so that a result is wrong if anything reads or writes that
// memory without a copy.
#include <bit>
#include <cstring>
#include <new>
#include <sstream>
#include <vector>

#include "absl/strings/str_split.h"
#include "ral/driver.h"
#include "tests/back_end/abacus.h"

namespace abacus {
namespace {

namespace ral = pliant::ral;

void CopyInverted(void* to, const void* from, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i) {
    static_cast<std::byte*>(to)[i] = ~static_cast<const std::byte*>(from)[i];
  }
}

void RunLine(const std::string& line, absl::Span<void* const> buffers, int64_t position) {
  std::istringstream words(line);
  std::vector<float> stack;
  const auto element = [&]() -> uint32_t& {
    size_t buffer = 0;
    words >> buffer;
    return static_cast<uint32_t*>(buffers[buffer])[position];
  };
  for (std::string word; words >> word;) {
    if (word == "load") {
      stack.push_back(std::bit_cast<float>(~element()));
    } else if (word == "const") {
      words >> stack.emplace_back();
    } else {
      const float top = stack.back();
      stack.pop_back();
      if (word == "store") element() = ~std::bit_cast<uint32_t>(top);
      if (word == "add") stack.back() += top;
      if (word == "sub") stack.back() -= top;
      if (word == "mul") stack.back() *= top;
    }
  }
}

class Buffer : public ral::Buffer {
 public:
  explicit Buffer(size_t bytes) : ral::Buffer(operator new(bytes, kAlignment), bytes) {}
  ~Buffer() override { operator delete(address(), kAlignment); }

 private:
  static constexpr std::align_val_t kAlignment{PLIANT_BUFFER_ALIGNMENT};
};

class Module : public ral::Module {
 public:
  explicit Module(absl::string_view text) : lines_(absl::StrSplit(text, '\n')) {}

  ral::Function function(size_t index) const override { return {&lines_[index]}; }

 private:
  mutable std::vector<std::string> lines_;
};

// Does all its work before it returns.
class Stream : public ral::Stream {
 public:
  absl::Status LaunchKernel(ral::Function function, const ral::Launch& launch) override {
    for (int64_t position = 0; position < launch.work * launch.scalars[0]; ++position) {
      RunLine(*static_cast<std::string*>(function.handle), launch.buffers, position);
    }
    return absl::OkStatus();
  }

  absl::Status Copy(ral::CopyKind kind, void* to, const void* from, size_t bytes) override {
    if (kind == ral::CopyKind::kDeviceToDevice) {
      std::memmove(to, from, bytes);
    } else {
      CopyInverted(to, from, bytes);
    }
    return absl::OkStatus();
  }

  absl::Status Fill(void* to, uint8_t value, size_t bytes) override {
    std::memset(to, ~value, bytes);
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<ral::Fault>> Synchronize() override { return std::nullopt; }

  absl::StatusOr<std::unique_ptr<ral::Event>> RecordEvent() override {
    return std::make_unique<ral::FinishedEvent>();
  }
};

class Device : public ral::Device {
 public:
  absl::StatusOr<std::unique_ptr<ral::Buffer>> Allocate(size_t bytes) override {
    return std::make_unique<Buffer>(bytes);
  }

  absl::StatusOr<std::unique_ptr<ral::Buffer>> Import(const void* data, size_t bytes) override {
    auto buffer = std::make_unique<Buffer>(bytes);
    CopyInverted(buffer->address(), data, bytes);
    return buffer;
  }

  absl::StatusOr<std::unique_ptr<ral::Module>> Load(const ral::Code& code) override {
    return std::make_unique<Module>(code.object);
  }

  absl::StatusOr<std::unique_ptr<ral::Stream>> CreateStream() override {
    return std::make_unique<Stream>();
  }
};

absl::StatusOr<std::unique_ptr<ral::Device>> Open(const ral::OpenOptions& /*options*/) {
  return std::make_unique<Device>();
}

}  // namespace

void RegisterDriver() { ral::RegisterDriver({.target = "abacus", .abi_version = 1, .open = Open}); }

}  // namespace abacus
