pliant_library(pliant_shape_analysis
  SOURCES
    arithmetic_rules.cc
    choice_rules.cc
    comparison_rules.cc
    constraint_graph.cc
    divisibility.cc
    division_rules.cc
    equations.cc
    expr.cc
    expr_node.cc
    fact_set.cc
    intervals.cc
    logic_rules.cc
    parse.cc
    polynomial.cc
    print.cc
    prover.cc
    remainders.cc
    simplify.cc
    substitute.cc
  DEPS
    absl::flat_hash_map absl::flat_hash_set absl::function_ref absl::inlined_vector absl::span
    absl::status absl::statusor absl::strings
  PCH base)
