// Precompiled for tests: mlir.h and GoogleTest.
#ifndef PLIANT_CMAKE_PCH_MLIR_TEST_H_
#define PLIANT_CMAKE_PCH_MLIR_TEST_H_

#include "cmake/pch/mlir.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

#endif  // PLIANT_CMAKE_PCH_MLIR_TEST_H_
