// The values of CUresult that the stand-in gives.
#ifndef PLIANT_TESTS_CUDA_STANDIN_RESULT_H_
#define PLIANT_TESTS_CUDA_STANDIN_RESULT_H_

#include <string>

namespace pliant::standin {

enum Result : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidContext = 201,
  kNoBinaryForGpu = 209,
  kInvalidPtx = 218,
  kUnsupportedPtxVersion = 222,
  kInvalidHandle = 400,
  kIllegalState = 401,
  kNotFound = 500,
  kNotReady = 600,
  kIllegalAddress = 700,
  kContextIsDestroyed = 709,
  kIllegalInstruction = 715,
  kMisalignedAddress = 716,
  kLaunchFailed = 719,
  kNotSupported = 801,
  kDriverMismatch = 803,
  kCaptureUnsupported = 900,
  kCaptureInvalidated = 901,
  kCaptureImplicit = 906,
  kCaptureWrongThread = 908,
};

// How work on a stream ended. A failure ruins its context for good.
struct Outcome {
  Result result = kSuccess;
  std::string message;
};

}  // namespace pliant::standin

#endif  // PLIANT_TESTS_CUDA_STANDIN_RESULT_H_
