# find_package(Pliant [COMPONENTS runtime compiler]) gives Pliant::runtime, and Pliant::compiler if
# that is installed too.

include("${CMAKE_CURRENT_LIST_DIR}/Pliant-runtime.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/Pliant-compiler.cmake" OPTIONAL)

foreach(_pliant_component IN LISTS Pliant_FIND_COMPONENTS)
  if(TARGET Pliant::${_pliant_component})
    set(Pliant_${_pliant_component}_FOUND TRUE)
  elseif(Pliant_FIND_REQUIRED_${_pliant_component})
    set(Pliant_FOUND FALSE)
    set(Pliant_NOT_FOUND_MESSAGE "Pliant's component '${_pliant_component}' is not installed")
  endif()
endforeach()
unset(_pliant_component)
