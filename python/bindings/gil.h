// Releasing Python's global lock in a way that a daemon thread survives.
#ifndef PLIANT_PYTHON_BINDINGS_GIL_H_
#define PLIANT_PYTHON_BINDINGS_GIL_H_

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace pliant::python {

// Other Python threads run while this exists.
//
// Once the interpreter is shutting down, it ends a thread that asks for the lock with pthread_exit.
// That unwinds the stack, which would drop references without the lock and then abort in a noexcept
// frame. Such a thread sleeps here instead until the process ends.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() { Reacquire(state_); }

 private:
  struct SleepIfUnwound {
    ~SleepIfUnwound() {
      while (!returned) pause();
    }
    bool returned = false;
  };

  // A function of its own, because a noexcept one need not run its destructors.
  [[gnu::noinline]] static void Reacquire(PyThreadState* state) {
    SleepIfUnwound guard;
    PyEval_RestoreThread(state);
    guard.returned = true;
  }

  PyThreadState* state_;
};

}  // namespace pliant::python

#endif  // PLIANT_PYTHON_BINDINGS_GIL_H_
