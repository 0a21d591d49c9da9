pliant_test(proto_test
  SOURCES atomic_write_test.cc checksum_test.cc file_test.cc
  DEPS pliant_proto
  PCH base_test)
