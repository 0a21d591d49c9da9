// Finds the runs of i8 weights whose products can be summed in 16 bits.
#include <algorithm>
#include <string>
#include <vector>

#include "compiler/transforms/weights/packing.h"
#include "ir/panels.h"

namespace pliant::transforms {
namespace {

using ir::kPanelWidth;

constexpr int64_t kRowsInGroup = 4;
// In groups. Longer runs would gain little, and their loops are unrolled.
constexpr int64_t kLongestRun = 8;
// For each column: the positive and the negative weights, of each of its two sums.
constexpr int64_t kTotalsInPanel = 4 * kPanelWidth;

// The totals of the magnitudes before each of the last few groups. They wrap, but no difference
// within a run's length does.
class Totals {
 public:
  explicit Totals(int64_t panels) : line_(panels * kTotalsInPanel), totals_(kKept * line_) {}

  // `rows` has the four rows of `group`, each padded to whole panels.
  void Add(int64_t group, const float* rows) {
    const uint16_t* before = Before(group, 0);
    uint16_t* after = Before(group + 1, 0);
    const int64_t width = line_ / 4;
    for (int64_t j = 0; j < width; ++j) {
      for (int64_t sum = 0; sum < 2; ++sum) {
        const int first = static_cast<int>(rows[2 * sum * width + j]);
        const int second = static_cast<int>(rows[(2 * sum + 1) * width + j]);
        const int64_t at = 4 * j + 2 * sum;
        after[at] = before[at] + std::max(first, 0) + std::max(second, 0);
        after[at + 1] = before[at + 1] - std::min(first, 0) - std::min(second, 0);
      }
    }
  }

  bool IsRun(int64_t panel, int64_t begin, int64_t end) {
    if (end - begin > kLongestRun) return false;
    const uint16_t* from = Before(begin, panel);
    const uint16_t* to = Before(end, panel);
    uint16_t greatest = 0;
    for (int64_t i = 0; i < kTotalsInPanel; ++i) {
      greatest = std::max(greatest, static_cast<uint16_t>(to[i] - from[i]));
    }
    return greatest <= ir::kWeightOfRun;
  }

 private:
  static constexpr int64_t kKept = kLongestRun + 1;

  uint16_t* Before(int64_t group, int64_t panel) {
    return totals_.data() + group % kKept * line_ + panel * kTotalsInPanel;
  }

  const int64_t line_;
  std::vector<uint16_t> totals_;
};

// Any part of a run is a run, so each panel's longest one slides along K.
std::string RunLengths(const StoredMatrix& matrix, int64_t panels, int64_t groups) {
  std::string lengths(panels * groups, '\0');
  Totals totals(panels);
  std::vector<int64_t> begins(panels);
  std::vector<float> rows(kRowsInGroup * panels * kPanelWidth);
  for (int64_t group = 0; group < groups; ++group) {
    std::ranges::fill(rows, 0);
    for (int64_t i = 0; i < kRowsInGroup && group * kRowsInGroup + i < matrix.rows(); ++i) {
      matrix.ReadRows(group * kRowsInGroup + i, 1, rows.data() + i * panels * kPanelWidth);
    }
    totals.Add(group, rows.data());
    for (int64_t panel = 0; panel < panels; ++panel) {
      int64_t& begin = begins[panel];
      while (!totals.IsRun(panel, begin, group + 1)) ++begin;
      for (int64_t start = begin; start <= group; ++start) ++lengths[panel * groups + start];
    }
  }
  return lengths;
}

// The multiplications that a kernel needs for each group, if it tries `usual` groups at a time.
// Widening a run's sums takes one more. A shorter run also costs branches, and a group that is no
// run at all is multiplied in two parts.
double Cost(const std::string& lengths, int64_t usual) {
  constexpr int64_t kCostOfBranches = 1;
  int64_t cost = 0;
  for (int64_t group = 0; group < std::ssize(lengths);) {
    const int64_t run = std::min<int64_t>(lengths[group], usual - group % usual);
    cost += (run == 0 ? 4 : run + 1) + (run == usual ? 0 : kCostOfBranches);
    group += std::max<int64_t>(run, 1);
  }
  return static_cast<double>(cost) / lengths.size();
}

}  // namespace

std::optional<Runs> FindRuns(const StoredMatrix& matrix, bool small_lhs) {
  // Widening both operands to 16 bits needs no proof.
  constexpr double kCostOfWidening = 2.4;
  // As measured in ResNet-50, with the search for the activations' runs.
  constexpr double kCostWithSmallLhs = 1.5;
  double least_cost = small_lhs ? kCostWithSmallLhs : kCostOfWidening;
  Runs runs = {.panels = llvm::divideCeilSigned(matrix.columns(), kPanelWidth),
               .groups = ir::GroupCount(ir::DType::kI8, matrix.rows())};
  runs.lengths = RunLengths(matrix, runs.panels, runs.groups);
  for (int64_t run = 1; run <= kLongestRun; run *= 2) {
    const double cost = Cost(runs.lengths, run);
    if (cost >= least_cost) continue;
    least_cost = cost;
    runs.usual_rows = run * kRowsInGroup;
  }
  runs.needs_small_lhs = small_lhs && runs.usual_rows == 0;
  if (runs.needs_small_lhs) runs.usual_rows = kLongestRun * kRowsInGroup;
  return runs.usual_rows > 0 ? std::optional(std::move(runs)) : std::nullopt;
}

}  // namespace pliant::transforms
