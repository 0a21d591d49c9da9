// Checks the ids in an untrusted program against the part of its plan that is loaded so far.
#ifndef PLIANT_RUNTIME_PLAN_PLAN_CHECKER_H_
#define PLIANT_RUNTIME_PLAN_PLAN_CHECKER_H_

#include <algorithm>
#include <initializer_list>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "proto/model.pb.h"
#include "runtime/plan/plan.h"

namespace pliant::runtime {

// Loading goes on after a flaw, and only the first is reported. A method that returns an id returns
// it even if it is bad, so code that looks something up must first see that the id is valid.
class PlanChecker {
 public:
  using Ids = google::protobuf::RepeatedField<uint32_t>;

  PlanChecker(const proto::Program& program, const Plan& plan) : program_(program), plan_(plan) {}

  const proto::Program& program() const { return program_; }
  const Plan& plan() const { return plan_; }
  const std::string& flaw() const { return flaw_; }

  // Whether code 0 is for a device with its own memory, and whether any code for the host follows.
  bool ForDevice() const { return program_.has_device_symbols(); }
  bool HasHostCode() const { return ForDevice() && program_.code_size() > 1; }

  bool Require(bool holds, absl::string_view flaw) {
    if (!holds && flaw_.empty()) flaw_ = std::string(flaw);
    return holds;
  }

  bool InRange(uint32_t index, size_t count, absl::string_view what) {
    return index < count ||
           Require(false, absl::StrCat("it uses ", what, " ", index, " where there are ", count));
  }

  bool HasOp(ExprId id, ExprOp op) const {
    return id < plan_.exprs.size() && plan_.exprs[id].op == op;
  }

  ExprId Expr(uint32_t id) {
    InRange(id, plan_.exprs.size(), "expression");
    return id;
  }

  std::vector<ExprId> Exprs(const Ids& ids) {
    for (const uint32_t id : ids) Expr(id);
    return {ids.begin(), ids.end()};
  }

  ExprId Symbol(uint32_t id) {
    Require(HasOp(Expr(id), ExprOp::kSymbol), "an expression is used as a symbol, and is not one");
    Require(!device_symbols_.contains(id),
            "a symbol of the device's is also set by something else");
    return id;
  }

  ExprId DeviceSymbol(uint32_t id) {
    device_symbols_.insert(Symbol(id));
    return id;
  }

  std::vector<ExprId> Symbols(const Ids& ids) {
    for (const uint32_t id : ids) Symbol(id);
    return {ids.begin(), ids.end()};
  }

  BufferId BufferOf(std::initializer_list<BufferKind> kinds, uint32_t id, absl::string_view use) {
    if (InRange(id, plan_.buffers.size(), "buffer") &&
        std::ranges::count(kinds, plan_.buffers[id].kind) == 0) {
      Require(false, absl::StrCat("buffer ", id, " is of a kind that cannot be ", use));
    }
    return id;
  }

 private:
  const proto::Program& program_;
  const Plan& plan_;
  std::set<ExprId> device_symbols_;
  std::string flaw_;
};

}  // namespace pliant::runtime

#endif  // PLIANT_RUNTIME_PLAN_PLAN_CHECKER_H_
