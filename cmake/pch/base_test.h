// Precompiled for tests: base.h and GoogleTest.
#ifndef PLIANT_CMAKE_PCH_BASE_TEST_H_
#define PLIANT_CMAKE_PCH_BASE_TEST_H_

#include "cmake/pch/base.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

#endif  // PLIANT_CMAKE_PCH_BASE_TEST_H_
