#include "sweep/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <regex>

#include "opsweep/error.h"
#include "support/integers.h"
#include "sweep/stride_patterns.h"

namespace opsweep {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kLongestHeader = 4096;
constexpr std::array<std::pair<std::string_view, DType>, 12> kTypeCodes{{{"f8", DType::f64},
                                                                         {"f4", DType::f32},
                                                                         {"f2", DType::f16},
                                                                         {"c8", DType::c64},
                                                                         {"c16", DType::c128},
                                                                         {"b1", DType::boolean},
                                                                         {"i1", DType::i8},
                                                                         {"u1", DType::u8},
                                                                         {"i2", DType::i16},
                                                                         {"i4", DType::i32},
                                                                         {"i8", DType::i64},
                                                                         {"V2", DType::bf16}}};

std::string field(const std::string& header, const char* pattern) {
  std::smatch match;
  if (!std::regex_search(header, match, std::regex(pattern))) throw Error("its header is damaged");
  return match[1];
}

NpyHeader parse_header(std::istream& file) {
  std::array<unsigned char, 12> start{};
  file.read(reinterpret_cast<char*>(start.data()), start.size());
  if (!file || std::memcmp(start.data(), kMagic.data(), kMagic.size()) != 0) {
    throw Error("it is not a .npy file");
  }
  const std::size_t text_offset = start[6] == 1 ? 10 : 12;
  std::size_t length = 0;
  for (std::size_t i = text_offset; i-- > 8;) length = length << 8 | start[i];
  std::string text(std::min(length, kLongestHeader), ' ');
  file.seekg(static_cast<std::streamoff>(text_offset)).read(text.data(), std::ssize(text));

  const std::string type = field(text, R"('descr':\s*'?([^',]+))");
  const auto code = std::ranges::find_if(
      kTypeCodes, [&](const auto& entry) { return type.substr(1) == entry.first; });
  if (code == kTypeCodes.end()) {
    throw Error(fmt::format(
        "it holds '{}'; save it as floats, complex numbers, signed integers, bytes or bools",
        type));
  }
  return {.shape = parse_dims(field(text, R"('shape':\s*\(([^)]*)\))")),
          .dtype = code->second,
          .column_major = field(text, R"('fortran_order':\s*(True|False))") == "True",
          .big_endian = type[0] == '>',
          .data_offset = text_offset + length};
}

}  // namespace

NpyHeader read_npy_header(const std::string& path) {
  try {
    std::ifstream file(path, std::ios::binary);
    if (!file) throw Error(std::strerror(errno));
    NpyHeader header = parse_header(file);
    const std::size_t bytes = storage_bytes(header.dtype, element_count(header.shape));
    if (std::filesystem::file_size(path) < header.data_offset + bytes) {
      throw Error(fmt::format("it is too short for its shape {}", format_dims(header.shape)));
    }
    return header;
  } catch (const std::runtime_error& error) {
    throw Error(fmt::format("cannot read {}: {}", path, error.what()));
  }
}

Tensor read_npy(const std::string& path) {
  const NpyHeader header = read_npy_header(path);
  const auto strides =
      strides_of(header.column_major ? "column_major" : "contiguous", header.shape);
  Tensor tensor(Geometry(header.shape, header.dtype, {.strides = strides}));
  const std::span<std::byte> bytes = tensor.buffer(0);
  std::ifstream file(path, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(header.data_offset))
      .read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
  if (!file) throw Error(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
  const std::size_t width = storage_bytes(real_type(header.dtype), 1);
  for (std::size_t i = 0; header.big_endian && i < bytes.size(); i += width) {
    std::ranges::reverse(bytes.subspan(i, width));
  }
  return tensor;
}

void write_npy(const std::string& path, const Tensor& tensor) {
  const bool widened = tensor.dtype() == DType::bf16 || is_block_float(tensor.dtype());
  const Tensor plain = tensor.to(widened ? DType::f32 : tensor.dtype());
  const auto code = std::ranges::find_if(
      kTypeCodes, [&](const auto& entry) { return entry.second == plain.dtype(); });
  if (code == kTypeCodes.end()) {
    throw Error(fmt::format("cannot write {} values to {}", to_string(plain.dtype()), path));
  }
  std::string text =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", code->first,
                  fmt::join(plain.shape(), ", "), plain.shape().size() == 1 ? "," : "");
  // The data starts at a multiple of 64, after ten bytes, the text and a line end.
  text.resize(round_up(std::ssize(text) + 11, 64) - 11, ' ');
  text += '\n';
  std::ofstream file(path, std::ios::binary);
  file << kMagic << '\1' << '\0' << static_cast<char>(text.size() % 256)
       << static_cast<char>(text.size() / 256) << text;
  file.write(reinterpret_cast<const char*>(plain.buffer(0).data()), std::ssize(plain.buffer(0)));
  file.close();
  if (!file) throw Error(fmt::format("cannot write {}: {}", path, std::strerror(errno)));
}

}  // namespace opsweep
