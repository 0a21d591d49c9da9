// All of a library whose builds differ in one number.
extern "C" int Constant() { return PLIANT_CONSTANT; }
