#include "tools/text/escape.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "llvm/Support/ConvertUTF.h"

namespace pliant::tools {
namespace {

// U+FFFE and U+FFFF count as well, because XML, and so a drawing in SVG, cannot hold them.
bool IsControl(llvm::UTF32 c) {
  return c < 0x20 || (c >= 0x7F && c < 0xA0) || c == 0xFFFE || c == 0xFFFF;
}

std::string Escape(absl::string_view text, bool (*keep)(llvm::UTF32)) {
  std::string escaped;
  const auto* at = reinterpret_cast<const llvm::UTF8*>(text.data());
  const llvm::UTF8* const end = at + text.size();
  while (at != end) {
    const llvm::UTF8* next = at;
    llvm::UTF32 c = 0;
    if (llvm::convertUTF8Sequence(&next, end, &c, llvm::strictConversion) == llvm::conversionOK &&
        keep(c)) {
      escaped.append(at, next);
      at = next;
    } else {
      absl::StrAppendFormat(&escaped, "\\x%02x", *at++);
    }
  }
  return escaped;
}

}  // namespace

std::string ValidUtf8(absl::string_view text) {
  return Escape(text, [](llvm::UTF32) { return true; });
}

std::string Printable(absl::string_view text) {
  return Escape(text, [](llvm::UTF32 c) { return !IsControl(c); });
}

std::string PrintableLines(absl::string_view text) {
  return Escape(text, [](llvm::UTF32 c) { return c == '\n' || !IsControl(c); });
}

std::string DotLabel(absl::string_view text) {
  // Graphviz expands \N and the like, and HTML entities, even in a quoted label.
  return absl::StrReplaceAll(Printable(text), {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}});
}

}  // namespace pliant::tools
