// The command line lives in libpliant-compiler.so, so that LLVM is installed only once.
#ifndef PLIANT_TOOLS_ENTRY_POINT_H_
#define PLIANT_TOOLS_ENTRY_POINT_H_

// The whole of the program `pliant`. It is no part of the API.
extern "C" int PliantPrivateMain(int argc, char** argv);

#endif  // PLIANT_TOOLS_ENTRY_POINT_H_
