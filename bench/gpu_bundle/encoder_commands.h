// Commands that let one of the encoders of bench/suites/models.h travel without its weights.
//
// The weights are random but the same each time, so the compiled model need keep only enough of
// each to tell which it was. What is left is its skeleton.
#ifndef PLIANT_BENCH_GPU_BUNDLE_ENCODER_COMMANDS_H_
#define PLIANT_BENCH_GPU_BUNDLE_ENCODER_COMMANDS_H_

#include "tools/commands/command.h"

namespace pliant::bench {

tools::Command ExportCommand();
tools::Command PackCommand();
tools::Command RestoreCommand();

}  // namespace pliant::bench

#endif  // PLIANT_BENCH_GPU_BUNDLE_ENCODER_COMMANDS_H_
