#include "ral/scratchpad/chip.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ral/byte_size.h"

namespace pliant::ral::scratchpad {
namespace {

struct Field {
  absl::string_view name;
  int64_t Chip::* value;
  int64_t least, most;
};

constexpr Field kFields[] = {{"memory", &Chip::memory, 1 << 10, int64_t{1} << 40},
                             {"unified", &Chip::unified, 16 << 10, 1 << 30},
                             {"a", &Chip::a, 1 << 10, 64 << 20},
                             {"b", &Chip::b, 1 << 10, 64 << 20},
                             {"c", &Chip::c, 1 << 10, 64 << 20},
                             {"array", &Chip::array, 1, 4096},
                             {"vector", &Chip::vector, 1, 1 << 20},
                             {"memory_dma", &Chip::memory_dma, 1, 1 << 20},
                             {"array_dma", &Chip::array_dma, 1, 1 << 20}};

}  // namespace

absl::StatusOr<Chip> Chip::From(absl::Span<const std::string> settings) {
  Chip chip;
  for (const std::string& setting : settings) {
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(setting, absl::MaxSplits('=', 1));
    const absl::string_view name = absl::StripAsciiWhitespace(parts.first);
    const Field* field = std::ranges::find(kFields, name, &Field::name);
    if (field == std::end(kFields)) {
      const auto add_name = [](std::string* text, const Field& known) {
        absl::StrAppend(text, known.name);
      };
      return absl::InvalidArgumentError(absl::StrCat("a scratchpad has no setting '", name,
                                                     "'; it has ",
                                                     absl::StrJoin(kFields, ", ", add_name)));
    }
    const int64_t value = ParseBytes(absl::StripAsciiWhitespace(parts.second)).value_or(0);
    if (value < field->least || value > field->most) {
      return absl::InvalidArgumentError(
          absl::StrCat("a scratchpad's '", name, "' takes a number from ", field->least, " to ",
                       field->most, ", which K, M or G may shorten, not '", parts.second, "'"));
    }
    chip.*field->value = value;
  }
  return chip;
}

std::vector<std::string> Chip::Settings() const {
  std::vector<std::string> settings;
  for (const Field& field : kFields)
    settings.push_back(absl::StrCat(field.name, "=", this->*field.value));
  return settings;
}

}  // namespace pliant::ral::scratchpad
