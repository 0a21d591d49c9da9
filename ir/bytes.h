// Immutable bytes that are shared, so that a weight is never copied on its way through the IR.
#ifndef PLIANT_IR_BYTES_H_
#define PLIANT_IR_BYTES_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/xxhash.h"

namespace pliant::ir {

// Compares by content. The bytes have no particular alignment.
class Bytes {
 public:
  // `owner` keeps `view` alive.
  Bytes(llvm::StringRef view, std::shared_ptr<const void> owner)
      : view_(view), owner_(std::move(owner)), hash_(llvm::xxh3_64bits(view)) {}

  explicit Bytes(std::string contents)
      : Bytes(std::make_shared<const std::string>(std::move(contents))) {}

  llvm::StringRef view() const { return view_; }

  friend bool operator==(const Bytes& a, const Bytes& b) {
    return a.hash_ == b.hash_ && a.view_ == b.view_;
  }
  friend llvm::hash_code hash_value(const Bytes& bytes) { return bytes.hash_; }

 private:
  explicit Bytes(const std::shared_ptr<const std::string>& owner) : Bytes(*owner, owner) {}

  llvm::StringRef view_;
  std::shared_ptr<const void> owner_;
  uint64_t hash_;
};

}  // namespace pliant::ir

#endif  // PLIANT_IR_BYTES_H_
