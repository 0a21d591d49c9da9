// Names, paths and messages, none of which has to be valid UTF-8.
#ifndef PLIANT_PYTHON_BINDINGS_TEXT_H_
#define PLIANT_PYTHON_BINDINGS_TEXT_H_

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

namespace pliant::python {

inline std::string FromBytes(const nanobind::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

inline nanobind::object Decode(std::string_view text, const char* errors) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), text.size(), errors);
  if (decoded == nullptr) throw nanobind::python_error();
  return nanobind::steal(decoded);
}

// Encodes back to the same bytes.
inline nanobind::object DecodeName(std::string_view name) {
  return Decode(name, "surrogateescape");
}

// Can always be printed.
inline nanobind::object DecodeMessage(std::string_view message) {
  return Decode(message, "backslashreplace");
}

}  // namespace pliant::python

#endif  // PLIANT_PYTHON_BINDINGS_TEXT_H_
