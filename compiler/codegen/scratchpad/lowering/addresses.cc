#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/scratchpad/lowering/steps.h"
#include "ral/scratchpad/instructions.h"

namespace pliant::codegen::scratchpad {
namespace {

namespace flat = ral::scratchpad;
using mlir::Operation;

// Positions in the kernel's text.
struct Span {
  bool Meets(const Span& other) const { return first <= other.last && other.first <= last; }

  int64_t first = 0, last = INT64_MAX;
};

struct Placed {
  Space space;
  Span life;
  int64_t begin = 0, end = 0;
};

llvm::DenseMap<Operation*, Span> SpansOfOps(Function kernel) {
  llvm::DenseMap<Operation*, Span> spans;
  int64_t position = 0;
  kernel->walk([&](Operation* op, const mlir::WalkStage& stage) {
    if (stage.isBeforeAllRegions()) spans[op].first = ++position;
    spans[op].last = position;
  });
  return spans;
}

// The waits order only the uses of one buffer, so one that several queues use keeps its memory.
Span LifeOf(BufferOp buffer, const llvm::DenseMap<Operation*, Span>& spans) {
  const llvm::SmallVector<Operation*> users = WorkOn(buffer);
  if (llvm::any_of(users, [](Operation* work) { return QueueOf(work) != Queue::kVector; }))
    return {};
  Span life = {INT64_MAX, 0};
  for (Operation* user : users) {
    const Span& span = spans.at(buffer->getBlock()->findAncestorOpInBlock(*user));
    life = {std::min(life.first, span.first), std::max(life.last, span.last)};
  }
  return life;
}

}  // namespace

absl::Status AssignAddresses(Function kernel, const flat::Chip& chip) {
  const llvm::DenseMap<Operation*, Span> spans = SpansOfOps(kernel);
  std::vector<Placed> placed;  // By address
  absl::Status status;
  kernel.walk([&](BufferOp buffer) {
    const int64_t bytes = llvm::alignTo(buffer.getBytes(), flat::kBlockBytes) * buffer.getSlots();
    Placed own = {buffer.getSpace(), LifeOf(buffer, spans), 0, bytes};
    for (const Placed& other : placed) {
      if (other.space != own.space || !other.life.Meets(own.life) || other.end <= own.begin ||
          own.end <= other.begin)
        continue;
      own.begin = other.end;
      own.end = other.end + bytes;
    }
    placed.insert(std::ranges::upper_bound(placed, own.begin, {}, &Placed::begin), own);
    buffer.setAddress(own.begin);
    const int64_t capacities[] = {chip.unified, chip.a, chip.b, chip.c};
    const int64_t capacity =
        capacities[static_cast<int>(own.space) - static_cast<int>(Space::kUnified)];
    if (own.end <= capacity) return;
    status.Update(absl::ResourceExhaustedError(
        absl::StrCat("its tiles overfill ", flat::NameOf(static_cast<flat::Space>(own.space)),
                     ", which has ", capacity, " bytes")));
  });
  return status;
}

}  // namespace pliant::codegen::scratchpad
