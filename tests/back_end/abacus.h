// A whole back end, small enough to read at once: the abacus, a stack machine with its own memory.
//
// It computes element-wise f32 arithmetic, and leaves all else to the host. Its code is text, with
// a line for each function. `y = a * b + 1` becomes:
//
//     load 0 load 1 mul const 1 add store 2
//
// The numbers after `load` and `store` are positions among the launch's buffers. A launch has one
// scalar, which is the number of elements in each work item.
#ifndef PLIANT_TESTS_BACK_END_ABACUS_H_
#define PLIANT_TESTS_BACK_END_ABACUS_H_

namespace abacus {

// Makes `--target abacus` known to the compiler.
void RegisterBackEnd();

// Makes the runtime able to load and run its code.
void RegisterDriver();

}  // namespace abacus

#endif  // PLIANT_TESTS_BACK_END_ABACUS_H_
