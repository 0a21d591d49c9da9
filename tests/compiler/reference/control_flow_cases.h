// Models with checks, data-dependent sizes, branches and loops, and what they give. The
// interpreter and compiled models are both held to these.
#ifndef PLIANT_TESTS_COMPILER_REFERENCE_CONTROL_FLOW_CASES_H_
#define PLIANT_TESTS_COMPILER_REFERENCE_CONTROL_FLOW_CASES_H_

#include <vector>

namespace pliant {

struct ModelCase {
  struct Call {
    const char* inputs;
    const char* expected;  // The outputs, or a part of the error message
  };
  const char* name;
  const char* model;
  std::vector<Call> calls;
};

inline std::vector<ModelCase> ControlFlowCases() {
  return {
      {"a check runs before the ops of its segment",
       R"(pl.model(%x "x": i64[n]) -> ["y"] {
            %y = pl.slice from <2> by <1> %x : (i64[n]) -> i64["n - 2"]
            pl.check <"n >= 2"> else "drops 2 of {0} elements" <n> loc("cut")
            pl.yield %y : i64["n - 2"]
          })",
       {{"i64[3] 1 2 3", "i64[1] 3"}, {"i64[1] 1", "cut drops 2 of 1 elements"}}},

      {"outputs that no kernel writes in place",
       R"(pl.model(%x "x": i64[n]) -> ["input", "constant", "once", "twice"] {
            %c = pl.constant <i64 [7, 8]> : i64[2]
            %y = pl.map neg %x : (i64[n]) -> i64[n]
            %r = pl.reshape %y : (i64[n]) -> i64[n, 1]
            pl.yield %x, %c, %r, %y : i64[n], i64[2], i64[n, 1], i64[n]
          })",
       {{"i64[2] 1 2", "i64[2] 1 2; i64[2] 7 8; i64[2,1] -1 -2; i64[2] -1 -2"},
        {"i64[0]", "i64[0]; i64[2] 7 8; i64[0,1]; i64[0]"}}},

      {"library ops and a size from data",
       R"(pl.model(%x "x": bool[n], %t "t": i32[2, m]) -> ["positions", "order"] {
            %ones = pl.map cast %x : (bool[n]) -> i64[n]
            %count = pl.reduce sum [0] %ones : (i64[n]) -> i64[1]
            pl.bind <k> = %count : i64[1]
            %p = pl.true_positions %x : (bool[n]) -> i64[k]
            %q = pl.map neg %p : (i64[k]) -> i64[k]
            %o = pl.arg_sort 0 descending %t : (i32[2, m]) -> i64[2, m]
            pl.yield %q, %o : i64[k], i64[2, m]
          })",
       {{"bool[4] 0 1 0 1; i32[2,3] 1 5 2 4 3 2", "i64[2] -1 -3; i64[2,3] 1 0 0 0 1 1"},
        {"bool[2] 0 0; i32[2,0]", "i64[0]; i64[2,0]"}}},

      {"branches differ in shape, and one has a size that the other's inputs make negative",
       R"(pl.model(%x "x": i64[n]) -> ["a", "b"] {
            %a, %b = pl.if <"n >= 3"> binds <p> : (i64[p], i64[p]) {
              %s = pl.slice from <3> by <1> %x : (i64[n]) -> i64["n - 3"]
              %t = pl.scan sum 0 %s : (i64["n - 3"]) -> i64["n - 3"]
              %u = pl.scan sum 0 %t : (i64["n - 3"]) -> i64["n - 3"]
              pl.yield %u, %u : i64["n - 3"], i64["n - 3"]
            } else {
              pl.check <"n >= 1"> else "needs an element" <> loc("short")
              %s = pl.map neg %x : (i64[n]) -> i64[n]
              pl.yield %x, %s : i64[n], i64[n]
            }
            %c = pl.concat 0 %a, %b : (i64[p], i64[p]) -> i64["2*p"]
            pl.yield %c, %b : i64["2*p"], i64[p]
          })",
       {{"i64[5] 1 2 3 4 5", "i64[4] 4 13 4 13; i64[2] 4 13"},
        {"i64[1] 6", "i64[2] 6 -6; i64[1] -6"},
        {"i64[0]", "short needs an element"}}},

      {"carried values swap, grow and pass through",
       R"(pl.model(%x "x": i64[n], %y "y": i64[m], %t "t": i64[]) -> ["a", "b", "c", "d", "s"] {
            pl.bind <"$t"> = %t : i64[]
            %r:5 = pl.loop <i> below <"$t"> while <1> binds <p, q, g> (%x, %y, %x, %y)
                : (i64[n], i64[m], i64[n], i64[m]) -> (i64[p], i64[q], i64[g], i64[m], i64[i]) {
            ^body(%a: i64[p], %b: i64[q], %c: i64[g], %d: i64[m]):
              %grown = pl.concat 0 %c, %a : (i64[g], i64[p]) -> i64["g + p"]
              %size = pl.dim <"10*i + g + p"> : i64[]
              pl.continue <1> %b, %a, %grown, %d, %size : i64[q], i64[p], i64["g + p"], i64[m], i64[]
            }
            %both = pl.concat 0 %r#2, %r#0 : (i64[g], i64[p]) -> i64["g + p"]
            pl.yield %r#0, %r#1, %both, %r#3, %r#4 : i64[p], i64[q], i64["g + p"], i64[m], i64[i]
          })",
       {{"i64[1] 1; i64[2] 2 3; i64[] 0", "i64[1] 1; i64[2] 2 3; i64[2] 1 1; i64[2] 2 3; i64[0]"},
        {"i64[1] 1; i64[2] 2 3; i64[] -4", "i64[1] 1; i64[2] 2 3; i64[2] 1 1; i64[2] 2 3; i64[0]"},
        {"i64[1] 1; i64[2] 2 3; i64[] 3",
         "i64[2] 2 3; i64[1] 1; i64[7] 1 1 2 3 1 2 3; i64[2] 2 3; i64[3] 2 14 25"}}},

      {"a loop in a loop, stopped by data, beside a value that outlives both",
       R"(pl.model(%x "x": i64[n]) -> ["y"] {
            %step = pl.scan sum 0 %x : (i64[n]) -> i64[n]
            %r = pl.loop <i> below <100> while <"n >= 1"> binds <> (%x) : (i64[n]) -> i64[n] {
            ^outer(%a: i64[n]):
              %b, %all = pl.loop <j> below <"i + 1"> while <1> binds <> (%a)
                  : (i64[n]) -> (i64[n], i64[j, n]) {
              ^inner(%c: i64[n]):
                %most = pl.scan max 0 %c : (i64[n]) -> i64[n]
                %d = pl.map add %most, %step : (i64[n], i64[n]) -> i64[n]
                pl.continue <1> %d, %most : i64[n], i64[n]
              }
              %total = pl.reduce sum [0, 1] %all : (i64[j, n]) -> i64[1, 1]
              pl.bind <"$total"> = %total : i64[1, 1]
              pl.continue <"$total < 20"> %b : i64[n]
            }
            %y = pl.map sub %r, %step : (i64[n], i64[n]) -> i64[n]
            pl.yield %y : i64[n]
          })",
       {{"i64[2] 1 2", "i64[2] 6 17"}, {"i64[0]", "i64[0]"}}},

      {"a shortcut that concatenates parts whose sizes come from data",
       R"(pl.model(%x "x": i64[n], %sizes "sizes": i64[m]) -> ["y", "again", "input"] {
            %total = pl.reduce sum [0] %sizes : (i64[m]) -> i64[1]
            pl.bind <t> up_to <"m*n"> = %total : i64[1]
            %r:3 = pl.if shortcut <"t > 0"> binds <> : (i64[1], i64[1], i64[n]) {
              %parts = pl.loop <i> below <m> while <1> binds <> () : () -> i64[t] {
                %size = pl.slice from <i> by <1> %sizes : (i64[m]) -> i64[1]
                pl.bind <k> up_to <n> = %size : i64[1]
                %part = pl.slice from <0> by <1> %x : (i64[n]) -> i64[k]
                pl.continue <1> %part : i64[k]
              }
              %place = pl.iota 0 : i64[t]
              %weighted = pl.map mul %parts, %place : (i64[t], i64[t]) -> i64[t]
              %sum = pl.reduce sum [0] %weighted : (i64[t]) -> i64[1]
              pl.yield %sum, %sum, %x : i64[1], i64[1], i64[n]
            } else {
              pl.yield %total, %total, %x : i64[1], i64[1], i64[n]
            }
            pl.yield %r#0, %r#1, %r#2 : i64[1], i64[1], i64[n]
          })",
       {{"i64[3] 1 10 100; i64[3] 2 0 3", "i64[1] 442; i64[1] 442; i64[3] 1 10 100"},
        {"i64[2] 5 6; i64[1] 0", "i64[1] 0; i64[1] 0; i64[2] 5 6"}}},

      {"bad data",
       R"(pl.model(%x "x": i64[n], %i "i": i64[m]) -> ["y"] {
            %g = pl.gather [-1] %x, %i : (i64[n], i64[m]) -> i64[m] loc("lookup")
            %y = pl.map div %i, %g : (i64[m], i64[m]) -> i64[m] loc("ratio")
            pl.yield %y : i64[m]
          })",
       {{"i64[2] 0 1; i64[2] 1 -1", "i64[2] 1 -1"},
        {"i64[2] 1 1; i64[1] -3", "lookup reads index -3, which is outside its table of 2 rows"},
        {"i64[2] 0 1; i64[1] 0", "ratio divides by zero"}}},
  };
}

}  // namespace pliant

#endif  // PLIANT_TESTS_COMPILER_REFERENCE_CONTROL_FLOW_CASES_H_
