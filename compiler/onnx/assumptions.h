// What one version of a model takes for granted, where a valid call might differ.
//
// Ranks and axes must be known to compile. Where only a call can tell them, the importer asks a
// question, takes the likely answer, and has the call check it. Questions are numbered as they are
// asked, so a number means the same in all versions that agree on the answers before it. This
// header needs no MLIR.
#ifndef PLIANT_COMPILER_ONNX_ASSUMPTIONS_H_
#define PLIANT_COMPILER_ONNX_ASSUMPTIONS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace pliant::onnx {

// What differs from the likely case. As text, for `--assume`:
// "unrelated-dims,rare-shapes,varying-ranks,rank0=3,q2=1".
struct Assumptions {
  // Of two items for one thing, the later counts.
  static absl::StatusOr<Assumptions> Parse(absl::string_view text);
  std::string ToString() const;

  bool unrelated_dims = false;  // Input dims of one name may differ.
  // Serves the sizes, mostly of empty tensors, that would make every formula longer.
  bool rare_shapes = false;
  // Within a loop, each answer to a question gets a branch, so iterations may differ.
  bool varying_ranks = false;
  std::map<int64_t, int64_t> ranks;    // By the position of the input
  std::map<int64_t, int64_t> answers;  // By the number of the question
};

// The questions of one import.
class Questions {
 public:
  explicit Questions(Assumptions given) : given_(std::move(given)) {}

  const Assumptions& given() const { return given_; }
  // How many have been asked, and so the number of the next.
  int64_t count() const { return std::ssize(guesses_); }
  // For a part of the model that is imported again.
  void ForgetFrom(int64_t number) { guesses_.resize(number); }

  // The given answer, or else the first of `guesses`, which are the likeliest.
  int64_t Ask(std::vector<int64_t> guesses);
  // For an input that declares none.
  int64_t AskRank(int64_t input);
  // These say that the import has relied on the likely case.
  void NoteSharedDimName() { shares_dim_names_ = true; }
  void NoteUsualShape() { expects_usual_shapes_ = true; }

  // The `--assume` of the version in which the questions from `first` on have the answers {0}, {1},
  // ...
  std::string RemedyFrom(int64_t first) const;
  std::string RemedyForRareShapes() const;
  std::string RemedyForVaryingRanks() const;
  // What stays when the questions' numbers lose their meaning.
  Assumptions WithoutAnswers() const;

  // Whether an answer or a rank was not given.
  bool HasGuessed() const;
  // What else could have been assumed, with the most recent guess first.
  std::vector<Assumptions> Alternatives() const;

 private:
  int64_t FirstGuess() const;

  Assumptions given_;
  std::vector<std::vector<int64_t>> guesses_;
  std::vector<int64_t> inputs_of_guessed_rank_;
  bool shares_dim_names_ = false;
  bool expects_usual_shapes_ = false;
};

}  // namespace pliant::onnx

#endif  // PLIANT_COMPILER_ONNX_ASSUMPTIONS_H_
