#include "tools/hosts/options.h"

#include <algorithm>
#include <span>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ral/byte_size.h"
#include "tools/flags/flags.h"

namespace pliant::hosts {
namespace {

// Each of these returns what the text should have been, or null if it was.
const char* Read(const std::string& text, std::string& field) {
  field = text;
  return nullptr;
}

const char* Read(const std::string& text, bool& field) {
  return absl::SimpleAtob(text, &field) ? nullptr : "true or false";
}

template <std::integral T>
const char* Read(const std::string& text, T& field) {
  return absl::SimpleAtoi(text, &field) ? nullptr : "a whole number";
}

// Each option of this type is a number of bytes.
const char* Read(const std::string& text, int64_t& field) {
  field = ral::ParseBytes(text).value_or(0);
  return field > 0 || text == "0" ? nullptr : "bytes, as in 4096 or 512M";
}

template <typename T>
const char* Read(const std::string& text, std::optional<T>& field) {
  return Read(text, field.emplace());
}

const char* Read(const std::string& text, std::vector<std::string>& field) {
  field = absl::StrSplit(text, ',');
  return nullptr;
}

const char* Read(const std::string& text, std::vector<DimRange>& field) {
  const std::vector<std::string> items = absl::StrSplit(text, ',', absl::SkipEmpty());
  const absl::StatusOr<std::vector<tools::DimFlag>> dims = tools::ParseDimFlags(items);
  if (!dims.ok()) return "sizes or ranges of distinct dims, as in batch=1,seq=1..512";
  field.clear();
  for (const tools::DimFlag& dim : *dims)
    field.push_back({dim.name, dim.sizes.front(), dim.sizes.back()});
  return nullptr;
}

template <auto kField>
const char* Loading(const std::string& text, Options& options) {
  return Read(text, options.load.*kField);
}

template <auto kField>
const char* Compiling(const std::string& text, Options& options) {
  return Read(text, options.compile.*kField);
}

const char* SkipPadding(const std::string& text, Options& options) {
  bool skips = false;
  const bool is_switch = absl::SimpleAtob(text, &skips);
  return Read(!is_switch ? text : skips ? "always" : "never", options.compile.skip_padding);
}

struct Option {
  std::string_view name;
  const char* (*read)(const std::string& text, Options& options);
};

constexpr Option kForLoading[] = {{"threads", Loading<&LoadOptions::threads>},
                                  {"memory_limit", Loading<&LoadOptions::memory_limit>},
                                  {"device", Loading<&LoadOptions::device>},
                                  {"seed", Loading<&LoadOptions::seed>},
                                  {"copy_file", Loading<&LoadOptions::copy_file>},
                                  {"verify_weights", Loading<&LoadOptions::verify_weights>}};

constexpr Option kForCompiling[] = {
    {"target", Compiling<&CompileOptions::target>},
    {"cpu", Compiling<&CompileOptions::cpu_levels>},
    {"dims", Compiling<&CompileOptions::dims>},
    {"precision", Compiling<&CompileOptions::precision>},
    {"library", Compiling<&CompileOptions::library>},
    {"allow_tf32", Compiling<&CompileOptions::allow_tf32>},
    {"skip_padding", SkipPadding},
    {"fusion", Compiling<&CompileOptions::fusion>},
    {"versions", Compiling<&CompileOptions::versions>},
    {"ignore_dim_names", Compiling<&CompileOptions::ignore_dim_names>},
    {"freeze_initializers", Compiling<&CompileOptions::freeze_initializers>},
    {"join_calls", Compiling<&CompileOptions::join_calls>},
    {"assume", Compiling<&CompileOptions::assume>},
    {"recompile", Compiling<&CompileOptions::recompile>},
    {"dump_ir", Compiling<&CompileOptions::dump_ir>},
    {"cache", Compiling<&CompileOptions::cache>},
    {"cache_dir", Compiling<&CompileOptions::cache_dir>},
    {"cache_limit", Compiling<&CompileOptions::cache_limit>}};

const Option* Find(std::span<const Option> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Option::name);
  return found != table.end() ? &*found : nullptr;
}

std::string NamesIn(std::span<const Option> table) {
  return absl::StrJoin(table, ", ", [](std::string* out, const Option& row) { *out += row.name; });
}

}  // namespace

void Options::Set(std::string_view name, const std::string& value) {
  const std::string quoted = "'" + std::string(name) + "'";
  const Option* option = Find(kForCompiling, name);
  if (option != nullptr) for_compiling = name;
  if (option == nullptr) option = Find(kForLoading, name);
  if (option == nullptr) {
    throw Error(PLIANT_INVALID_ARGUMENT,
                absl::StrCat("unknown option ", quoted, "; the options are ", NamesIn(kForLoading),
                             ", ", NamesIn(kForCompiling)));
  }
  if (const char* wanted = option->read(value, *this)) {
    throw Error(PLIANT_INVALID_ARGUMENT,
                absl::StrCat("the option ", quoted, " must be ", wanted, ", not '", value, "'"));
  }
}

}  // namespace pliant::hosts
