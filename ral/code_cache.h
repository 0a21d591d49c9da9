// Where a back end keeps what its driver makes of a model's code, from one process to the next.
#ifndef PLIANT_RAL_CODE_CACHE_H_
#define PLIANT_RAL_CODE_CACHE_H_

#include <optional>
#include <string>
#include <string_view>

namespace pliant::ral {

// It passes between the compiler's library and the runtime's, so it uses only standard types. Any
// number of threads may use it.
class CodeCache {
 public:
  // All that decides what the driver makes.
  struct Key {
    std::string_view maker;  // The kind of device, and the driver's version
    std::string_view source;
  };

  virtual ~CodeCache() = default;

  // What was last stored under `key`, if it is intact and as trustworthy as a model.
  virtual std::optional<std::string> Find(const Key& key) const = 0;
  // Reports its own failures, since a load goes on all the same.
  virtual void Store(const Key& key, std::string_view image) const = 0;
};

}  // namespace pliant::ral

#endif  // PLIANT_RAL_CODE_CACHE_H_
