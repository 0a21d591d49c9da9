#include "tests/compiler/property/generator.h"

#include "tests/compiler/property/rules.h"

namespace pliant::property {
namespace {

constexpr int64_t kHighestRank = 5;
constexpr int kAttempts = 20;
constexpr int kShapes = 14;

using Wanted = llvm::function_ref<bool(const Value&)>;
using Rules = std::vector<Rule>;  // Each as many times as its weight
const Rules& AllRules();
Value Grow(GraphBuilder& g, const Value& x, Wanted wanted, const Rules& rules = AllRules());

// Fills in the symbols that are not free. Those that are 1 by choice have a 1 in `sizes`.
Sizes Completed(const std::vector<Symbol>& symbols, Sizes sizes) {
  for (auto [symbol, size] : llvm::zip_equal(symbols, sizes)) {
    if (symbol.kind == Symbol::kFree || (symbol.kind == Symbol::kOrOne && size == 1)) continue;
    size = 0;
    for (const Dim& term : symbol.terms) size += Evaluate(term, sizes);
  }
  return sizes;
}

// Whether a comparison can be tight, and a trial has room for sizes above 1.
bool IsUseful(GraphBuilder& g, const Value& value) {
  const double most_error = value.dtype == DType::kF16 ? 3e-2 : 2e-3;
  const std::vector<Symbol>& symbols = g.graph().symbols;
  const Sizes small = Completed(symbols, Sizes(symbols.size(), 3));
  return value.error <= most_error && value.rank() <= kHighestRank &&
         Evaluate(Product(value.dims), small) <= kMostElements / 8;
}

Grown Branch(GraphBuilder& g, const Value& x) {
  if (g.in_subgraph()) return std::nullopt;
  Value condition = Filled(g, DType::kBool, {}, x);
  if (x.rank() > 0 && g.OneIn(2)) {
    const Value size = g.SizeOf(x.dims[g.Below(x.rank())], x);
    condition = g.Emit("Less", {size, g.Scalar(DType::kI64, g.Between(1, 8))}, BoolOf({}));
  }
  Values results;
  const auto branch = [&](const Values&) -> Values {
    const auto fits = [&](const Value& y) { return y.dtype == x.dtype && y.rank() == x.rank(); };
    return {results.emplace_back(g.OneIn(4) ? x : Grow(g, x, fits))};
  };
  const Attributes branches = {{"then_branch", g.Subgraph({}, branch)},
                               {"else_branch", g.Subgraph({}, branch)}};
  Dims dims = results[0].dims;
  for (auto [dim, other] : llvm::zip(dims, results[1].dims)) {
    if (dim != other) dim = g.NewSymbol(Symbol::kDerived, {dim, other});
  }
  return g.Emit("If", {condition}, Either(results[0], results[1], dims), branches);
}

// The carried value is wrapped at each turn, so it stays exact. It may also gain a slice.
Grown Loop(GraphBuilder& g, const Value& input) {
  constexpr int64_t kMostTrips = 3;
  if (g.in_subgraph() || !input.is_exact()) return std::nullopt;
  Value x = Wrap(g, AsNumber(g, input));
  Value trips = g.Scalar(DType::kI64, kMostTrips);
  if (x.rank() > 0) trips = g.Emit("Min", {trips, g.SizeOf(x.dims[g.Below(x.rank())], x)}, trips);
  const bool lengthens = x.rank() > 0 && g.OneIn(3);
  const int64_t axis = lengthens ? g.Below(x.rank()) : 0;
  const auto longer = [&] {
    Value y = x;
    if (lengthens) {
      y.dims[axis] = g.NewSymbol(Symbol::kDerived, {Product({x.dims[axis], {kMostTrips + 1}})});
    }
    return y;
  };
  const auto turn = [&](const Values& arguments) -> Values {
    const Value& carried = arguments[2];
    const Value changed = Grow(g, carried, [&](const Value& y) {
      return y.is_exact() && y.dtype == x.dtype && y.dims == carried.dims;
    });
    const Value iteration = Cast(g, arguments[0], x.dtype);
    Value next = Wrap(g, Arithmetic(g, "Add", changed, iteration));
    const Value stacked = lengthens ? x : next;
    if (lengthens) next = g.Emit("Concat", {next, x}, longer(), {{"axis", axis}});
    const Value goes_on = g.OneIn(3)
                              ? g.Emit("Less", {arguments[0], g.Scalar(DType::kI64, 1)}, BoolOf({}))
                              : arguments[1];
    return {goes_on, next, stacked};
  };
  const Attributes body = {{"body", g.Subgraph({trips, BoolOf({}), longer()}, turn)}};
  Value stack = x;
  stack.dims.insert(stack.dims.begin(), g.NewSymbol(Symbol::kDerived, {{kMostTrips}}));
  const Values results =
      g.EmitMany("Loop", {trips, g.Scalar(DType::kBool, 1), x}, {longer(), stack}, body);
  if (g.OneIn(2)) g.Offer(results.back());
  return results.front();
}

Rules ByWeight(std::initializer_list<llvm::ArrayRef<Rule>> families) {
  Rules rules;
  for (const llvm::ArrayRef<Rule> family : families) {
    for (const Rule& rule : family) rules.insert(rules.end(), rule.weight, rule);
  }
  return rules;
}

const Rules& AllRules() {
  static constexpr Rule kControlFlow[] = {{2, Branch}, {2, Loop}};
  static const auto* const kAll =
      new Rules(ByWeight({ElementwiseRules(), MovementRules(), ReductionRules(), MatmulRules(),
                          NarrowMatmulRules(), WindowRules(), EdgeRules(), kControlFlow}));
  return *kAll;
}

// The result of some rule, or `x` if no attempt gives one that is `wanted`.
Value Grow(GraphBuilder& g, const Value& x, Wanted wanted, const Rules& rules) {
  Values& steps = g.graph().steps;
  const size_t old_steps = steps.size();
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const Rule& rule = rules[g.Below(rules.size())];
    if (x.rank() < rule.least_rank) continue;
    const Grown y = rule.apply(g, x);
    const auto is_useful = [&](const Value& value) { return IsUseful(g, value); };
    if (y && wanted(*y) && is_useful(*y) &&
        llvm::all_of(llvm::drop_begin(steps, old_steps), is_useful)) {
      return *y;
    }
    steps.resize(old_steps);
  }
  return x;
}

Value FirstInput(GraphBuilder& g) {
  const bool tokens = g.OneIn(3);
  Dims dims(tokens ? g.Between(1, 2)
                   : g.Choose({0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3, 4, 4}));
  for (auto [axis, dim] : llvm::enumerate(dims)) {
    if (!tokens && g.OneIn(3)) {
      dim = {g.Choose<int64_t>({1, 1, 2, 3, 4, 6, 8, 16, 17})};
    } else {
      dim = axis > 0 && g.OneIn(8) ? dims[g.Below(axis)] : g.NewSymbol(Symbol::kFree);
    }
  }
  if (tokens) dims.push_back(RandomWidth(g));
  return *g.NewInput(tokens ? DType::kF32 : RandomDType(g), dims);
}

std::set<std::string> NeededNames(const Graph& graph) {
  return Prune(*ToModel(graph).mutable_graph());
}

// The work of interpreting the graph, roughly in elements. Infinite if a tensor is too large.
double Cost(const Graph& graph, Sizes sizes) {
  constexpr double kMultiplicationsPerElement = 16;
  for (int64_t& size : sizes) size = std::max<int64_t>(size, 1);
  double cost = 0;
  for (const Value& tensor : graph.tensors) {
    const int64_t count = Evaluate(Product(tensor.dims), sizes);
    if (count > kMostElements) return kUnbounded;
    cost += count;
  }
  for (const Dim& count : graph.products)
    cost += Evaluate(count, sizes) / kMultiplicationsPerElement;
  return cost;
}

int64_t RandomSize(Random& random, int shape) {
  if (shape < 2) return random.Between(shape, 1 + shape);
  if (shape < 6 || random.OneIn(2)) return random.Choose({1, 2, 2, 3, 3, 4, 5, 7, 11, 13});
  return random.Choose({0, 7, 8, 9, 15, 16, 16, 17, 31, 32, 33});
}

}  // namespace

Graph RandomGraph(uint64_t seed, bool has_denormals) {
  GraphBuilder g(seed, has_denormals);
  Graph& graph = g.graph();
  Value x = FirstInput(g);
  const Rules narrow = ByWeight({NarrowMatmulRules()});
  for (int64_t steps = g.Between(2, 7); steps > 0; --steps) {
    const auto is_new = [&](const Value& grown) { return grown.name != x.name; };
    const Value y =
        Grow(g, x, is_new, FavoursNarrowMatmuls(seed) && g.OneIn(2) ? narrow : AllRules());
    if (y.name != x.name) g.Offer(y);
    const Values offered = g.Offered();
    x = g.OneIn(4) ? offered[g.Below(offered.size())] : y;
  }
  if (graph.steps.empty() || g.OneIn(30)) graph.outputs.push_back(graph.inputs.front());
  for (const Value& step : llvm::reverse(graph.steps)) {
    const auto is_step = [&](const Value& output) { return output.name == step.name; };
    if (llvm::any_of(graph.outputs, is_step)) continue;
    if (!NeededNames(graph).contains(step.name) || g.OneIn(5)) graph.outputs.push_back(step);
  }
  const std::set<std::string> needed = NeededNames(graph);
  std::erase_if(graph.tensors, [&](const Value& value) { return !needed.contains(value.name); });
  return graph;
}

std::vector<Sizes> RandomSizes(const Graph& graph, uint64_t seed) {
  constexpr int kFirstLongShape = 10;
  Random random(seed);
  std::vector<size_t> free;
  for (auto [id, symbol] : llvm::enumerate(graph.symbols)) {
    if (symbol.kind == Symbol::kFree) free.push_back(id);
  }
  std::vector<Sizes> all;
  for (int shape = 0; shape < kShapes; ++shape) {
    Sizes sizes;
    for (const Symbol& symbol : graph.symbols) {
      sizes.push_back(symbol.kind == Symbol::kFree ? RandomSize(random, shape)
                                                   : random.Between(1, 2));
    }
    // The first free symbol is the last to give way.
    random.Shuffle(free);
    if (shape >= kFirstLongShape && !free.empty()) {
      sizes[free[0]] = shape + 1 == kShapes ? random.Choose({193, 257, 389, 513, 1031, 4099, 8209})
                                            : random.Choose({47, 48, 49, 63, 64, 65, 97, 128, 129});
    }
    const double budget = shape >= kFirstLongShape ? 2e5 : 4e4;
    for (size_t id : llvm::reverse(free)) {
      while (sizes[id] > 1 && Cost(graph, Completed(graph.symbols, sizes)) > budget) sizes[id] /= 2;
    }
    sizes = Completed(graph.symbols, sizes);
    for (auto [symbol, size] : llvm::zip(graph.symbols, sizes)) {
      if (symbol.kind == Symbol::kOrOne && size > 2 && random.OneIn(12)) --size;
    }
    if (Cost(graph, sizes) < kUnbounded && !llvm::is_contained(all, sizes)) all.push_back(sizes);
  }
  return all;
}

Sizes Resized(const Graph& graph, const Sizes& sizes, size_t symbol, int64_t size) {
  Sizes resized = sizes;
  resized[symbol] = size;
  return Completed(graph.symbols, resized);
}

}  // namespace pliant::property
