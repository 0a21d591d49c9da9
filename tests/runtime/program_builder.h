// Builds plans by hand, over the test kernels. Every tensor is int64.
#ifndef PLIANT_TESTS_RUNTIME_PROGRAM_BUILDER_H_
#define PLIANT_TESTS_RUNTIME_PROGRAM_BUILDER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "proto/file.h"
#include "runtime/model.h"
#include "tests/ral/test_kernels.h"

namespace pliant {

using Ints = std::vector<int64_t>;
using Ids = std::vector<uint32_t>;

class ProgramBuilder {
 public:
  using Steps = google::protobuf::RepeatedPtrField<proto::Step>;

  // Expressions 0 and 1 are those constants. The first step evaluates the whole table.
  ProgramBuilder();
  ProgramBuilder(const ProgramBuilder&) = delete;

  proto::Program& program() { return artifact_.program; }

  uint32_t Constant(int64_t value);
  uint32_t Symbol(const std::string& name);
  uint32_t Expr(proto::Expr::Op op, const Ids& operands);
  uint32_t Plus(uint32_t a, int64_t b) { return Expr(proto::Expr::ADD, {a, Constant(b)}); }
  uint32_t Times(uint32_t a, int64_t b) { return Expr(proto::Expr::MUL, {a, Constant(b)}); }
  uint32_t AtMost(uint32_t a, int64_t b);

  // These return buffers.
  uint32_t Input(const std::string& name, const Ids& dims);
  uint32_t Weight(const Ints& values);
  uint32_t Arena(uint32_t elements);
  uint32_t Pool() { return Buffer(proto::Buffer::POOL); }
  uint32_t Host() { return Buffer(proto::Buffer::HOST); }
  uint32_t Output(uint32_t elements);  // Also adds the step that allocates it.

  // Where steps go from now on. Null is the top level.
  void AddStepsTo(Steps* steps) { steps_ = steps == nullptr ? program().mutable_steps() : steps; }
  proto::Step& Step() { return *steps_->Add(); }
  proto::Evaluate& Evaluate();  // Of the whole table
  void Allocate(uint32_t buffer, uint32_t elements);
  void Copy(uint32_t from, uint32_t to, uint32_t elements);
  void Bind(uint32_t buffer, uint32_t symbol);
  void Assign(const Ids& symbols, const Ids& values);
  proto::Kernel& Kernel(const Ids& inputs, uint32_t output);
  // Adds a version of one costly launch.
  static proto::Version& Version(proto::Kernel& kernel, TestKernel function, const Ids& scalars,
                                 uint32_t work);
  // Adds a version of one library call with one item.
  static proto::Launch& LibraryLaunch(proto::Kernel& kernel) {
    return *Version(kernel, kAffine, {}, 1).mutable_launches(0);
  }
  // to = from * scale + shift
  proto::Kernel& Affine(uint32_t from, uint32_t to, uint32_t elements, int64_t scale,
                        int64_t shift);
  // Adds a check to the first step, or to `step`.
  proto::Check& Check(uint32_t condition, const std::string& message, const Ids& values,
                      proto::Evaluate* step = nullptr);

  // Makes the program one for a GPU with the same code, and with CPU code after it. Then each
  // kernel needs one of the other two.
  void ForGpu();
  static proto::Kernel& OnGpu(proto::Kernel& kernel);
  static proto::Kernel& OnHost(proto::Kernel& kernel);

  std::string Serialize();
  proto::VerifiedFile File() { return proto::VerifiedFile::FromBytes(Serialize()).value(); }
  std::unique_ptr<Model> Load(const LoadOptions& options = {});
  // Empty if it loads.
  std::string LoadError();

 private:
  uint32_t Buffer(proto::Buffer::Kind kind);

  proto::Artifact artifact_;
  Steps* steps_ = nullptr;
  std::vector<proto::Evaluate*> evaluations_;
};

// Runs a model whose inputs and outputs are vectors. Gives the outputs, as in "1 2 | 3", or the
// error's message.
std::string Call(const Model& model, const std::vector<Ints>& inputs,
                 const RunOptions& options = {});

}  // namespace pliant

#endif  // PLIANT_TESTS_RUNTIME_PROGRAM_BUILDER_H_
