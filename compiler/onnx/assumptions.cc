#include "compiler/onnx/assumptions.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "compiler/limits.h"

namespace pliant::onnx {
namespace {

constexpr int64_t kLikelyRanks[] = {2, 4, 3, 1, 5};

// Reads such as "rank0=3".
bool ReadEntry(absl::string_view item, absl::string_view prefix,
               std::map<int64_t, int64_t>& entries) {
  if (!absl::ConsumePrefix(&item, prefix)) return false;
  const std::pair<absl::string_view, absl::string_view> sides =
      absl::StrSplit(item, absl::MaxSplits('=', 1));
  int64_t key = 0;
  return absl::SimpleAtoi(sides.first, &key) && key >= 0 && key <= INT32_MAX &&
         absl::SimpleAtoi(sides.second, &entries[key]);
}

}  // namespace

absl::StatusOr<Assumptions> Assumptions::Parse(absl::string_view text) {
  Assumptions read;
  for (const absl::string_view item : absl::StrSplit(text, ',', absl::SkipEmpty())) {
    if (item == "unrelated-dims") {
      read.unrelated_dims = true;
    } else if (item == "rare-shapes") {
      read.rare_shapes = true;
    } else if (item == "varying-ranks") {
      read.varying_ranks = true;
    } else if (!ReadEntry(item, "rank", read.ranks) && !ReadEntry(item, "q", read.answers)) {
      return absl::InvalidArgumentError(
          absl::StrCat("--assume has '", item,
                       "', which is none of unrelated-dims, rare-shapes, varying-ranks, "
                       "rankINPUT=N and qNUMBER=N"));
    }
  }
  for (const auto& [input, rank] : read.ranks) {
    if (rank >= 0 && rank <= kMaxRank) continue;
    return absl::InvalidArgumentError(absl::StrCat("input ", input, " cannot have rank ", rank,
                                                   "; Pliant allows 0 to ", kMaxRank));
  }
  return read;
}

std::string Assumptions::ToString() const {
  std::vector<std::string> items;
  if (unrelated_dims) items.emplace_back("unrelated-dims");
  if (rare_shapes) items.emplace_back("rare-shapes");
  if (varying_ranks) items.emplace_back("varying-ranks");
  for (const auto& [input, rank] : ranks) items.push_back(absl::StrCat("rank", input, "=", rank));
  for (const auto& [number, answer] : answers)
    items.push_back(absl::StrCat("q", number, "=", answer));
  return absl::StrJoin(items, ",");
}

int64_t Questions::Ask(std::vector<int64_t> guesses) {
  const auto found = given_.answers.find(count());
  guesses_.push_back(std::move(guesses));
  return found != given_.answers.end() ? found->second : guesses_.back().front();
}

int64_t Questions::AskRank(int64_t input) {
  if (const auto found = given_.ranks.find(input); found != given_.ranks.end())
    return found->second;
  inputs_of_guessed_rank_.push_back(input);
  return kLikelyRanks[0];
}

std::string Questions::RemedyFrom(int64_t first) const {
  Assumptions earlier = given_;
  earlier.answers.erase(earlier.answers.lower_bound(first), earlier.answers.end());
  std::string text = earlier.ToString();
  for (int64_t number = first; number < count(); ++number) {
    absl::StrAppend(&text, text.empty() ? "q" : ",q", number, "={", number - first, "}");
  }
  return text;
}

std::string Questions::RemedyForRareShapes() const {
  Assumptions general = WithoutAnswers();
  general.rare_shapes = true;
  return general.ToString();
}

std::string Questions::RemedyForVaryingRanks() const {
  Assumptions general = WithoutAnswers();
  general.varying_ranks = true;
  return general.ToString();
}

Assumptions Questions::WithoutAnswers() const {
  return {given_.unrelated_dims, given_.rare_shapes, given_.varying_ranks, given_.ranks};
}

int64_t Questions::FirstGuess() const {
  return given_.answers.empty() ? 0 : given_.answers.rbegin()->first + 1;
}

bool Questions::HasGuessed() const {
  return count() > FirstGuess() || !inputs_of_guessed_rank_.empty();
}

std::vector<Assumptions> Questions::Alternatives() const {
  constexpr int64_t kMostReconsidered = 6;
  std::vector<Assumptions> others;
  for (int64_t number = count() - 1; number >= std::max(FirstGuess(), count() - kMostReconsidered);
       --number) {
    for (size_t i = 1; i < guesses_[number].size(); ++i) {
      others.emplace_back(given_).answers[number] = guesses_[number][i];
    }
  }
  for (const int64_t input : inputs_of_guessed_rank_) {
    for (size_t i = 1; i < std::size(kLikelyRanks); ++i)
      others.emplace_back(WithoutAnswers()).ranks[input] = kLikelyRanks[i];
  }
  if (shares_dim_names_) others.emplace_back(WithoutAnswers()).unrelated_dims = true;
  if (expects_usual_shapes_) others.emplace_back(WithoutAnswers()).rare_shapes = true;
  return others;
}

}  // namespace pliant::onnx
