cmake_minimum_required(VERSION 3.20)
project(Encode LANGUAGES CXX)

find_package(Pliant 0.1 REQUIRED COMPONENTS compiler)

add_executable(encode encode.cc)
target_compile_features(encode PRIVATE cxx_std_17)
target_link_libraries(encode PRIVATE Pliant::compiler)
