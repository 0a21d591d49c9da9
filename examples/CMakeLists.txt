# A plugin links none of Pliant's libraries: a second copy of the dialect would not be the one that
# pliant-opt has loaded. Its symbols come from that program when it is opened.
add_library(count_flops MODULE)
pliant_configure(count_flops SOURCES pass_plugin/count_flops.cc PCH mlir)
set_target_properties(count_flops PROPERTIES DEFINE_SYMBOL "")
