// The constants of a generated model, in its source or in a file of their own.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace rq::c {

class Flash {
 public:
  struct Definition {
    std::string type;
    /// What follows the name: "[2] = {1, 2}" or " = {1, 2}".
    std::string initializer;
    int64_t bytes = 0;
    /// The constant's bytes. If they are fewer than `bytes`, it is defined in the source even with a file.
    std::string_view data{};
  };

  /// With `has_file`, constants go into a file, and the code finds them from `const uint8_t* weights`.
  explicit Flash(bool has_file = false) : file_(has_file ? header_bytes : 0, '\0') {}

  /// Returns the name to use, and appends to `definitions` if the constant is new. Equal constants in the
  /// source are defined once, by the first layer that needs them.
  std::string define(std::string& definitions, const std::string& name, const Definition& constant);
  /// Where to remember the name of an array with these bytes, so that weights which many layers share are
  /// made text only once. Null if there is a file.
  std::string* name_for(const std::string& type, std::string_view data) {
    return file_.empty() ? &arrays_[type + " " + std::string(data)] : nullptr;
  }
  /// Counts bytes that another `Flash` has defined in the source.
  void count(int64_t bytes) { bytes_ += bytes; }
  /// In the source and in the file.
  int64_t bytes() const { return bytes_ + file_bytes(); }
  int64_t file_bytes() const { return std::ssize(file_); }
  /// With the header that rq_suits checks.
  std::string file(uint32_t code_checksum) const;

  static constexpr size_t header_bytes = 16;

 private:
  std::map<std::string, std::string> names_;
  std::map<std::string, std::string> arrays_;
  int64_t bytes_ = 0;
  std::string file_;
};

/// As rq_crc32.
uint32_t crc32(uint32_t crc, std::string_view data);

}  // namespace rq::c
