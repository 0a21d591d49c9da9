#include "tests/compiler/property/shrink.h"

#include <utility>

#include "tests/compiler/property/generator.h"

namespace pliant::property {
namespace {

template <typename T>
std::vector<T> Only(const std::vector<T>& items, int position) {
  return position < 0 ? std::vector<T>() : std::vector<T>{items[position]};
}

size_t SizeOf(const Graph& graph) {
  return ToModel(graph).graph().node_size() + graph.outputs.size();
}

// The boldest come first.
std::vector<Graph> SmallerGraphs(const Graph& graph) {
  std::vector<Graph> graphs;
  for (const Value& step : graph.steps) graphs.emplace_back(graph).outputs = {step};
  for (size_t i = 0; i < graph.outputs.size() && graph.outputs.size() > 1; ++i) {
    std::vector<Value>& outputs = graphs.emplace_back(graph).outputs;
    outputs.erase(outputs.begin() + i);
  }
  for (const Value& step : llvm::reverse(graph.steps)) {
    graphs.emplace_back(graph).inputs.push_back(step);
  }
  std::erase_if(graphs, [&](const Graph& other) { return SizeOf(other) >= SizeOf(graph); });
  return graphs;
}

std::vector<Trial> SmallerTrials(const Trial& trial) {
  std::vector<Trial> trials;
  for (Graph& graph : SmallerGraphs(trial.graph))
    trials.emplace_back(trial).graph = std::move(graph);
  if (trial.shapes.empty()) return trials;
  const Sizes& sizes = trial.shapes.front();
  for (auto [id, symbol] : llvm::enumerate(trial.graph.symbols)) {
    if (symbol.kind != Symbol::kFree) continue;
    for (int64_t size : std::set<int64_t>{1, 2, sizes[id] / 2}) {
      if (size <= 0 || size >= sizes[id]) continue;
      trials.emplace_back(trial).shapes = {Resized(trial.graph, sizes, id, size)};
    }
  }
  return trials;
}

bool ReplaceIfFails(Failure& failure, const Trial& trial) {
  Verdict verdict = Child(trial).Wait();
  if (verdict.failure.empty()) return false;
  failure = {trial, std::move(verdict)};
  return true;
}

}  // namespace

Failure Shrink(Failure failure) {
  Trial narrow = failure.trial;
  narrow.builds = Only(narrow.builds, failure.verdict.progress.build);
  narrow.shapes = Only(narrow.shapes, failure.verdict.progress.shape);
  if (!ReplaceIfFails(failure, narrow)) return failure;
  const auto replaces = [&](const Trial& trial) { return ReplaceIfFails(failure, trial); };
  while (llvm::any_of(SmallerTrials(failure.trial), replaces)) {
  }
  return failure;
}

}  // namespace pliant::property
