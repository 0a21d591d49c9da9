// Runs the file that compile_model.py writes, on the numbers 0, 1, 2 and so on, and prints the
// result. It needs only Pliant's runtime: the kernel is in the file.
//
//   cc run_model.c -o run_model $(pkg-config --cflags --libs pliant-runtime)
//   ./run_model model.pliant 2 3
#include <pliant/runtime.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  if (argc != 4) {
    fprintf(stderr, "usage: run_model MODEL.pliant ROWS WIDTH\n");
    return 2;
  }
  const int64_t dims[] = {strtoll(argv[2], NULL, 10), strtoll(argv[3], NULL, 10)};
  const size_t count = (size_t)dims[0] * (size_t)dims[1];
  float* x = calloc(count, sizeof(float));
  for (size_t i = 0; x != NULL && i < count; ++i) x[i] = (float)i;

  PliantModel* model = NULL;
  PliantCall* call = NULL;
  PliantStatus* status = PliantModelLoad(argv[1], NULL, &model);
  if (!status) status = PliantCallCreate(model, &call);
  if (!status)
    status = PliantCallSetInput(call, 0, PLIANT_FLOAT32, dims, 2, x, count * sizeof(float));
  if (!status) status = PliantCallRun(call);
  if (status) {
    fprintf(stderr, "error: %s\n", PliantStatusMessage(status));
    return 1;
  }
  const float* y = PliantTensorData(PliantCallOutput(call, 0));
  for (size_t i = 0; i < count; ++i) printf("%.7g\n", y[i]);
  PliantCallDestroy(call);
  PliantModelDestroy(model);
  free(x);
  return 0;
}
