// Runs a compiled BERT-like encoder on one sentence, and prints its first output.
//
//   cc encode.c -o encode $(pkg-config --cflags --libs pliant-runtime)
//   ./encode minilm.pliant 101 7592 2088 102
#include <pliant/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMaxTokens = 512 };

static void Check(PliantStatus* status) {
  if (status == NULL) return;
  fprintf(stderr, "error: %s\n", PliantStatusMessage(status));
  PliantStatusDestroy(status);
  exit(1);
}

static void SetInput(const PliantModel* model, PliantCall* call, const char* name,
                     const int64_t* values, int count) {
  const int64_t dims[] = {1, count};
  size_t input = 0;
  Check(PliantModelFindInput(model, name, strlen(name), &input));
  Check(PliantCallSetInput(call, input, PLIANT_INT64, dims, 2, values, count * sizeof(int64_t)));
}

int main(int argc, char** argv) {
  const int count = argc - 2;
  if (count < 1 || count > kMaxTokens) {
    fprintf(stderr, "usage: encode MODEL.pliant TOKEN...    (1 to %d tokens)\n", kMaxTokens);
    return 2;
  }
  int64_t tokens[kMaxTokens] = {0};
  int64_t mask[kMaxTokens] = {0};
  const int64_t types[kMaxTokens] = {0};
  for (int i = 0; i < count; ++i) {
    tokens[i] = strtoll(argv[i + 2], NULL, 10);
    mask[i] = 1;
  }

  PliantModel* model = NULL;
  PliantCall* call = NULL;
  Check(PliantModelLoad(argv[1], NULL, &model));
  Check(PliantCallCreate(model, &call));
  SetInput(model, call, "input_ids", tokens, count);
  SetInput(model, call, "attention_mask", mask, count);
  SetInput(model, call, "token_type_ids", types, count);
  Check(PliantCallSetTimeout(call, 60));
  Check(PliantCallRun(call));

  const PliantTensor* output = PliantCallOutput(call, 0);
  if (PliantTensorDType(output) != PLIANT_FLOAT32) {
    Check(PliantStatusCreate(PLIANT_UNIMPLEMENTED, "this example prints only float32"));
  }
  const float* values = PliantTensorData(output);
  for (size_t i = 0; i < PliantTensorBytes(output) / sizeof(float); ++i) {
    printf("%.7g\n", values[i]);
  }
  PliantCallDestroy(call);
  PliantModelDestroy(model);
  return 0;
}
