#include "tools/entry_point.h"

int main(int argc, char** argv) { return PliantPrivateMain(argc, argv); }
