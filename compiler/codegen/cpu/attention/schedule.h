// The schedules of attention, with an online softmax. Neither computes the earlier steps.
#ifndef PLIANT_COMPILER_CODEGEN_CPU_ATTENTION_SCHEDULE_H_
#define PLIANT_COMPILER_CODEGEN_CPU_ATTENTION_SCHEDULE_H_

#include "compiler/codegen/attention.h"
#include "compiler/codegen/cpu/version_builder.h"

namespace pliant::codegen::cpu {

// Whether the two below can compute it.
bool HasOnlineSoftmax(const Attention& attention, const Target& target);

// An item is a block of one matrix's rows, which goes through its visible keys a chunk at a time.
// Each thread keeps the keys and values of the matrix that it is on.
void AddAttentionBlocks(VersionBuilder& version, const Attention& attention,
                        const shape::Dims& rows);

// For one row in each matrix, as for a decoder's next token. An item is a chunk of the keys and
// values that several heads share, which it reads once and in place. A second launch joins the
// chunks.
void AddSingleQueries(VersionBuilder& version, const Attention& attention, const shape::Dims& rows);

}  // namespace pliant::codegen::cpu

#endif  // PLIANT_COMPILER_CODEGEN_CPU_ATTENTION_SCHEDULE_H_
