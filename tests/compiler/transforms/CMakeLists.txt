pliant_test(transforms_equivalence_test
  SOURCES equivalence_test.cc
  DEPS pliant_reference pliant_transforms
  PCH mlir_test)
