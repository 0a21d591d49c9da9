// The entry points that build, update and launch graphs.
#include <algorithm>
#include <set>
#include <utility>

#include "tests/cuda_standin/context.h"
#include "tests/cuda_standin/control.h"
#include "tests/cuda_standin/driver.h"

namespace pliant::standin {
namespace {

bool Has(const Nodes& nodes, const GraphNode* handle) {
  return std::ranges::count(nodes, handle, &Node::handle) > 0;
}

// The order that is most likely to show up a missing dependency.
Nodes InRunningOrder(Nodes waiting) {
  Nodes order;
  std::set<const GraphNode*> done;
  const auto is_ready = [&](const Node& node) {
    return std::ranges::all_of(node.dependencies,
                               [&](auto* other) { return done.contains(other); });
  };
  while (!waiting.empty()) {
    const auto next = std::prev(std::find_if(waiting.rbegin(), waiting.rend(), is_ready).base());
    done.insert(next->handle);
    order.push_back(std::move(*next));
    waiting.erase(next);
  }
  return order;
}

Result WithExecutable(GraphExec* executable,
                      const std::function<Result(Context&, Executable&)>& call) {
  return WithContext([&](Context& context) {
    const auto found = context.executables.find(executable);
    return found == context.executables.end() ? kInvalidValue : call(context, found->second);
  });
}

}  // namespace

Result cuGraphCreate(Graph** graph, unsigned flags) {
  return WithContext([&](Context& context) {
    if (graph == nullptr || flags != 0) return kInvalidValue;
    *graph = NewHandle<Graph>();
    context.graphs[*graph] = {};
    cudaStandinAdd("live_graphs", 1);
    return kSuccess;
  });
}

Result cuGraphDestroy(Graph* graph) {
  return WithContext([&](Context& context) {
    if (context.graphs.erase(graph) == 0) return kInvalidValue;
    cudaStandinAdd("live_graphs", -1);
    return kSuccess;
  });
}

Result cuGraphAddKernelNode_v2(GraphNode** node, Graph* graph, GraphNode* const* dependencies,
                               size_t count, const KernelParameters* parameters) {
  return WithContext([&](Context& context) {
    const auto found = context.graphs.find(graph);
    if (found == context.graphs.end() || node == nullptr || parameters == nullptr ||
        (count > 0 && dependencies == nullptr)) {
      return kInvalidValue;
    }
    *node = NewHandle<GraphNode>();
    Node added = {
        .handle = *node, .dependencies = {dependencies, dependencies + count}, .is_kernel = true};
    for (const GraphNode* other : added.dependencies) {
      if (!Has(found->second, other) || std::ranges::count(added.dependencies, other) > 1) {
        return Refuse(kInvalidValue, "a dependency is not in the graph, or is named twice");
      }
    }
    if (const Result result = PrepareKernel(context, *parameters, added.work)) return result;
    found->second.push_back(std::move(added));
    return kSuccess;
  });
}

Result cuGraphInstantiateWithFlags(GraphExec** executable, Graph* graph, uint64_t flags) {
  return WithContextIfSafe([&](Context& context) {
    const auto found = context.graphs.find(graph);
    if (found == context.graphs.end() || executable == nullptr) return kInvalidValue;
    if (flags != 0) return kNotSupported;
    if (const int64_t error = cudaStandinGet("graph_error")) return static_cast<Result>(error);
    *executable = NewHandle<GraphExec>();
    context.executables[*executable] = {graph, InRunningOrder(found->second)};
    cudaStandinAdd("graphs", 1);
    cudaStandinAdd("live_graphs", 1);
    return kSuccess;
  });
}

// A launch that is under way goes on.
Result cuGraphExecDestroy(GraphExec* executable) {
  return WithContextIfSafe([&](Context& context) {
    if (context.executables.erase(executable) == 0) return kInvalidValue;
    cudaStandinAdd("live_graphs", -1);
    return kSuccess;
  });
}

Result cuGraphExecKernelNodeSetParams_v2(GraphExec* executable, GraphNode* node,
                                         const KernelParameters* parameters) {
  return WithExecutable(executable, [&](Context& context, Executable& own) {
    const auto found = std::ranges::find(own.nodes, node, &Node::handle);
    if (found == own.nodes.end() || !found->is_kernel || parameters == nullptr)
      return kInvalidValue;
    if (!context.graphs.contains(own.graph)) {
      return Refuse(kInvalidValue, "the node was destroyed with its graph");
    }
    if (const int64_t error = cudaStandinGet("graph_error")) return static_cast<Result>(error);
    const Result result = PrepareKernel(context, *parameters, found->work);
    if (result == kSuccess) cudaStandinAdd("node_updates", 1);
    return result;
  });
}

// A launch has the values that the nodes have now, and follows the executable's last launch.
Result cuGraphLaunch(GraphExec* executable, Stream* stream) {
  return WithExecutable(executable, [&](Context& context, Executable& own) {
    const Work run = [nodes = own.nodes](Memory& memory) {
      for (const Node& node : nodes) {
        if (Outcome outcome = node.work(memory); outcome.result != kSuccess) return outcome;
      }
      return Outcome();
    };
    const Context::Mark mark = NewHandle();
    const int64_t kernels = std::ranges::count(own.nodes, true, &Node::is_kernel);
    if (const Result result = SubmitKernels(context, stream, run, kernels, mark, own.last_launch)) {
      return result;
    }
    own.last_launch = mark;
    cudaStandinAdd("graph_launches", 1);
    return kSuccess;
  });
}

}  // namespace pliant::standin
